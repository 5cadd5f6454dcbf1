/* Asks the API server whether it would accept a plan's writes. Every request is a dry run. */
#pragma once

#include "compare/comparison.h"
#include "plan/change.h"

/* The result for an object that is to be created or updated, or a hook; target and live are the comparison's. Sets the
 * pair's refusal, or notes that the write could not be tried. These wait. */
void rehearse_apply(PlanContext *context, const ChangeList *changes, const Comparison *comparison, const json_t *target,
                    json_t *live, Pair *pair);
/* The same for each object that the policy would not keep. */
void rehearse_prunes(PlanContext *context, Change *change);
/* Makes the refusals the change's error. */
void rehearsal_conclude(PlanContext *context, Change *change);
