/* `flotilla pause` and `flotilla resume`, and what other commands need of holds. */
#pragma once

#include "cli/action.h"
#include "fleet/holds.h"

/* As holds_read and holds_replace. Both wait. */
MUST_USE Error *target_read_hold(const Target *target, StoredHold *out);
MUST_USE Error *target_replace_hold(const Target *target, StoredHold *stored, const json_t *hold);
/* Warns if a target's result has a hold, and no shard is running to heed it. Waits. */
void holds_warn_if_unheeded(const Action *action);
