/* Compares the renders of the two sides. */
#pragma once

#include "plan/change.h"

/* Renders both sides of each change, and fills in its objects and hooks, or its error. One that cannot be rendered here
 * is noted as not covered, and left without objects. Waits. */
MUST_USE Error *pairs_make(PlanContext *context, ChangeList *changes);
