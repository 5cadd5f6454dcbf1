/* A change as an entry of the plan's "applications", with its diffs. */
#pragma once

#include "plan/change.h"

/* NULL if the Application turns out not to be affected. */
json_t *describe_change(PlanContext *context, const Change *change);
