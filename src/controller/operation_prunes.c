#include "controller/operation_prunes.h"

#include "base/clock.h"
#include "controller/operation_wave.h"
#include "sync/deletion_marks.h"

/* An automated sync that has nothing else left to do keeps the next commit waiting for no longer than this. */
enum { LINGER_MS = 2000 };

static const char *how_to_confirm(Operation *op)
{
    AUTO_FREE char *command = deletion_approval_commands(op->pass->app, operation_started_s(op->state));
    return arena_printf(&op->pass->arena, "run %s, or terminate the operation", command);
}

Wait operation_confirmation_wait(Operation *op, const char *message)
{
    if (op->review.held)
        return (Wait){WAIT_CONFIRMATION, op->review.held};
    bool limited = sync_any(op->plan, op->plan->tasks, task_is_over_limit);
    return (Wait){WAIT_CONFIRMATION,
                  limited ? message : arena_printf(&op->pass->arena, "%s: %s", message, how_to_confirm(op))};
}

SyncStep operation_check_prune_limit(Operation *op)
{
    SyncTasks doomed = sync_select(op->plan, op->plan->tasks, task_is_over_limit);
    if (doomed.count == 0)
        return (SyncStep){.kind = STEP_GO_ON};
    const char *message =
        arena_printf(&op->pass->arena, "waiting for pruning confirmation of %zu objects, as --max-prune is %lld: %s",
                     doomed.count, (long long)op->pass->options->max_prune, how_to_confirm(op));
    return (SyncStep){.kind = STEP_WAIT, .message = message, .wait = {WAIT_CONFIRMATION}};
}

/* A later automated sync takes the prune up again. After a person's there is none, so that one waits if it may hope. */
static bool is_left_for_later(Operation *op, const SyncTask *task, int64_t lingered_ms)
{
    if (!op->plan->request.automated)
        return task->deletion.reason == REASON_EMPTY_SOURCE;
    return deletion_action(task->deletion) == DELETION_HOLD ||
           (lingered_ms >= LINGER_MS && !sync_any(op->plan, op->plan->tasks, task_awaits_prunes));
}

Error *operation_settle_prunes(Operation *op, SyncStep *step)
{
    Pass *pass = op->pass;
    Pacing *pacing = &pass->owned->pacing;
    if (pacing->deferred_since_ms == 0)
        pacing->deferred_since_ms = clock_ms();
    int64_t lingered_ms = clock_ms() - pacing->deferred_since_ms;
    const SyncTask *awaited = NULL;
    for (size_t i = 0; i < step->tasks.count; i++) {
        SyncTask *task = step->tasks.items[i];
        if (is_left_for_later(op, task, lingered_ms))
            TRY(operation_skip_prune(op, task));
        else
            awaited = task;
    }
    if (!awaited) {
        if (op->plan->request.automated)
            review_postpone_waiting(&op->review);
        *step = (SyncStep){.kind = STEP_GO_ON};
        return NULL;
    }
    if (op->plan->request.automated && lingered_ms < LINGER_MS)
        pass_again_in(pass, LINGER_MS - lingered_ms);
    AUTO_FREE char *reason = deletion_describe(awaited->deletion);
    bool held = deletion_action(awaited->deletion) == DELETION_HOLD;
    const char *message = held ? op->review.held
                               : arena_printf(&pass->arena, "waiting to prune %s/%s/%s: %s", awaited->group,
                                              awaited->kind, awaited->name, reason);
    *step = (SyncStep){.kind = STEP_WAIT, .message = message, .wait = review_wait(&op->review)};
    return NULL;
}
