#include "cli/requests.h"

#include "base/clock.h"
#include "base/hash.h"
#include "model/window.h"
#include "sync/failure.h"

#define REQUEST_INFO "Flotilla request"

static Error *unless_reconciled(const json_t *app)
{
    if (annotations_skip_reconcile(doc_get(app, "metadata.annotations")))
        return error_new(ERR_FAILED, "no controller looks at it: remove its annotation " SKIP_RECONCILE_ANNOTATION);
    return NULL;
}

static Error *annotate_refresh(Target *target, json_t *app, const void *user)
{
    (void)target;
    RefreshRequest kind = *(const RefreshRequest *)user;
    if (app_refresh_request(app) < kind)
        json_object_set_new(doc_ensure(app, "metadata.annotations"), REFRESH_ANNOTATION,
                            json_string(kind == REFRESH_HARD ? "hard" : "normal"));
    return NULL;
}

static Error *await_answer(Target *target)
{
    while (target->action->options->wait && app_refresh_request(target->app) != REFRESH_NONE)
        TRY(target_next(target, "a refresh"));
    return NULL;
}

Error *request_refresh(Target *target, RefreshRequest kind)
{
    TRY(unless_reconciled(target->app));
    /* The answer to an earlier request may be from before the commit that our caller has just pushed. */
    TRY(await_answer(target));
    TRY(target_edit(target, annotate_refresh, &kind));
    return await_answer(target);
}

char *refresh_report(Target *target)
{
    const json_t *sync = doc_get(target->app, "status.sync");
    const char *status = sync_status_name(sync_status_of(sync)), *health = doc_str(target->app, "status.health.status");
    health = *health ? health : "Unknown";
    doc_set_str(target->result, "sync", status);
    doc_set_str(target->result, "health", health);
    doc_set_take(target->result, "revisions", revisions_of(sync));
    AUTO_FREE char *revisions = terminal_revisions(sync);
    return text_printf("%s%s%s, %s", status, *revisions ? " at " : "", revisions, health);
}

char *operation_label(const json_t *operation)
{
    const char *user = doc_str(operation, "initiatedBy.username");
    return sync_request_of(operation).automated ? text_dup("an automated sync")
                                                : text_printf("a sync%s%s", *user ? " by " : "", user);
}

/* The controller enforces the windows. Asking first keeps the operation from lying in wait for the next one. */
static Error *unless_window_is_open(const Target *target)
{
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, APP_API_VERSION, "appprojects", target_home(target), app_project(target->app));
    json_auto_t *project = NULL;
    bool open = true;
    if (!error_discard(kube_get(target->action->client, buf_text(&path), &project)))
        TRY(error_wrap(window_allows_sync(project, target->app, true, clock_wall_s(), &open),
                       "a sync window of Project %s is invalid", app_project(target->app)));
    return open ? NULL
                : error_new(ERR_DENIED, "a sync window of Project %s forbids a sync now", app_project(target->app));
}

static Error *unless_idle(const Target *target)
{
    if (app_is_deleted(target->app))
        return error_new(ERR_FAILED, "it is being deleted");
    if (!app_operation(target->app))
        return NULL;
    AUTO_FREE char *label = operation_label(app_operation(target->app));
    Error *err =
        error_new(ERR_FAILED, "%s is under way: let it end, or run `flotilla terminate %s`", label, target->name);
    err->code = OPERATION_IN_THE_WAY;
    return err;
}

Error *operation_refusal(Target *target)
{
    TRY(unless_reconciled(target->app));
    TRY(unless_idle(target));
    return unless_window_is_open(target);
}

typedef struct {
    OperationWriter *write;
    const void *user;
} NewOperation;

static Error *set_operation(Target *target, json_t *app, const void *user)
{
    const NewOperation *request = user;
    if (app_operation(app) || app_is_deleted(app))
        return unless_idle(target);
    AUTO_FREE char *mark = random_hex(8);
    json_auto_t *operation =
        json_pack("{s:{s:s},s:[{s:s,s:s}],s:{},s:{}}", "initiatedBy", "username", target->action->user, "info", "name",
                  REQUEST_INFO, "value", mark, "retry", "sync");
    const json_t *options = app_sync_policy(app).options;
    doc_set_copy(operation, "sync.syncOptions", doc_is_empty(options) ? NULL : options);
    doc_set_take(operation, "sync.dryRun", target->action->options->dry_run ? json_true() : NULL);
    TRY(request->write(target, operation, request->user));
    json_auto_t *failure = failure_standing(app_operation_state(app));
    failure_pass_on(failure, operation);
    doc_set_take(app, "operation", MOVE(operation));
    doc_remove(app, "status.operationState");
    return NULL;
}

