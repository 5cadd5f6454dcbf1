#include "sync/step.h"

#include "base/clock.h"
#include "base/doc.h"
#include "sync/result.h"

/* How far the destination's clock may be behind ours. */
enum { CLOCK_SKEW_S = 60 };

#define DEFINE_TEST(name, condition)                      \
    bool name(const SyncPlan *plan, const SyncTask *task) \
    {                                                     \
        (void)plan;                                       \
        return condition;                                 \
    }

static bool has_policy(const SyncTask *task, HookDeletePolicy policy)
{
    return task->is_hook && task->live && hook_delete_policies(task->target) & policy;
}

static bool is_prune_with(const SyncTask *task, DeletionAction action)
{
    return !task->target && task->progress == OPERATION_PENDING && deletion_action(task->deletion) == action;
}

static bool is_multi_step(const SyncPlan *plan)
{
    const SyncTask *first = plan->tasks.items[0], *last = plan->tasks.items[plan->tasks.count - 1];
    return first->phase != last->phase || first->wave != last->wave;
}

// clang-format off
DEFINE_TEST(task_is_pending, task->progress == OPERATION_PENDING)
DEFINE_TEST(task_is_running, task->progress == OPERATION_RUNNING)
DEFINE_TEST(task_is_prune, !task->target)
DEFINE_TEST(task_is_finished_hook, task->is_hook && operation_phase_is_final(task->progress))
DEFINE_TEST(task_replaces_old_hook, task_is_pending(plan, task) && has_policy(task, HOOK_DELETE_BEFORE_CREATION))
DEFINE_TEST(task_awaits_confirmation, is_prune_with(task, DELETION_BLOCK))
DEFINE_TEST(task_is_over_limit, task_awaits_confirmation(plan, task) && task->deletion.reason == REASON_MAX_PRUNE)
DEFINE_TEST(task_is_deferred, is_prune_with(task, DELETION_WAIT) || is_prune_with(task, DELETION_HOLD))
DEFINE_TEST(task_awaits_prunes, task->target && !task->is_hook && sync_has_intent(task))
static DEFINE_TEST(is_hook, task->is_hook)
static DEFINE_TEST(is_running_hook, task->is_hook && task_is_running(plan, task))
static DEFINE_TEST(is_fail_hook, task->phase == HOOK_SYNC_FAIL)
DEFINE_TEST(task_has_failed, task->progress == OPERATION_FAILED || task->progress == OPERATION_ERROR)
static DEFINE_TEST(fails_the_sync, !is_fail_hook(plan, task) && task_has_failed(plan, task))
static DEFINE_TEST(was_refused, task->code == RESULT_SYNC_FAILED && !is_fail_hook(plan, task))
static DEFINE_TEST(is_refused_fail_hook, task->code == RESULT_SYNC_FAILED && is_fail_hook(plan, task))
DEFINE_TEST(task_is_awaited, task_is_running(plan, task) && (task->is_hook || is_multi_step(plan)))
static DEFINE_TEST(is_terminating, task->code == RESULT_PRUNED && doc_get(task->live, "metadata.deletionTimestamp"))
static DEFINE_TEST(goes_on_success, !task_is_running(plan, task) && has_policy(task, HOOK_DELETE_ON_SUCCESS))
static DEFINE_TEST(goes_on_failure, !task_is_running(plan, task) && has_policy(task, HOOK_DELETE_ON_FAILURE))
DEFINE_TEST(task_is_spent_hook, task_is_finished_hook(plan, task) &&
            (goes_on_failure(plan, task) || (task->progress == OPERATION_SUCCEEDED && goes_on_success(plan, task))))
static DEFINE_TEST(holds_up_wave, task_replaces_old_hook(plan, task) || (task_is_pending(plan, task) &&
                   (!task->target || doc_get(task->live, "metadata.deletionTimestamp"))))
static DEFINE_TEST(is_due, task_is_pending(plan, task) && !is_fail_hook(plan, task) && !task_is_deferred(plan, task) &&
                 (task->modified || !task->target || !plan->request.options.apply_out_of_sync_only))
    // clang-format on

    OperationPhase sync_hook_progress(const Health *health)
{
    if (health->failed)
        return OPERATION_ERROR;
    if (health->status == HEALTH_DEGRADED || health->status == HEALTH_UNKNOWN)
        return OPERATION_FAILED;
    bool busy = health->status == HEALTH_PROGRESSING || health->status == HEALTH_SUSPENDED;
    return busy ? OPERATION_RUNNING : OPERATION_SUCCEEDED;
}

