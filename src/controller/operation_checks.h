/* What is checked of a task before anything is written. */
#pragma once

#include "controller/operation_context.h"

/* Gives the task a failed result if its kind is unknown or the Project forbids it. Waits. */
MUST_USE Error *operation_check_task(Operation *op, SyncTask *task);
/* Likewise for what kubectl's dry run finds out for Argo CD: the object has no name, or the impersonated account may
 * not even read it. Waits. */
MUST_USE Error *operation_rehearse_task(Operation *op, SyncTask *task);

/* The two halves of the first check, whose errors are the task's own. The first waits. */
MUST_USE Error *operation_find_resource(Operation *op, const SyncTask *task, const KubeResource **out);
MUST_USE Error *operation_check_permission(const Operation *op, const SyncTask *task, const KubeResource *resource);
