/* What a sync would change, for `flotilla diff`. It is a by-product of an ordinary pass, so it is the very comparison
 * that decides on a sync, and costs nothing while nobody asks. */
#pragma once

#include "compare/compare.h"
#include "controller/state.h"

/* Queues a pass for an owned Application, and waits for its comparison. NULL if none came in time. Secrets are masked:
 *   {"revisions": [...], "error": text or absent,
 *    "resources": [{"group", "kind", "namespace", "name", "action": "create|update|prune", "diff": hunks}]}
 * The entry may be gone when this returns. Waits. */
json_t *preview_await(AppEntry *entry, int64_t timeout_ms);
/* Gives a comparison of the spec's sources to whoever waits for it. */
void preview_offer(const Pass *pass, const Comparison *comparison);
