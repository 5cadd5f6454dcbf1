/* What a change to the checkout will do to the fleet. docs/plan.md describes the result. */
#pragma once

#include "plan/context.h"

/* *out is the plan as `-o json` prints it, but that each resource also has a "likeness", which equal diffs share.
 * Secrets are masked. Waits. */
MUST_USE Error *forecast_make(const PlanInput *in, json_t **out);
/* Takes out what is only for the other outputs. */
void forecast_strip(json_t *plan);
