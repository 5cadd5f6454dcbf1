/* What a sync would change, for `flotilla diff`. It is a by-product of an ordinary pass, so it is the very comparison
 * that decides on a sync, and costs nothing while nobody asks. */
#pragma once

#include <sys/queue.h>

#include "compare/compare.h"

/* Those who wait for one. Valid when zeroed. */
typedef LIST_HEAD(, Preview) Previews;

/* Waits for the next comparison of the Application with that hash of its uid. NULL if none came in time. Secrets are
 * masked:
 *   {"revisions": [...], "error": text or absent,
 *    "resources": [{"group", "kind", "namespace", "name", "action": "create|update|prune", "diff": hunks}]} */
json_t *preview_await(Previews *previews, uint64_t uid, int64_t timeout_ms);
/* Gives a comparison of the spec's sources to whoever waits for it. Waits, if anyone does. */
void preview_offer(Previews *previews, uint64_t uid, const Comparison *comparison);

/* A copy without what the API server and apply keep for themselves. NULL stays NULL. */
json_t *preview_tidy(const json_t *object);
