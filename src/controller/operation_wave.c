#include "controller/operation_wave.h"

#include "base/clock.h"
#include "controller/operation_checks.h"
#include "io/task.h"
#include "sync/result.h"

enum { NEW_KIND_POLL_MS = 100, NEW_KIND_POLLS = 50 };

typedef struct {
    Error *err;
    Applied applied;
} Outcome;

typedef Error *TaskAction(Operation *op, SyncTask *task, Applied *out);

typedef struct {
    Operation *op;
    SyncTasks tasks;
    TaskAction *action;
    Outcome *outcomes;
} Batch;

static void act(void *user, size_t index)
{
    Batch *batch = user;
    Outcome *outcome = &batch->outcomes[index];
    outcome->err = batch->action(batch->op, batch->tasks.items[index], &outcome->applied);
}

/* Whether an object that would have been pruned before this write is still there. */
static bool follows_deferred_prune(const Operation *op, const SyncTask *task)
{
    for (size_t i = 0; task->target && !task->is_hook && i < op->plan->tasks.count; i++) {
        const SyncTask *other = op->plan->tasks.items[i];
        if (task_is_deferred(op->plan, other) && other->phase == task->phase && other->wave <= task->wave)
            return true;
    }
    return false;
}

static void record_outcome(Operation *op, SyncTask *task, const Outcome *outcome)
{
    const Applied *applied = &outcome->applied;
    if (outcome->err && follows_deferred_prune(op, task))
        sync_record(op->plan, task, RESULT_NONE, OPERATION_PENDING, outcome->err->message);
    else if (outcome->err)
        sync_record(op->plan, task, RESULT_SYNC_FAILED, OPERATION_FAILED, outcome->err->message);
    else if (applied->effect == APPLY_BLOCKED)
        return;
    else if (task->target)
        sync_record(op->plan, task, RESULT_SYNCED, OPERATION_RUNNING, applied->message);
    else
        sync_record(op->plan, task, RESULT_PRUNED, OPERATION_SUCCEEDED, "pruned");
    op->wrote = op->wrote || (!outcome->err && applied->effect == APPLY_WRITTEN);
}

/* In parallel, but the results are recorded in the plan's order. */
static Error *run_batch(Operation *op, SyncTasks tasks, TaskAction *action)
{
    Batch batch = {op, tasks, action, ARENA_NEW(&op->pass->arena, Outcome, tasks.count)};
    Error *interruption = NULL;
    if (tasks.count == 1)
        act(&batch, 0);
    else if (tasks.count > 1)
        interruption = task_each(tasks.count, WRITE_PARALLELISM, act, &batch);
    bool unwinding = interruption != NULL;
    for (size_t i = 0; i < tasks.count; i++) {
        Outcome *outcome = &batch.outcomes[i];
        if (!unwinding && !write_was_interrupted(outcome->err))
            record_outcome(op, tasks.items[i], outcome);
        else if (!interruption)
            interruption = MOVE(outcome->err);
        error_drop(&outcome->err);
    }
    return interruption;
}

static Error *prune_task(Operation *op, SyncTask *task, Applied *out)
{
    out->effect = APPLY_WRITTEN;
    return writer_delete(&op->writer, &task->live, op->plan->request.options.prune_propagation);
}

const char *operation_skip_message(Operation *op, const SyncTask *task)
{
    AUTO_FREE char *reason = deletion_describe(task->deletion);
    return arena_printf(&op->pass->arena, "%s (%s)",
                        deletion_action(task->deletion) == DELETION_KEEP ? "ignored" : "held", reason);
}

Error *operation_skip_prune(Operation *op, SyncTask *task)
{
    if (sync_has_intent(task))
        TRY(operation_absorb(op, task, "failed to keep", writer_fence(&op->writer, &task->live)));
    if (task->progress == OPERATION_PENDING)
        sync_record(op->plan, task, RESULT_PRUNE_SKIPPED, OPERATION_SUCCEEDED, operation_skip_message(op, task));
    return NULL;
}

static Error *prune(Operation *op, SyncTasks tasks)
{
    for (size_t i = 0; i < tasks.count; i++) {
        SyncTask *task = tasks.items[i];
        /* Earlier waves may have taken long enough for another Application to ask for it. */
        review_recheck(&op->review, task->live, &task->deletion);
        if (deletion_action(task->deletion) == DELETION_KEEP)
            TRY(operation_skip_prune(op, task));
    }
    SyncTasks doomed = sync_select(op->plan, tasks, task_is_pending);
    if (doomed.count == 0)
        return NULL;
    for (size_t i = 0; i < doomed.count; i++)
        sync_record_intent(op->plan, doomed.items[i]);
    op->must_store = true;
    TRY(operation_store(op));
    return run_batch(op, doomed, prune_task);
}

