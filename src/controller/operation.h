/* What the files that run a sync operation share. The entry point, operation_step, is in pass.h.
 *
 * An operation can die between any two requests, and is then resumed from what was stored. So some things are stored
 * before they are acted on: the start with its pinned revision, the objects about to be pruned, and the end of a hook.
 * Everything else is safe to do twice, and is stored when the pass ends. */
#pragma once

#include "apply/writer.h"
#include "compare/compare.h"
#include "controller/pass.h"
#include "sync/step.h"

typedef struct {
    Pass *pass;
    json_t *state; /* status.operationState of pass->app */
    Writer writer;
    Comparison *comparison;
    SyncPlan *plan;
    const SyncTask *new_namespace; /* the destination's, if this step created it */
    bool must_store;               /* the state holds something that has to be durable before the next write */
    bool store_failed;
    bool wrote; /* the last wave changed the cluster */
} Operation;

/* The errors of all these are interruptions: what goes wrong with a task becomes its result. They wait. */

/* Takes the operation as far as it can go now. The state says how far that was. */
MUST_USE Error *operation_advance(Operation *op, bool untouched);
MUST_USE Error *operation_terminate(Operation *op);

/* Prunes, clears old hooks away, and applies. Tasks that cannot run yet stay pending, and *held may then say why. */
MUST_USE Error *operation_run_tasks(Operation *op, SyncTasks tasks, const char **held);
/* Gives the task a failed result if its kind is unknown or the Project forbids it. */
MUST_USE Error *operation_check_task(Operation *op, SyncTask *task);
/* Likewise for what kubectl's dry run finds out for Argo CD: the object has no name, or the impersonated account may
 * not even read it. */
MUST_USE Error *operation_rehearse_task(Operation *op, SyncTask *task);
MUST_USE Error *operation_store(Operation *op);
/* Reads task->live again, from the live state or from the server. */
MUST_USE Error *operation_reload(Operation *op, SyncTask *task, unsigned flags);
const char *operation_propagation(const Operation *op);
/* Returns an interruption. Any other error becomes an Error result of the task, with the prefix. */
MUST_USE Error *operation_absorb(Operation *op, SyncTask *task, const char *prefix, Error *err);
