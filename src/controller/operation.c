/* The frame around a sync step: starting and resuming, the comparison that it works from, retries and the end. */
#include "controller/operation.h"

#include "base/clock.h"
#include "base/log.h"
#include "model/app.h"
#include "model/window.h"
#include "sync/result.h"

/* While the message starts with this, the attempt has written nothing to the cluster. */
#define PREPARING "preparing to sync"
#define INTERRUPTED "interrupted, and trying again"

enum { AFTER_CONFLICT_MS = 200, AFTER_OUTAGE_MS = 3000 };

static bool is_untouched(const json_t *state)
{
    return text_starts(doc_str(state, "message"), PREPARING);
}

static PRINTF_LIKE(3, 4) Error *end_attempt(Operation *op, OperationPhase phase, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = text_vprintf(format, args);
    va_end(args);
    operation_set(op->state, phase, message);
    return NULL;
}

static bool is_blocked_by_window(Operation *op)
{
    bool open = false, manual = !doc_bool(op->state, "operation.initiatedBy.automated");
    AUTO(error_drop) Error *err = window_allows_sync(op->pass->project, op->pass->app, manual, clock_wall_s(), &open);
    if (open)
        return false;
    operation_set(op->state, OPERATION_RUNNING,
                  arena_printf(&op->pass->arena, "Sync operation blocked by sync window%s%s", err ? ": " : "",
                               err ? err->message : ""));
    pass_again_in(op->pass, window_recheck_ms(clock_wall_ms()));
    return true;
}

static Error *compare_pinned(Operation *op)
{
    json_t *result = doc_get(op->state, "syncResult");
    Arena *arena = &op->pass->arena;
    bool many = json_array_size(doc_get(result, "sources")) > 0;
    CompareRequest request = {
        .mode = COMPARE_OPERATION,
        .sources = arena_json_take(arena, app_one_or_many(result, "source", "sources")),
        .revisions =
            many ? doc_get(result, "revisions") : arena_json_take(arena, json_pack("[s]", doc_str(result, "revision"))),
        .local_manifests = doc_get(op->state, "operation.sync.manifests"),
    };
    TRY(compare_app(op->pass, &request, &op->comparison));
    const json_t *resolved = op->comparison->revisions;
    /* A revision that did not render was not attempted, so automated sync may still try it. */
    if (json_array_size(op->comparison->source_types) > 0)
        doc_set_copy(result, many ? "revisions" : "revision", many ? resolved : json_array_get(resolved, 0));
    return NULL;
}

/* The conditions that forbid a sync, as one message; NULL if there is none. */
static const char *comparison_errors(Operation *op)
{
    AUTO(strlist_drop) StrList errors = {0};
    DOC_EACH(condition, op->comparison->conditions)
        if (doc_is(condition, "type", "ComparisonError") || doc_is(condition, "type", "InvalidSpecError"))
            strlist_addf(&errors, "%s: %s", doc_str(condition, "type"), doc_str(condition, "message"));
    if (errors.len == 0)
        return comparison_failure(op->comparison);
    AUTO_FREE char *joined = strlist_join(&errors, ";");
    return arena_text(&op->pass->arena, joined);
}

static Error *find_namespace(Operation *op, json_t **out)
{
    Pass *pass = op->pass;
    LiveKey key = {"", "Namespace", "", arena_text(&pass->arena, doc_str(pass->app, "spec.destination.namespace"))};
    if (!*key.name || !sync_options_have(doc_get(op->state, "operation.sync.syncOptions"), "CreateNamespace=true"))
        return NULL;
    /* Unless it is to be changed, all that matters is whether it exists, and the index knows that. */
    json_t *found =
        doc_get(pass->app, "spec.syncPolicy.managedNamespaceMetadata") ? NULL : live_lookup(pass->live, key);
    if (!found)
        TRY(error_wrap(live_get(pass->live, key, "v1", 0, &found), "namespace auto creation failed"));
    *out = arena_json_take(&pass->arena, found);
    return NULL;
}