static Error *clear_old_hook(Operation *op, SyncTask *task)
{
    TRY(operation_store(op));
    TRY(operation_absorb(op, task, "failed to remove hook finalizer", writer_release_hook(&op->writer, &task->live)));
    if (!task_replaces_old_hook(op->plan, task))
        return NULL;
    return operation_absorb(op, task, "failed to delete resource",
                            writer_delete(&op->writer, &task->live, op->plan->request.options.prune_propagation));
}

/* Discovery lists a kind once its CRD is established, which takes the API server a moment. */
static Error *await_resource(Operation *op, const SyncTask *task, const KubeResource **out)
{
    for (int polls = 0;; polls++) {
        Error *err = operation_find_resource(op, task, out);
        if (!error_is(err, ERR_NOT_FOUND) || polls == NEW_KIND_POLLS || !sync_defines_kind(op->plan, task))
            return err;
        error_drop(&err);
        TRY(task_sleep(NEW_KIND_POLL_MS));
        TRY(kube_discover(live_client(op->pass->live)));
    }
}

static ApplyMode mode_of(const Operation *op, const SyncTask *task)
{
    const SyncPlan *plan = op->plan;
    const char *manager = doc_annotation(op->pass->app, "argocd.argoproj.io/client-side-apply-migration-manager");
    manager = text_empty(manager) ? "kubectl-client-side-apply" : arena_text(&op->pass->arena, manager);
    ApplyMode mode = apply_mode_of(plan->request.options.list, task->target, task->live);
    mode.force |= plan->request.force;
    /* The last operation's hook may still be on its way out. */
    mode.create_only = task->is_hook && (!task->live || doc_get(task->live, "metadata.deletionTimestamp"));
    mode.migrate_from = plan->request.options.migrate_from_client_side ? manager : NULL;
    return mode;
}

static Error *apply_task(Operation *op, SyncTask *task, Applied *out)
{
    const KubeResource *resource = NULL;
    TRY(await_resource(op, task, &resource));
    TRY(operation_check_permission(op, task, resource));
    ApplyMode mode = mode_of(op, task);
    mode.differ = task->is_hook ? NULL : op->comparison->differ;
    mode.manifest = comparison_manifest(op->comparison, task->target);
    mode.respect_ignored = !task->is_hook && !task->is_implied && op->plan->request.options.respect_ignore_differences;
    TRY(writer_apply(&op->writer, resource, task->target, task->live, &mode, out));
    if (out->effect != APPLY_BLOCKED)
        return NULL;
    if (mode.create_only)
        pass_again_in(op->pass, SECOND_MS);
    return operation_reload(op, task, 0);
}

static Error *apply_by_kind(Operation *op, SyncTasks tasks)
{
    for (size_t i = 0; i < tasks.count; i++) {
        SyncTask *task = tasks.items[i];
        if (sync_hook_needs_intent(op->plan, task))
            sync_record_intent(op->plan, task);
        op->must_store = op->must_store || task->is_hook;
    }
    TRY(operation_store(op));
    for (size_t first = 0, end = 0; first < tasks.count; first = end) {
        while (end < tasks.count && text_is(tasks.items[end]->kind, tasks.items[first]->kind))
            end++;
        TRY(run_batch(op, (SyncTasks){tasks.items + first, end - first}, apply_task));
    }
    return NULL;
}

Error *operation_run_tasks(Operation *op, SyncTasks tasks)
{
    const SyncPlan *plan = op->plan;
    op->wrote = false;
    if (sync_any(plan, tasks, task_awaits_confirmation))
        return NULL;
    TRY(prune(op, sync_select(plan, tasks, task_is_prune)));
    if (sync_any(plan, tasks, task_has_failed))
        return NULL;
    for (size_t i = 0; i < tasks.count; i++) {
        SyncTask *task = tasks.items[i];
        /* The hook of an earlier phase, or one that is not marked as ours, may be there under this name. */
        if (!task->is_hook)
            continue;
        TRY(operation_reload(op, task, 0));
        /* So may this very hook, if the reply to its creation was lost. */
        if (!writer_is_foreign(&op->writer, task->live))
            sync_adopt_hook(op->plan, task);
        if (task->live && task_is_pending(plan, task))
            TRY(clear_old_hook(op, task));
    }
    if (sync_any(plan, tasks, task_has_failed) || sync_any(plan, tasks, task_replaces_old_hook))
        return NULL;
    return apply_by_kind(op, sync_select(plan, tasks, task_is_pending));
}