void sync_observe(SyncPlan *plan, SyncTask *task, const Health *health)
{
    const char *message = health->message;
    if (task->is_hook) {
        if (health->failed)
            message = arena_printf(plan->arena, "failed to get resource health: %s", message ? message : "");
        else if (health->status == HEALTH_NONE)
            message = arena_printf(plan->arena, "%s created", task->name);
        sync_record(plan, task, task->code, sync_hook_progress(health), message);
    } else if (health->status == HEALTH_NONE || health->status == HEALTH_HEALTHY) {
        sync_record(plan, task, task->code, OPERATION_SUCCEEDED, message);
    } else if (health->status == HEALTH_DEGRADED) {
        sync_record(plan, task, task->code, OPERATION_FAILED, message);
    }
}

bool sync_hook_needs_intent(const SyncPlan *plan, const SyncTask *task)
{
    for (size_t i = 0; task->is_hook && i < plan->tasks.count; i++) {
        const SyncTask *other = plan->tasks.items[i];
        if (other != task && other->is_hook && !task_is_pending(plan, other) && sync_same_object(other, task))
            return true;
    }
    return false;
}

bool sync_is_run_again(const SyncPlan *plan, const SyncTask *task)
{
    for (size_t i = 0; i < plan->tasks.count; i++) {
        const SyncTask *other = plan->tasks.items[i];
        if (other != task && task_is_running(plan, other) && sync_same_object(other, task))
            return true;
    }
    return false;
}

/* A hook keeps its finalizer until its end has been recorded, and leftovers lose theirs when an operation starts. So a
 * hook that has the finalizer and no record was created by a step that died. */
void sync_adopt_hook(SyncPlan *plan, SyncTask *task)
{
    int64_t created_s;
    if (task->is_hook && task_is_pending(plan, task) &&
        doc_array_has(doc_get(task->live, "metadata.finalizers"), HOOK_FINALIZER) &&
        time_parse(doc_str(task->live, "metadata.creationTimestamp"), &created_s) &&
        created_s >= operation_started_s(plan->state) - CLOCK_SKEW_S &&
        (sync_has_intent(task) || !sync_hook_needs_intent(plan, task)))
        sync_record(plan, task, RESULT_SYNCED, OPERATION_RUNNING, "created before the operation was resumed");
}

void sync_adopt_hooks(SyncPlan *plan)
{
    for (size_t i = 0; i < plan->tasks.count; i++)
        sync_adopt_hook(plan, plan->tasks.items[i]);
}

static SyncStep wait_for(const SyncPlan *plan, SyncTasks tasks, bool deletion)
{
    SyncStep step = {.kind = STEP_WAIT, .tasks = tasks, .message = ""};
    if (tasks.count == 0)
        return step;
    SyncTasks hooks = sync_select(plan, tasks, is_hook), named = sync_select(plan, tasks, task_awaits_confirmation);
    const char *reason = "pruning confirmation of";
    WaitKind kind = WAIT_CONFIRMATION;
    size_t others = (named.count ? named.count : tasks.count) - 1;
    if (named.count == 0 && hooks.count > 0) {
        named = hooks;
        reason = deletion ? "deletion of hook" : "completion of hook";
        kind = deletion ? WAIT_HOOK_DELETION : WAIT_HOOK;
    } else if (named.count == 0) {
        named = tasks;
        reason = deletion ? "deletion of" : "healthy state of";
        kind = deletion ? WAIT_DELETION : WAIT_HEALTH;
    }
    const SyncTask *first = named.items[0];
    step.wait = (Wait){kind, arena_printf(plan->arena, "%s/%s/%s", first->group, first->kind, first->name), others};
    step.message = arena_printf(plan->arena, "waiting for %s %s", reason, step.wait.subject);
    if (others > 0)
        step.message = arena_printf(plan->arena, "%s and %zu more %s", step.message, others,
                                    hooks.count == tasks.count ? "hooks" : "resources");
    return step;
}

static bool share_a_wave(const SyncTask *a, const SyncTask *b)
{
    return a->phase == b->phase && a->wave == b->wave;
}

/* What was started may depend on the rest of its wave, so waiting for it alone could be for ever. */
static bool wave_is_half_started(const SyncPlan *plan)
{
    SyncTasks due = sync_select(plan, plan->tasks, is_due), running = sync_select(plan, plan->tasks, task_is_running);
    if (due.count == 0 || running.count == 0 || sync_any(plan, plan->tasks, fails_the_sync))
        return false;
    const SyncTask *next = due.items[0], *started = running.items[0];
    /* A prune that had to wait may be of an earlier wave by now. */
    bool is_overdue =
        !next->target && (next->phase == started->phase ? next->wave < started->wave : next->phase < started->phase);
    return is_overdue || share_a_wave(next, started);
}