static Error *make_plan(Operation *op)
{
    const Comparison *comparison = op->comparison;
    SyncPair *pairs = ARENA_NEW(&op->pass->arena, SyncPair, comparison->count);
    SyncInput input = {.state = op->state, .app = op->pass->app, .pairs = pairs, .hooks = comparison->hooks};
    for (size_t i = 0; i < comparison->count; i++) {
        const Resource *resource = &comparison->resources[i];
        bool ours =
            (resource->self_referenced || hook_is(resource->live)) && !writer_is_foreign(&op->writer, resource->live);
        if (resource->target || ours)
            pairs[input.pair_count++] = (SyncPair){resource->target, resource->live, resource->diff.modified};
    }
    TRY(find_namespace(op, &input.live_namespace));
    op->plan = sync_plan(&op->pass->arena, &input);
    doc_set_copy(op->state, "syncResult.managedNamespaceMetadata",
                 doc_get(op->pass->app, "spec.syncPolicy.managedNamespaceMetadata"));
    return NULL;
}

/* The auto-sync decision has checked this for its revision, but a retry may have moved on to a later one. */
static bool would_wipe_out(const Operation *op)
{
    for (size_t i = 0; i < op->comparison->count; i++)
        if (op->comparison->resources[i].target)
            return false;
    return doc_bool(op->state, "operation.initiatedBy.automated") && doc_bool(op->plan->request, "prune") &&
           doc_bool(op->state, "operation.retry.refresh") && sync_any(op->plan, op->plan->tasks, task_is_prune) &&
           !doc_bool(op->pass->app, "spec.syncPolicy.automated.allowEmpty");
}

static Error *take_step(Operation *op)
{
    Pass *pass = op->pass;
    bool terminating = operation_phase(op->state) == OPERATION_TERMINATING;
    if (!pass->project)
        return end_attempt(op, OPERATION_ERROR, "Failed to load application project: %s", pass->invalid);
    if (!doc_get(op->state, "operation.sync"))
        return end_attempt(op, OPERATION_ERROR, "Invalid operation request: no operation specified");
    operation_begin_attempt(op->state, pass->app);
    if (!terminating && is_blocked_by_window(op))
        return NULL;
    if (pass->invalid)
        return end_attempt(op, OPERATION_ERROR, "InvalidSpecError: %s", pass->invalid);
    TRY(pass_await_cluster(pass));
    TRY(compare_pinned(op));
    TRY(writer_open(pass, &op->writer));
    const char *shared = condition_find(op->comparison->conditions, "SharedResourceWarning");
    if (shared && !terminating &&
        sync_options_have(doc_get(op->state, "operation.sync.syncOptions"), "FailOnSharedResource=true"))
        return end_attempt(op, OPERATION_FAILED, "Shared resource found: %s", shared);
    const char *errors = comparison_errors(op);
    /* Giving up half-way would run the hooks again, for no fault of the Application's. */
    if (errors && comparison_met_outage(op->comparison) && doc_get(op->state, "syncResult.resources"))
        return error_new(ERR_UNAVAILABLE, "%s", errors);
    if (errors)
        return end_attempt(op, OPERATION_ERROR, "%s", errors);
    TRY(make_plan(op));
    if (terminating)
        return operation_terminate(op);
    if (would_wipe_out(op))
        return end_attempt(op, OPERATION_FAILED, "auto-sync will wipe out all resources");
    return operation_advance(op, is_untouched(op->state));
}

static Error *tidy_result(Operation *op, const json_t *result)
{
    Pass *pass = op->pass;
    bool is_hook = *doc_str(result, "hookType");
    if (!op->writer.live || !(is_hook || sync_result_is_intent(result)))
        return NULL;
    const char *group = doc_str(result, "group"), *version = doc_str(result, "version"),
               *kind = doc_str(result, "kind");
    const KubeResource *resource = kube_resource_known(live_client(pass->live), group, version, kind);
    if (!resource)
        return NULL;
    LiveKey key = {group, kind, resource->namespaced ? doc_str(result, "namespace") : "", doc_str(result, "name")};
    json_t *live = NULL;
    TRY(live_get(pass->live, key, version, 0, &live));
    arena_json_take(&pass->arena, live);
    return is_hook ? writer_release_hook(&op->writer, &live) : writer_fence(&op->writer, &live);
}

/* However an attempt ends, it leaves no hook held by our finalizer, and no delete of an earlier shard able to land. */
static Error *tidy_up(Operation *op)
{
    json_t *results = doc_get(op->state, "syncResult.resources");
    for (size_t i = json_array_size(results); i-- > 0;) {
        AUTO(error_drop) Error *err = tidy_result(op, json_array_get(results, i));
        if (error_is(err, ERR_CANCELLED))
            return MOVE(err);
        if (err)
            log_app(LOG_WARN, op->pass->key, "cleaning up after the operation: %s", err->message);
        if (sync_result_is_intent(json_array_get(results, i)))
            json_array_remove(results, i);
    }
    return NULL;
}

