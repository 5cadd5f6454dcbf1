#include "controller/operation_advance.h"

#include "base/clock.h"
#include "controller/operation_checks.h"
#include "controller/operation_prunes.h"
#include "controller/operation_wave.h"
#include "io/task.h"
#include "sync/overtake.h"
#include "sync/result.h"

static bool is_invalid(const SyncPlan *plan, const SyncTask *task)
{
    return task->code == RESULT_SYNC_FAILED && task_is_pending(plan, task);
}

static void report(Operation *op, const SyncStep *step)
{
    OperationPhase phase = OPERATION_RUNNING;
    if (step->kind == STEP_SUCCEED || step->kind == STEP_FAIL)
        phase = step->kind == STEP_SUCCEED ? OPERATION_SUCCEEDED : OPERATION_FAILED;
    operation_set(op->state, phase, step->message);
    if (step->kind == STEP_WAIT)
        pass_expect(op->pass,
                    step->wait.kind == WAIT_CONFIRMATION ? operation_confirmation_wait(op, step->message) : step->wait);
}

static Error *release_hooks(Operation *op, SyncTasks tasks)
{
    for (size_t i = 0; i < tasks.count; i++) {
        SyncTask *task = tasks.items[i];
        if (!task->is_hook || !app_has_finalizer(task->live, HOOK_FINALIZER) || sync_is_run_again(op->plan, task))
            continue;
        /* Without its finalizer a hook may vanish, and only the stored result then says that it ran. */
        op->must_store = op->must_store || task->result;
        TRY(operation_store(op));
        TRY(operation_absorb(op, task, "Failed to remove hook finalizer",
                             writer_release_hook(&op->writer, &task->live)));
    }
    return NULL;
}

static Error *delete_hooks(Operation *op, SyncTasks tasks)
{
    for (size_t i = 0; i < tasks.count; i++) {
        SyncTask *task = tasks.items[i];
        op->must_store = true;
        TRY(operation_store(op));
        TRY(operation_reload(op, task, 0));
        if (task->live)
            TRY(operation_absorb(op, task, "failed to delete resource",
                                 writer_delete(&op->writer, &task->live, op->plan->request.options.prune_propagation)));
    }
    return NULL;
}

/* A new custom resource has no health until its operator has written a status. */
static bool awaits_first_status(Operation *op, const SyncTask *task, const json_t *live)
{
    const KubeResource *resource =
        kube_resource_known(live_client(op->pass->live), task->group, task->version, task->kind);
    int64_t wait_ms = resource && resource->has_status && task_is_awaited(op->plan, task)
                          ? health_first_status_wait_ms(op->pass->settings, live, clock_wall_ms())
                          : 0;
    if (wait_ms > 0)
        pass_again_in(op->pass, wait_ms);
    return wait_ms > 0;
}

static Error *observe_health(Operation *op, SyncTask *task)
{
    json_auto_t *live = NULL;
    TRY(operation_read_for_health(op, task, &live));
    if (!live || awaits_first_status(op, task, live))
        return NULL;
    AUTO(health_drop) Health health = health_assess(op->pass->settings, live);
    /* A check that was cancelled looks like one that failed. */
    TRY(task_share_loop());
    sync_observe(op->plan, task, &health);
    return NULL;
}

static Error *observe(Operation *op)
{
    SyncTasks running = sync_select(op->plan, op->plan->tasks, task_is_running);
    for (size_t i = 0; i < running.count; i++) {
        SyncTask *task = running.items[i];
        if (task == op->new_namespace && !task_is_awaited(op->plan, task))
            continue;
        if (!task->live)
            TRY(operation_absorb(op, task, "Failed to get live resource", operation_reload(op, task, LIVE_FRESH)));
        if (task->live) {
            TRY(observe_health(op, task));
        } else if (task_is_running(op->plan, task)) {
            sync_record(op->plan, task, RESULT_SYNC_FAILED, OPERATION_ERROR,
                        arena_printf(&op->pass->arena, "Resource %s/%s/%s is missing, it might have been deleted",
                                     task->group, task->kind, task->name));
        }
    }
    return NULL;
}

