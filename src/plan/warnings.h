/* Calls out what a reviewer must not miss. */
#pragma once

#include "plan/change.h"

/* Adds the change's warnings, and sets is_refused. */
void warnings_add(PlanContext *context, Change *change);
