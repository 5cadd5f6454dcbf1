/* Finds out which fields of which objects were changed in the cluster, and by whom. It keeps that in the AppReport,
 * and sends an Event for what is new. An object that is Synced, or that a commit has just changed, is not looked at.
 */
#pragma once

#include "controller/pass.h"

/* Before the comparison is staged, as it reads the last one from the status. The only error is ERR_CANCELLED. Waits. */
MUST_USE Error *drift_watch_look(Pass *pass, const Comparison *comparison);
