/* Which Applications there are on each side: those that were found or given, and what they render, to any depth. */
#pragma once

#include "plan/member.h"

enum { PLAN_TASKS = 32 };

/* Fills both sides' members, projects and sets, and notes what stays unknown. Waits. */
MUST_USE Error *family_gather(PlanContext *context);