static Error *reload_running(Operation *op, SyncTasks tasks)
{
    for (size_t i = 0; i < tasks.count; i++)
        if (task_is_running(op->plan, tasks.items[i]))
            TRY(operation_absorb(op, tasks.items[i], "Failed to get live resource",
                                 operation_reload(op, tasks.items[i], 0)));
    return NULL;
}

static void dry_run(Operation *op)
{
    for (size_t i = 0; i < op->plan->tasks.count; i++) {
        SyncTask *task = op->plan->tasks.items[i];
        DeletionAction action = deletion_action(task->deletion);
        const char *kept = action == DELETION_KEEP || action == DELETION_HOLD ? operation_skip_message(op, task) : NULL;
        if (!task->target)
            sync_record(op->plan, task, kept ? RESULT_PRUNE_SKIPPED : RESULT_PRUNED, OPERATION_SUCCEEDED,
                        kept ? kept : "pruned (dry run)");
        else if (task->modified || !op->plan->request.options.apply_out_of_sync_only)
            sync_record(op->plan, task, RESULT_SYNCED, OPERATION_SUCCEEDED,
                        arena_printf(&op->pass->arena, "%s %s (dry run)", writer_label(&op->writer, task->target),
                                     task->live ? "configured" : "created"));
    }
    operation_set(op->state, OPERATION_SUCCEEDED, "successfully synced (no more tasks)");
}

/* The destination namespace comes before everything, whatever its wave. */
static Error *create_namespace(Operation *op, SyncStep *step)
{
    SyncTasks *tasks = &op->plan->tasks;
    for (size_t i = 0; i < tasks->count; i++) {
        SyncTask *task = tasks->items[i];
        if (task->live || *task->group || !text_is(task->kind, "Namespace") || !text_is(task->name, op->plan->ns))
            continue;
        TRY(operation_run_tasks(op, (SyncTasks){&task, 1}));
        if (task_has_failed(op->plan, task)) {
            *step = sync_fail(op->plan, "the namespace failed to apply");
        } else if (task->is_implied && !app_sync_policy(op->pass->app).namespace_metadata) {
            tasks->count--;
            memmove(tasks->items + i, tasks->items + i + 1, (tasks->count - i) * sizeof(SyncTask *));
        } else {
            op->new_namespace = task;
            TRY(operation_reload(op, task, 0));
        }
        break;
    }
    return NULL;
}

/* Other controllers get a moment to react to a wave before its health is believed. */
static void pause_after_wave(Operation *op, SyncStep *step)
{
    int64_t delay_ms = op->pass->options->wave_delay_ms;
    if (step->kind != STEP_GO_ON || delay_ms <= 0)
        return;
    op->pass->owned->pacing.not_before_ms = clock_ms() + delay_ms;
    pass_again_in(op->pass, delay_ms);
    step->kind = STEP_WAIT;
}

static Error *run_step(Operation *op, SyncStep *step)
{
    SyncStep wave = *step;
    TRY(delete_hooks(op, wave.spent_hooks));
    operation_set(op->state, OPERATION_RUNNING, "one or more tasks are running");
    TRY(operation_run_tasks(op, wave.tasks));
    *step = sync_after_wave(op->plan, &wave);
    if (op->wrote && !wave.last && !sync_any(op->plan, wave.tasks, task_has_failed))
        pause_after_wave(op, step);
    bool goes_on = step->kind == STEP_GO_ON || step->kind == STEP_FAIL_HOOKS;
    return goes_on ? reload_running(op, wave.tasks) : NULL;
}

static Error *decide(Operation *op, SyncStep *step)
{
    TRY(observe(op));
    *step = sync_wait(op->plan);
    if (step->kind != STEP_GO_ON)
        return NULL;
    TRY(release_hooks(op, sync_select(op->plan, op->plan->tasks, task_is_finished_hook)));
    *step = sync_next(op->plan);
    return NULL;
}

