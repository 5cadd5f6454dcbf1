/* Runs the tasks of one wave. */
#include "base/clock.h"
#include "controller/operation.h"
#include "io/task.h"
#include "model/app.h"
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

Error *operation_store(Operation *op)
{
    Error *err = op->must_store ? pass_commit(op->pass) : NULL;
    op->must_store = op->store_failed = err != NULL;
    return error_wrap(err, "recording the operation");
}

static LiveKey key_of(const Operation *op, const SyncTask *task)
{
    const KubeResource *known =
        kube_resource_known(live_client(op->pass->live), task->group, task->version, task->kind);
    return (LiveKey){task->group, task->kind, known && !known->namespaced ? "" : task->ns, task->name};
}

Error *operation_reload(Operation *op, SyncTask *task, unsigned flags)
{
    json_t *live = NULL;
    TRY(live_get(op->pass->live, key_of(op, task), task->version, flags, &live));
    task->live = arena_json_take(&op->pass->arena, live);
    return NULL;
}

const char *operation_propagation(const Operation *op)
{
    if (sync_options_have(op->plan->options, "PrunePropagationPolicy=background"))
        return "Background";
    return sync_options_have(op->plan->options, "PrunePropagationPolicy=orphan") ? "Orphan" : "Foreground";
}

Error *operation_absorb(Operation *op, SyncTask *task, const char *prefix, Error *err)
{
    if (!err || write_was_interrupted(err))
        return err;
    sync_record(op->plan, task, task->code, OPERATION_ERROR,
                arena_printf(&op->pass->arena, "%s: %s", prefix, err->message));
    error_drop(&err);
    return NULL;
}

static bool has_option(const Operation *op, const SyncTask *task, const char *option)
{
    return sync_options_have(op->plan->options, option) || sync_object_has_option(task->target, option);
}

static Error *find_resource(Operation *op, const SyncTask *task, const KubeResource **out)
{
    KubeClient *client = live_client(op->pass->live);
    Error *err = kube_resource(client, task->group, task->version, task->kind, out);
    if (!error_is(err, ERR_NOT_FOUND))
        return err;
    error_drop(&err);
    const KubeResource *other = kube_resource_known(client, task->group, NULL, task->kind);
    if (other)
        return error_new(ERR_NOT_FOUND,
                         "The Kubernetes API could not find version \"%s\" of %s/%s for requested resource %s/%s. "
                         "The destination cluster has version \"%s\".",
                         task->version, task->group, task->kind, task->ns, task->name, other->version);
    return error_new(ERR_NOT_FOUND,
                     "The Kubernetes API could not find %s/%s for requested resource %s/%s. "
                     "Is its CRD installed on the destination cluster?",
                     task->group, task->kind, task->ns, task->name);
}

static Error *check_permission(const Operation *op, const SyncTask *task, const KubeResource *resource)
{
    const Pass *pass = op->pass;
    const char *project = doc_str(pass->project, "metadata.name");
    if (!project_permits_kind(pass->project, task->group, task->kind, task->name, resource->namespaced))
        return error_new(ERR_DENIED, "resource %s:%s is not permitted in project %s", task->group, task->kind, project);
    if (resource->namespaced && !project_permits_destination(pass->project, &pass->cluster, task->ns))
        return error_new(ERR_DENIED, "namespace %s is not permitted in project '%s'", task->ns, project);
    if (resource->namespaced && !*task->ns)
        return error_new(ERR_INVALID, "%s %s has no namespace, and the destination names none", task->kind, task->name);
    return NULL;
}

Error *operation_check_task(Operation *op, SyncTask *task)
{
    const KubeResource *resource = NULL;
    AUTO(error_drop) Error *err = find_resource(op, task, &resource);
    if (!err)
        err = check_permission(op, task, resource);
    if (write_was_interrupted(err))
        return MOVE(err);
    bool may_come = error_is(err, ERR_NOT_FOUND) &&
                    (has_option(op, task, "SkipDryRunOnMissingResource=true") || sync_defines_kind(op->plan, task));
    if (err && !may_come)
        sync_record(op->plan, task, RESULT_SYNC_FAILED, OPERATION_PENDING, err->message);
    return NULL;
}

Error *operation_rehearse_task(Operation *op, SyncTask *task)
{
    if (!*task->name) {
        sync_record(
            op->plan, task, RESULT_SYNC_FAILED, OPERATION_FAILED,
            arena_printf(&op->pass->arena, "a %s has no name, and only a hook may use generateName", task->kind));
        return NULL;
    }
    const KubeResource *resource =
        kube_resource_known(live_client(op->pass->live), task->group, task->version, task->kind);
    if (!op->writer.user || !task->target || !resource)
        return NULL;
    AUTO(kube_reply_drop) KubeReply reply = {0};
    AUTO(error_drop)
    Error *err = writer_send(&op->writer, resource, task->target, (KubeRequest){.method = "GET"}, NULL, &reply);
    if (write_was_interrupted(err))
        return MOVE(err);
    if (error_is(err, ERR_DENIED))
        sync_record(op->plan, task, RESULT_SYNC_FAILED, OPERATION_FAILED, err->message);
    return NULL;
}

