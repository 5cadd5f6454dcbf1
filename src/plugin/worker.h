/* The worker: this program again, in a process that carries out one order (plugin/order.h).
 *
 * Being a process of its own, it can be the subreaper of one run alone, and it outlives a `kill -9` of ours for just
 * long enough to kill the run and remove its directory. */
#pragma once

#include <jansson.h>

#include "budget/budget.h"

#define WORKER_COMMAND "plugin-worker"

/* While a run holds a Lease, it gets a byte every BEAT_MS, and gives up after LEASH_MS without one. */
enum { LIFELINE_BEAT_MS = 1000, LIFELINE_LEASH_MS = 5000 };

/* Waits until the worker and all it started are gone. Cancelling kills them. Their memory counts for the claim.
 * If lease_end is not NULL, the run is also killed once clock_ms passes *lease_end, or when this process freezes. */
MUST_USE Error *worker_run(const json_t *order, const char *dir, Claim *claim, const int64_t *lease_end,
                           json_t **report);

/* The worker's own main. */
int worker_main(int argc, char **argv);
