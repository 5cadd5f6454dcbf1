#include "controller/operation.h"

#include "base/clock.h"
#include "base/log.h"
#include "controller/comparison.h"
#include "controller/hold_check.h"
#include "controller/operation_advance.h"
#include "controller/operation_owner.h"
#include "controller/synced_manifests.h"
#include "model/window.h"
#include "sync/failure.h"
#include "sync/result.h"

#define PREPARING "preparing to sync"
#define INTERRUPTED "interrupted, and trying again"

enum { AFTER_CONFLICT_MS = 200, AFTER_OUTAGE_MS = 3000 };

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
    bool open = false, manual = !operation_request(op->state).automated;
    AUTO(error_drop)
    Error *err = window_allows_operation(op->pass->project, op->pass->app, manual, operation_started_s(op->state),
                                         clock_wall_s(), &open);
    if (open)
        return false;
    operation_set(op->state, OPERATION_RUNNING,
                  arena_printf(&op->pass->arena, "Sync operation blocked by sync window%s%s", err ? ": " : "",
                               err ? err->message : ""));
    pass_expect(op->pass, (Wait){WAIT_WINDOW});
    pass_again_in(op->pass, window_recheck_ms(clock_wall_ms()));
    return true;
}

static PassResult compare_pinned(Operation *op)
{
    json_t *result = doc_get(op->state, "syncResult");
    Arena *arena = &op->pass->arena;
    bool many = json_array_size(doc_get(result, "sources")) > 0;
    SyncRequest sync = operation_request(op->state);
    ManifestsRequest request = {
        .for_operation = true,
        .sources = arena_json_take(arena, sources_of(result)),
        .revisions =
            many ? doc_get(result, "revisions") : arena_json_take(arena, json_pack("[s]", doc_str(result, "revision"))),
        .local_manifests = sync.local_manifests,
    };
    PASS_TRY(comparison_make(op->pass, &request, &op->comparison));
    const json_t *resolved = op->comparison->revisions;
    /* A revision that did not render was not attempted, so automated sync may still try it. */
    if (json_array_size(op->comparison->source_types) > 0)
        doc_set_copy(result, many ? "revisions" : "revision", many ? resolved : json_array_get(resolved, 0));
    return pass_result(NULL);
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
    LiveKey key = {"", "Namespace", "", arena_text(&pass->arena, app_destination_namespace(pass->app))};
    if (!*key.name || !operation_request(op->state).options.create_namespace)
        return NULL;
    /* Unless it is to be changed, all that matters is whether it exists, and the index knows that. */
    json_t *found = app_sync_policy(pass->app).namespace_metadata ? NULL : live_lookup(pass->live, key);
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
            pairs[input.pair_count++] =
                (SyncPair){resource->target, resource->live, resource->modified, review_verdict(&op->review, i)};
    }
    TRY(find_namespace(op, &input.live_namespace));
    op->plan = sync_plan(&op->pass->arena, &input);
    doc_set_copy(op->state, "syncResult.managedNamespaceMetadata", app_sync_policy(op->pass->app).namespace_metadata);
    return NULL;
}

static Error *advance(Operation *op)
{
    bool terminating = operation_phase(op->state) == OPERATION_TERMINATING;
    TRY(pass_writer(op->pass, &op->writer));
    const char *shared = condition_find(op->comparison->conditions, "SharedResourceWarning");
    if (shared && !terminating && operation_request(op->state).options.fail_on_shared_resource)
        return end_attempt(op, OPERATION_FAILED, "Shared resource found: %s", shared);
    const char *errors = comparison_errors(op);
    /* Giving up half-way would run the hooks again, for no fault of the Application's. */
    if (errors && comparison_met_outage(op->comparison) && doc_get(op->state, "syncResult.resources"))
        return error_new(ERR_UNAVAILABLE, "%s", errors);
    if (errors)
        return end_attempt(op, OPERATION_ERROR, "%s", errors);
    if (!terminating)
        TRY(review_for_operation(op->pass, op->comparison, op->state, &op->review));
    TRY(make_plan(op));
    return terminating ? operation_terminate(op) : operation_advance(op);
}

