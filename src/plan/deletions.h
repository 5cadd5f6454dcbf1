/* What becomes of the objects that an Application no longer wants: they move, stay, are held or go. */
#pragma once

#include "plan/change.h"

/* Sets the pairs' moves and verdicts, and the error of a change whose files are damaged. Waits. */
void deletions_judge(PlanContext *context, ChangeList *changes);