Error *request_operation(Target *target, OperationWriter *write, const void *user)
{
    return target_edit(target, set_operation, &(NewOperation){write, user});
}

static const char *mark_of(const json_t *operation)
{
    DOC_EACH(item, doc_get(operation, "info"))
        if (doc_is(item, "name", REQUEST_INFO))
            return doc_str(item, "value");
    return "";
}

bool operation_is_same(const json_t *a, const json_t *b)
{
    return doc_is(a, "startedAt", doc_str(b, "startedAt")) &&
           text_is(mark_of(doc_get(a, "operation")), mark_of(doc_get(b, "operation"))) &&
           doc_equal_ignoring_empty(doc_get(a, "operation.initiatedBy"), doc_get(b, "operation.initiatedBy"));
}

static Error *lost_sight(void)
{
    return error_new(ERR_FAILED, "the operation was removed or replaced before its end was seen");
}

/* shown has the last outcome of each object, and the messages that were printed. */
static void print_results(Target *target, const json_t *state, json_t *shown)
{
    DOC_EACH(result, doc_get(state, "syncResult.resources")) {
        const char *ns = doc_str(result, "namespace"), *hook = doc_str(result, "hookType");
        const char *outcome = doc_str(result, *hook ? "hookPhase" : "status"), *message = doc_str(result, "message");
        AUTO_FREE char *object = text_printf("%s%s%s %s%s%s", hook, *hook ? " hook " : "", doc_str(result, "kind"), ns,
                                             *ns ? "/" : "", doc_str(result, "name"));
        AUTO_FREE char *key = text_printf("%s %s", doc_str(result, "group"), object);
        if (!*outcome || text_is(doc_key_str(shown, key), outcome))
            continue;
        json_object_set_new(shown, key, json_string(outcome));
        target_progress(target, "  %s: %s%s%s", object, outcome, *message ? ": " : "", message);
    }
}

static json_t *describe(const json_t *state)
{
    json_t *operation =
        json_pack("{s:s,s:s,s:b,s:o}", "phase", doc_str(state, "phase"), "message", doc_str(state, "message"), "dryRun",
                  operation_request(state).dry_run, "revisions", revisions_of(doc_get(state, "syncResult")));
    doc_set_copy(operation, "initiatedBy", doc_get(state, "operation.initiatedBy"));
    doc_set_copy(operation, "startedAt", doc_get(state, "startedAt"));
    doc_set_copy(operation, "finishedAt", doc_get(state, "finishedAt"));
    doc_set_copy(operation, "resources", doc_get(state, "syncResult.resources"));
    return operation;
}

Error *operation_follow(Target *target)
{
    json_auto_t *first = json_incref(app_operation_state(target->app)), *shown = json_object();
    for (int64_t retries = 0;;) {
        const json_t *state = app_operation_state(target->app);
        if (!operation_is_same(state, first))
            return lost_sight();
        bool is_new_attempt = doc_int(state, "retryCount") > retries && !operation_awaits_retry(state);
        if (is_new_attempt) {
            retries = doc_int(state, "retryCount");
            json_object_clear(shown);
        }
        print_results(target, state, shown);
        doc_set_take(target->result, "operation", describe(state));
        if (operation_phase_is_final(operation_phase(state)))
            return NULL;
        if (!app_operation(target->app))
            return lost_sight();
        const char *message = doc_str(state, "message");
        if (*message && !json_object_get(shown, message))
            target_progress(target, "%s", message);
        json_object_set_new(shown, message, json_true());
        TRY(target_next(target, "the operation to end"));
    }
}

Error *operation_failure(const json_t *state)
{
    return operation_phase(state) == OPERATION_SUCCEEDED
               ? NULL
               : error_new(ERR_FAILED, "the sync failed: %s", doc_str(state, "message"));
}

size_t operation_unpruned(const json_t *state)
{
    size_t count = 0;
    DOC_EACH(result, doc_get(state, "syncResult.resources"))
        count += doc_is(result, "status", "PruneSkipped");
    return count;
}

Error *operation_await(Target *target)
{
    AUTO_FREE char *mark = text_dup(mark_of(app_operation(target->app)));
    while (!app_operation_state(target->app) ||
           !text_is(mark_of(doc_get(app_operation_state(target->app), "operation")), mark)) {
        if (!text_is(mark_of(app_operation(target->app)), mark))
            return lost_sight();
        TRY(target_next(target, "a controller to start the operation"));
    }
    TRY(operation_follow(target));
    return operation_failure(app_operation_state(target->app));
}
