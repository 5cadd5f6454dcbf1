/* Keeps values that differ between two renders of the same inputs out of the plan. */
#pragma once

#include "plan/change.h"

/* Renders the head's Helm and plugin sources once more. Their generated fields get the base's values, are listed in
 * the member's `generated`, and are named in a warning. Waits. */
void generated_settle(PlanContext *context, Change *change);
