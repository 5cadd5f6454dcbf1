/* --live: compares the head's renders with the cluster, by the controller's rules and with the caller's rights. */
#pragma once

#include "plan/change.h"

/* After pairs_make. Replaces the objects of each change that deploys to the caller's cluster, and dry-runs its creates
 * and updates. Any other keeps the difference of its renders, and is noted as not covered. Waits. */
MUST_USE Error *plan_live_compare(PlanContext *context, ChangeList *changes);