static Error *conclude(Operation *op, OperationEnd end)
{
    Pass *pass = op->pass;
    TRY(tidy_up(op));
    operation_conclude(op->state, end, clock_wall_s());
    OperationPhase phase = operation_phase(op->state);
    if (phase == OPERATION_RUNNING) {
        log_app(LOG_INFO, pass->key, "%s", doc_str(op->state, "message"));
        pass_again_in(pass, SECOND_MS);
        return NULL;
    }
    json_auto_t *history = operation_history(pass->app, op->state);
    if (history)
        doc_set_take(pass->app, "status.history", json_array_size(history) ? json_incref(history) : NULL);
    doc_remove(pass->app, "operation");
    *pass->not_before_ms = 0;
    AUTO_FREE char *summary = operation_summary(op->state);
    pass_event(pass, "OperationCompleted", phase != OPERATION_SUCCEEDED, "%s", summary);
    return NULL;
}

static json_t *current_state(Pass *pass)
{
    json_t *state = doc_get(pass->app, "status.operationState");
    OperationPhase phase = operation_phase(state);
    if (phase == OPERATION_RUNNING || phase == OPERATION_TERMINATING)
        return state;
    state = operation_state_new(doc_get(pass->app, "operation"), clock_wall_s());
    operation_set(state, OPERATION_RUNNING, PREPARING);
    doc_set_take(pass->app, "status.operationState", state);
    *pass->not_before_ms = 0;
    return state;
}

/* How long the next step has yet to wait, for a retry or after a wave. */
static int64_t resume(Operation *op)
{
    bool between_attempts = doc_get(op->state, "finishedAt") != NULL;
    int64_t wait_ms = operation_resume(op->state, op->pass->options->sync_timeout_ms, clock_wall_ms());
    if (operation_phase(op->state) == OPERATION_TERMINATING)
        return 0;
    if (between_attempts && wait_ms == 0)
        operation_set(op->state, OPERATION_RUNNING, PREPARING);
    return MAX(wait_ms, *op->pass->not_before_ms - clock_ms());
}

/* Consumes err. What was done so far stays staged, unless the Application itself could not be written. */
static Error *handle_error(Operation *op, Error *err)
{
    if (op->store_failed)
        return err;
    if (error_is(err, ERR_CANCELLED)) {
        /* A render may keep the pass waiting for long, and people should see that the operation has begun. */
        if (!op->comparison && !doc_get(op->pass->stored, "status.operationState"))
            error_discard(pass_commit(op->pass));
        return err;
    }
    bool terminating = operation_phase(op->state) == OPERATION_TERMINATING, conflict = error_is(err, ERR_CONFLICT);
    bool transient = write_was_interrupted(err) || error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_TIMEOUT);
    if (!transient || (terminating && !conflict)) {
        operation_set(op->state, OPERATION_ERROR, err->message);
    } else {
        AUTO_FREE char *message =
            text_printf("%s: %s", is_untouched(op->state) ? PREPARING : INTERRUPTED, err->message);
        operation_set(op->state, operation_phase(op->state), message);
        pass_again_in(op->pass, conflict ? AFTER_CONFLICT_MS : AFTER_OUTAGE_MS);
    }
    error_drop(&err);
    return NULL;
}

Error *operation_step(Pass *pass)
{
    Operation op = {.pass = pass, .state = current_state(pass)};
    int64_t timeout_ms = pass->options->sync_timeout_ms, wait_ms = resume(&op);
    int64_t left_ms = operation_time_left_ms(op.state, timeout_ms, clock_wall_ms());
    OperationEnd end = END_NATURAL;
    if (operation_phase(op.state) == OPERATION_TERMINATING)
        end = timeout_ms > 0 && left_ms <= 1 ? END_TIMED_OUT : END_TERMINATED;
    if (wait_ms > 0) {
        pass_again_in(pass, timeout_ms > 0 ? MIN(wait_ms, left_ms) : wait_ms);
        return NULL;
    }
    pass->operated = true;
    Error *err = take_step(&op);
    if (err)
        TRY(handle_error(&op, err));
    if (operation_phase_is_final(operation_phase(op.state)))
        return conclude(&op, end);
    if (timeout_ms > 0 && end == END_NATURAL)
        pass_again_in(pass, left_ms);
    return NULL;
}
