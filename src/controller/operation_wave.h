/* Runs the tasks of one wave. */
#pragma once

#include "controller/operation_context.h"

/* Prunes, clears old hooks away, and applies. Tasks that cannot run yet stay pending. Waits. */
MUST_USE Error *operation_run_tasks(Operation *op, SyncTasks tasks);
/* Ends a prune task without deleting its object. Waits. */
MUST_USE Error *operation_skip_prune(Operation *op, SyncTask *task);
/* The message of such a task. Lives in the pass's arena. */
const char *operation_skip_message(Operation *op, const SyncTask *task);