static PassResult take_step(Operation *op)
{
    Pass *pass = op->pass;
    if (!pass->project)
        return pass_result(end_attempt(op, OPERATION_ERROR, "Failed to load application project: %s", pass->invalid));
    if (!operation_request(op->state).is_sync)
        return pass_result(end_attempt(op, OPERATION_ERROR, "Invalid operation request: no operation specified"));
    operation_begin_attempt(op->state, pass->app);
    if (operation_phase(op->state) != OPERATION_TERMINATING && is_blocked_by_window(op))
        return pass_result(NULL);
    if (pass->invalid)
        return pass_result(end_attempt(op, OPERATION_ERROR, "InvalidSpecError: %s", pass->invalid));
    PASS_TRY(pass_await_cluster(pass));
    PASS_TRY(compare_pinned(op));
    return pass_result(advance(op));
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
    synced_manifests_note_failure(pass);
    pass->owned->pacing = (Pacing){0};
    pass->ended_operation = arena_json_take(&pass->arena, json_incref(op->state));
    /* A person may have synced a commit that we have not seen, and we must not heal it away. */
    if (!operation_request(op->state).automated)
        freshness_reset(&pass->owned->freshness, clock_ms());
    AUTO_FREE char *summary = operation_summary(op->state);
    pass_event(pass, "OperationCompleted", phase != OPERATION_SUCCEEDED, "%s", summary);
    return NULL;
}

static json_t *current_state(Pass *pass)
{
    json_t *state = app_operation_state(pass->app);
    /* The stored message is how every release tells the next owner that nothing has been written yet. */
    pass->owned->pacing.untouched |= text_starts(doc_str(state, "message"), PREPARING);
    if (operation_is_under_way(state))
        return state;
    rendered_drop(&pass->owned->renders.pinned);
    state = operation_state_new(app_operation(pass->app), clock_wall_s());
    operation_owner_strip(doc_get(state, "operation"));
    /* Flotilla's commands have done this themselves, but Argo CD's UI and CLI have not. */
    failure_pass_on(doc_get(pass->record, "failed"), doc_get(state, "operation"));
    operation_set(state, OPERATION_RUNNING, PREPARING);
    doc_set_take(pass->app, "status.operationState", state);
    pass->owned->pacing = (Pacing){.untouched = true};
    return state;
}

/* How long the next step has yet to wait, for a retry or after a wave. */
static int64_t resume(Operation *op)
{
    Pacing *pacing = &op->pass->owned->pacing;
    bool between_attempts = operation_awaits_retry(op->state);
    int64_t wait_ms = operation_resume(op->state, op->pass->options->sync_timeout_ms, clock_wall_ms());
    if (operation_phase(op->state) == OPERATION_TERMINATING)
        return 0;
    if (between_attempts && wait_ms == 0) {
        operation_set(op->state, OPERATION_RUNNING, PREPARING);
        *pacing = (Pacing){.untouched = true};
        if (operation_request(op->state).retries_at_latest)
            freshness_demand(&op->pass->owned->freshness, clock_ms());
    }
    return MAX(wait_ms, pacing->not_before_ms - clock_ms());
}

/* Consumes err. What was done so far stays staged, unless the Application itself could not be written. */
static Error *absorb_error(Operation *op, Error *err)
{
    Pass *pass = op->pass;
    if (!err || pass->store_failed || err->kind == ERR_CANCELLED)
        return err;
    bool terminating = operation_phase(op->state) == OPERATION_TERMINATING, conflict = err->kind == ERR_CONFLICT;
    bool transient = write_was_interrupted(err) || err->kind == ERR_UNAVAILABLE || err->kind == ERR_TIMEOUT;
    if (!transient || (terminating && !conflict)) {
        operation_set(op->state, OPERATION_ERROR, err->message);
    } else {
        AUTO_FREE char *message =
            text_printf("%s: %s", pass->owned->pacing.untouched ? PREPARING : INTERRUPTED, err->message);
        operation_set(op->state, operation_phase(op->state), message);
        pass_expect(pass, (Wait){WAIT_RETRY, err->message});
        pass_again_in(pass, conflict ? AFTER_CONFLICT_MS : AFTER_OUTAGE_MS);
    }
    error_drop(&err);
    return NULL;
}

PassResult operation_step(Pass *pass)
{
    PASS_TRY(hold_check_operation(pass));
    Operation op = {.pass = pass, .state = current_state(pass)};
    int64_t timeout_ms = pass->options->sync_timeout_ms, wait_ms = resume(&op);
    int64_t left_ms = operation_time_left_ms(op.state, timeout_ms, clock_wall_ms());
    OperationEnd end = END_NATURAL;
    if (operation_phase(op.state) == OPERATION_TERMINATING)
        end = timeout_ms > 0 && left_ms <= 1 ? END_TIMED_OUT : END_TERMINATED;
    if (wait_ms > 0) {
        pass_again_in(pass, timeout_ms > 0 ? MIN(wait_ms, left_ms) : wait_ms);
        return pass_result(NULL);
    }
    PassResult result = take_step(&op);
    if (result.outcome == PASS_WAIT)
        return result;
    PASS_TRY(pass_result(absorb_error(&op, result.error)));
    if (operation_phase_is_final(operation_phase(op.state)))
        return pass_result(conclude(&op, end));
    if (timeout_ms > 0 && end == END_NATURAL)
        pass_again_in(pass, left_ms);
    return pass_result(NULL);
}
