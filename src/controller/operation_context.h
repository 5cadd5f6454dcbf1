/* One step of a sync operation, and what the files that take it share.
 *
 * An operation can die between any two requests, and is then resumed from what was stored. So some things are stored
 * before they are acted on: the start with its pinned revision, the objects about to be pruned, and the end of a hook.
 * Everything else is safe to do twice, and is stored when the pass ends.
 *
 * Here and in operation_*.h, an error is an interruption: what goes wrong with a task becomes its result. */
#pragma once

#include "controller/review.h"
#include "sync/step.h"

typedef struct {
    Pass *pass;
    json_t *state; /* status.operationState of pass->app */
    Writer writer;
    Comparison *comparison;
    Review review;
    SyncPlan *plan;
    const SyncTask *new_namespace; /* the destination's, if this step created it */
    bool must_store;               /* the state holds something that has to be durable before the next write */
    bool wrote;                    /* the last wave changed the cluster */
} Operation;

/* Stores the Application if must_store says so. Waits. */
MUST_USE Error *operation_store(Operation *op);
/* Reads task->live again, from the live state or from the server. Waits. */
MUST_USE Error *operation_reload(Operation *op, SyncTask *task, unsigned flags);
/* task->live may be an outline, which says too little. *out stays NULL if the object has gone since. */
MUST_USE Error *operation_read_for_health(Operation *op, const SyncTask *task, json_t **out);
/* Returns an interruption. Any other error becomes an Error result of the task, with the prefix. */
MUST_USE Error *operation_absorb(Operation *op, SyncTask *task, const char *prefix, Error *err);
