/* What an operation does next, decided from its plan alone. Pure. One step of the acting side is:
 *
 *   sync_observe for each running task  ->  sync_wait  ->  sync_next  ->  run the tasks  ->  sync_after_wave */
#pragma once

#include "health/health.h"
#include "model/wait.h"
#include "sync/plan.h"

typedef enum {
    STEP_GO_ON,      /* nothing stands in the way: ask for the next step */
    STEP_WAIT,       /* until a live object or the Application changes */
    STEP_WAVE,       /* run the tasks */
    STEP_FAIL_HOOKS, /* run the tasks, which are SyncFail hooks */
    STEP_DEFERRED,   /* nothing can be done before the tasks, which are prunes that wait or are held */
    STEP_SUCCEED,
    STEP_FAIL,
} StepKind;

typedef struct {
    StepKind kind;
    const char *message; /* for the operation; lives in the plan's arena */
    Wait wait;           /* for STEP_WAIT */
    SyncTasks tasks;
    SyncTasks spent_hooks; /* to delete, by their policy */
    bool last;             /* no wave follows this one */
} SyncStep;

/* Moves a running task on, given the health of its live object. */
void sync_observe(SyncPlan *plan, SyncTask *task, const Health *health);
/* What a hook's health means for it. */
OperationPhase sync_hook_progress(const Health *health);

/* Marks as running the hooks that this operation created without living to record it. */
void sync_adopt_hooks(SyncPlan *plan);
void sync_adopt_hook(SyncPlan *plan, SyncTask *task);
/* Whether only a stored intent can tell this hook's object from the one that an earlier phase made. */
bool sync_hook_needs_intent(const SyncPlan *plan, const SyncTask *task);
/* Whether a later phase is running this hook's object now. */
bool sync_is_run_again(const SyncPlan *plan, const SyncTask *task);

/* STEP_WAIT, with the running or terminating tasks that are waited for, or STEP_GO_ON. */
SyncStep sync_wait(const SyncPlan *plan);
SyncStep sync_next(const SyncPlan *plan);
/* Judges a wave, or a set of SyncFail hooks, by the results that its tasks have now. */
SyncStep sync_after_wave(const SyncPlan *plan, const SyncStep *wave);
/* STEP_FAIL with the messages of the failed tasks. */
SyncStep sync_fail(const SyncPlan *plan, const char *headline);

TaskTest task_is_pending, task_is_running, task_is_awaited, task_has_failed, task_is_prune, task_is_finished_hook,
    task_awaits_confirmation, task_is_over_limit;
/* A finished hook whose policy has it deleted, when its operation is overtaken. */
TaskTest task_is_spent_hook;
/* A pending hook whose object from an earlier run must go first. */
TaskTest task_replaces_old_hook;
/* A pending prune that the deletion policy delays. The other tasks go ahead of it. */
TaskTest task_is_deferred;
/* A write that was refused while a prune was deferred. The old object may be in its way, so it is tried after that. */
TaskTest task_awaits_prunes;
