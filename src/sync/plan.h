/* The tasks of a sync operation, in the order in which they run, each tied to its entry in status.operationState.
 * A plan is rebuilt for every step from the comparison and that state, which is all the memory an operation has. Pure.
 */
#pragma once

#include "base/arena.h"
#include "sync/deletion.h"
#include "sync/hook.h"
#include "sync/state.h"

/* A target with its live object; either may be NULL. */
typedef struct {
    json_t *target, *live;
    bool modified;
    DeletionVerdict deletion; /* without a target */
} SyncPair;

typedef struct {
    json_t *state; /* status.operationState, with a syncResult; the plan writes results into it */
    const json_t *app;
    const SyncPair *pairs; /* without those extra objects, hooks aside, whose tracking id names another object */
    size_t pair_count;
    const json_t *hooks;    /* array of hook targets */
    json_t *live_namespace; /* the destination Namespace; only read under CreateNamespace=true */
} SyncInput;

typedef enum { RESULT_NONE, RESULT_SYNCED, RESULT_SYNC_FAILED, RESULT_PRUNED, RESULT_PRUNE_SKIPPED } ResultCode;

typedef struct {
    json_t *target; /* NULL: live is to be pruned */
    json_t *live;
    const char *group, *version, *kind, *name;
    const char *ns; /* for a target, the destination namespace even if its kind has none */
    HookType phase;
    int wave;
    bool is_hook;
    bool modified;
    bool is_implied;          /* the Namespace that CreateNamespace asks for */
    DeletionVerdict deletion; /* of a prune */
    ResultCode code;
    OperationPhase progress; /* OPERATION_PENDING until the task has been started */
    json_t *result;          /* its entry in syncResult.resources, once it has one */
} SyncTask;

/* A selection of a plan's tasks, in the plan's order. */
typedef struct {
    SyncTask **items;
    size_t count;
} SyncTasks;

typedef struct {
    Arena *arena;
    json_t *state;
    SyncRequest request;
    const char *ns; /* the destination namespace */
    SyncTasks tasks;
    SyncTasks definitions; /* those that apply a CRD */
} SyncPlan;

/* The plan borrows the input's JSON values, which must live as long as the arena. */
SyncPlan *sync_plan(Arena *arena, const SyncInput *in);

typedef bool TaskTest(const SyncPlan *plan, const SyncTask *task);
SyncTasks sync_select(const SyncPlan *plan, SyncTasks from, TaskTest *test);
bool sync_any(const SyncPlan *plan, SyncTasks from, TaskTest *test);

/* Whether the plan holds the definition of the task's kind. */
bool sync_defines_kind(const SyncPlan *plan, const SyncTask *task);
/* Whether two tasks are about one object, as a hook that runs in two phases is. */
bool sync_same_object(const SyncTask *a, const SyncTask *b);
/* The destination Namespace, with the metadata that the Application manages. */
json_t *implied_namespace(Arena *arena, const json_t *app);

bool object_is_crd(const json_t *object);
/* The group of an object's apiVersion; empty for the core group. */
Str object_group(const json_t *object);
const char *object_version(const json_t *object);
/* A copy whose metadata may be changed; everything below is shared. */
json_t *object_with_own_metadata(Arena *arena, const json_t *object);