SyncStep sync_wait(const SyncPlan *plan)
{
    if (wave_is_half_started(plan))
        return (SyncStep){.kind = STEP_GO_ON};
    if (sync_any(plan, plan->tasks, task_is_awaited))
        return wait_for(plan, sync_select(plan, plan->tasks, task_is_awaited), false);
    if (sync_any(plan, plan->tasks, is_terminating))
        return wait_for(plan, sync_select(plan, plan->tasks, is_terminating), true);
    return (SyncStep){.kind = STEP_GO_ON};
}

static const char *with_reasons(const SyncPlan *plan, const char *headline, TaskTest *test)
{
    AUTO(strlist_drop) StrList reasons = {0};
    for (size_t i = 0; i < plan->tasks.count; i++)
        if (test(plan, plan->tasks.items[i]))
            strlist_add(&reasons, sync_task_message(plan->tasks.items[i]));
    if (reasons.len == 0)
        return headline;
    strlist_sort_unique(&reasons);
    AUTO_FREE char *joined = strlist_join(&reasons, ",");
    return arena_printf(plan->arena, "%s, reason: %s", headline, joined);
}

SyncStep sync_fail(const SyncPlan *plan, const char *headline)
{
    const char *message = with_reasons(plan, headline, was_refused);
    if (sync_any(plan, plan->tasks, is_refused_fail_hook))
        message = arena_printf(plan->arena, "%s\n%s", message,
                               with_reasons(plan, "one or more SyncFail hooks failed", is_refused_fail_hook));
    return (SyncStep){.kind = STEP_FAIL, .message = message};
}

static SyncTasks pending_fail_hooks(const SyncPlan *plan)
{
    return sync_select(plan, sync_select(plan, plan->tasks, is_fail_hook), task_is_pending);
}

static SyncStep fail_or_run_fail_hooks(const SyncPlan *plan, const char *headline)
{
    SyncStep step = {.kind = STEP_FAIL_HOOKS, .tasks = pending_fail_hooks(plan), .last = true};
    if (step.tasks.count == 0)
        step = sync_fail(plan, headline);
    step.spent_hooks = sync_select(plan, plan->tasks, goes_on_failure);
    return step;
}

static SyncStep succeed(const SyncPlan *plan, const char *message)
{
    return (SyncStep){
        .kind = STEP_SUCCEED, .message = message, .spent_hooks = sync_select(plan, plan->tasks, goes_on_success)};
}

SyncStep sync_next(const SyncPlan *plan)
{
    if (sync_any(plan, plan->tasks, fails_the_sync))
        return fail_or_run_fail_hooks(plan, "one or more synchronization tasks completed unsuccessfully");
    SyncTasks due = sync_select(plan, plan->tasks, is_due);
    bool deferred = sync_any(plan, plan->tasks, task_is_deferred);
    if (deferred && (due.count == 0 || sync_any(plan, due, task_awaits_prunes)))
        return (SyncStep){.kind = STEP_DEFERRED, .tasks = sync_select(plan, plan->tasks, task_is_deferred)};
    if (due.count == 0)
        return succeed(plan, "successfully synced (no more tasks)");
    size_t size = 1;
    while (size < due.count && share_a_wave(due.items[size], due.items[0]))
        size++;
    return (SyncStep){.kind = STEP_WAVE, .tasks = {due.items, size}, .last = size == due.count};
}

SyncStep sync_after_wave(const SyncPlan *plan, const SyncStep *wave)
{
    if (wave->kind == STEP_WAVE && sync_any(plan, wave->tasks, task_has_failed)) {
        if (!sync_any(plan, wave->tasks, task_is_running))
            return fail_or_run_fail_hooks(plan, "one or more objects failed to apply");
        SyncTasks fail_hooks = pending_fail_hooks(plan);
        return (SyncStep){.kind = fail_hooks.count ? STEP_FAIL_HOOKS : STEP_GO_ON, .tasks = fail_hooks, .last = true};
    }
    SyncTasks deferred = sync_select(plan, plan->tasks, task_is_deferred);
    bool ends = wave->kind == STEP_WAVE && wave->last && !sync_any(plan, plan->tasks, is_running_hook);
    bool pending = sync_any(plan, wave->tasks, task_is_pending) && !sync_any(plan, wave->tasks, task_has_failed);
    if (deferred.count > 0 && (sync_any(plan, wave->tasks, task_awaits_prunes) || (ends && !pending)))
        return (SyncStep){.kind = STEP_DEFERRED, .tasks = deferred};
    if (pending)
        return wait_for(plan, sync_select(plan, wave->tasks, holds_up_wave), true);
    /* A last wave is not waited for: without waves or hooks, a sync is just an apply. */
    if (ends)
        return succeed(plan, "successfully synced (all tasks run)");
    SyncStep step = wait_for(plan, wave->tasks, false);
    step.kind = STEP_GO_ON;
    return step;
}