Error *operation_advance(Operation *op)
{
    SyncPlan *plan = op->plan;
    for (size_t i = 0; i < plan->tasks.count; i++)
        TRY(operation_check_task(op, plan->tasks.items[i]));
    if (sync_any(plan, plan->tasks, is_invalid)) {
        report(op, (SyncStep[]){sync_fail(plan, "one or more synchronization tasks are not valid")});
        return NULL;
    }
    bool starting = !sync_has_started(plan);
    for (size_t i = 0; starting && i < plan->tasks.count; i++)
        TRY(operation_rehearse_task(op, plan->tasks.items[i]));
    if (starting && sync_any(plan, plan->tasks, task_has_failed)) {
        report(op, (SyncStep[]){sync_fail(plan, "one or more objects failed to apply (dry run)")});
        return NULL;
    }
    if (plan->request.dry_run) {
        dry_run(op);
        return NULL;
    }
    Pacing *pacing = &op->pass->owned->pacing;
    if (pacing->untouched)
        TRY(release_hooks(op, plan->tasks));
    else
        sync_adopt_hooks(plan);
    pacing->untouched = false;
    op->must_store = !sync_has_started(plan);
    if (op->must_store)
        operation_set(op->state, OPERATION_RUNNING, "one or more tasks are running");

    SyncStep step = operation_check_prune_limit(op);
    if (step.kind == STEP_GO_ON && !sync_has_started(plan))
        TRY(create_namespace(op, &step));
    while (step.kind != STEP_WAIT && step.kind != STEP_SUCCEED && step.kind != STEP_FAIL)
        TRY(step.kind == STEP_GO_ON      ? decide(op, &step)
            : step.kind == STEP_DEFERRED ? operation_settle_prunes(op, &step)
                                         : run_step(op, &step));
    TRY(delete_hooks(op, step.spent_hooks));
    report(op, &step);
    return NULL;
}

static Error *terminate_hook(Operation *op, SyncTask *task)
{
    if (!task->live)
        TRY(operation_reload(op, task, LIVE_FRESH));
    if (!task->live) {
        sync_record(op->plan, task, task->code, OPERATION_SUCCEEDED, "Terminated");
        return NULL;
    }
    AUTO(health_drop) Health health = health_assess(op->pass->settings, task->live);
    OperationPhase progress = sync_hook_progress(&health);
    bool finished = progress == OPERATION_SUCCEEDED || progress == OPERATION_FAILED;
    TRY(writer_release_hook(&op->writer, &task->live));
    if (task->live && (!finished || hook_delete_policies(task->target) & HOOK_DELETE_ON_FAILURE))
        TRY(writer_delete(&op->writer, &task->live, op->plan->request.options.prune_propagation));
    if (finished)
        sync_observe(op->plan, task, &health);
    else
        sync_record(op->plan, task, task->code, OPERATION_FAILED, "Terminated");
    return NULL;
}

Error *operation_terminate(Operation *op)
{
    SyncPlan *plan = op->plan;
    sync_adopt_hooks(plan);
    TRY(release_hooks(op, sync_select(plan, plan->tasks, task_is_finished_hook)));
    if (overtake_is_marked(op->state)) {
        /* A hook that is left over could not be run again by the sync that follows. */
        TRY(delete_hooks(op, sync_select(plan, plan->tasks, task_is_spent_hook)));
        operation_set(op->state, OPERATION_FAILED, doc_str(op->state, "message"));
        return NULL;
    }
    bool clean = true;
    for (size_t i = 0; i < plan->tasks.count; i++) {
        SyncTask *task = plan->tasks.items[i];
        if (!task->is_hook || !task_is_running(plan, task))
            continue;
        TRY(operation_absorb(op, task, "Failed to terminate", terminate_hook(op, task)));
        clean = clean && task->progress != OPERATION_ERROR;
    }
    operation_set(op->state, clean ? OPERATION_FAILED : OPERATION_ERROR,
                  clean ? "Operation terminated" : "Operation termination had errors");
    return NULL;
}