static void act(void *user, size_t index)
{
    Batch *batch = user;
    Outcome *outcome = &batch->outcomes[index];
    outcome->err = batch->action(batch->op, batch->tasks.items[index], &outcome->applied);
}

static void record_outcome(Operation *op, SyncTask *task, const Outcome *outcome)
{
    const Applied *applied = &outcome->applied;
    if (outcome->err)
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
    return writer_delete(&op->writer, &task->live, operation_propagation(op));
}

static Error *skip_prune(Operation *op, SyncTask *task, const char *reason)
{
    if (sync_has_intent(task))
        TRY(operation_absorb(op, task, "failed to keep", writer_fence(&op->writer, &task->live)));
    if (task->progress == OPERATION_PENDING)
        sync_record(op->plan, task, RESULT_PRUNE_SKIPPED, OPERATION_SUCCEEDED, reason);
    return NULL;
}

static Error *clear_for_pruning(Operation *op, SyncTask *task, const char **held)
{
    Pass *pass = op->pass;
    const char *reason = sync_reason_not_to_prune(op->plan, task), *who = NULL;
    if (reason)
        return skip_prune(op, task, reason);
    AUTO(error_drop) Error *err = live_complete(pass->live);
    if (!err)
        err = live_kind_complete(pass->live, task->group, task->kind);
    if (err)
        return error_new(ERR_UNAVAILABLE, "nothing is pruned until the cluster is fully known: %s", err->message);
    ClaimVerdict claim = pass_check_claim(pass, key_of(op, task), &who);
    if (claim == CLAIM_TAKEN)
        return skip_prune(op, task, arena_printf(&pass->arena, "ignored (wanted by Application %s)", who));
    if (claim == CLAIM_PENDING)
        *held = arena_printf(&pass->arena, "waiting to learn whether another Application wants %s/%s/%s", task->group,
                             task->kind, task->name);
    return NULL;
}

static Error *prune(Operation *op, SyncTasks tasks, const char **held)
{
    for (size_t i = 0; i < tasks.count; i++)
        TRY(clear_for_pruning(op, tasks.items[i], held));
    SyncTasks doomed = sync_select(op->plan, tasks, task_is_pending);
    if (*held || doomed.count == 0)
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
                            writer_delete(&op->writer, &task->live, operation_propagation(op)));
}

/* Discovery lists a kind once its CRD is established, which takes the API server a moment. */
static Error *await_resource(Operation *op, const SyncTask *task, const KubeResource **out)
{
    for (int polls = 0;; polls++) {
        Error *err = find_resource(op, task, out);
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
    return (ApplyMode){
        .server_side = has_option(op, task, "ServerSideApply=true") &&
                       !sync_object_has_option(task->target, "ServerSideApply=false"),
        .replace = has_option(op, task, "Replace=true") || sync_object_has_option(task->live, "Replace=true"),
        .force = doc_bool(plan->request, "syncStrategy.apply.force") ||
                 doc_bool(plan->request, "syncStrategy.hook.force") ||
                 sync_object_has_option(task->target, "Force=true") || sync_object_has_option(task->live, "Force=true"),
        .ignore_unknown_fields = has_option(op, task, "Validate=false"),
        /* The last operation's hook may still be on its way out. */
        .create_only = task->is_hook && (!task->live || doc_get(task->live, "metadata.deletionTimestamp")),
        .migrate_from = sync_options_have(plan->options, "ClientSideApplyMigration=false") ? NULL : manager,
    };
}

static Error *apply_task(Operation *op, SyncTask *task, Applied *out)
{
    const KubeResource *resource = NULL;
    TRY(await_resource(op, task, &resource));
    TRY(check_permission(op, task, resource));
    json_auto_t *respectful = NULL;
    if (task->live && !task->is_hook && !task->is_implied &&
        sync_options_have(op->plan->options, "RespectIgnoreDifferences=true"))
        TRY(diff_keep_ignored(op->comparison->differ, task->target, task->live, &respectful));
    ApplyMode mode = mode_of(op, task);
    TRY(writer_apply(&op->writer, resource, respectful ? respectful : task->target, task->live, &mode, out));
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

Error *operation_run_tasks(Operation *op, SyncTasks tasks, const char **held)
{
    const SyncPlan *plan = op->plan;
    op->wrote = false;
    if (sync_any(plan, tasks, task_awaits_confirmation))
        return NULL;
    TRY(prune(op, sync_select(plan, tasks, task_is_prune), held));
    if (*held || sync_any(plan, tasks, task_has_failed))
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
