/* The short pass after an update to managed objects: most leave the status as it is. */
#pragma once

#include "controller/pass.h"

/* Whether the status still holds, judged by those objects alone. If so, a full pass is planned for later, to bring
 * Redis up to date. updated may be NULL. Waits. */
bool recheck_status_holds(Owned *owned, const json_t *updated);
