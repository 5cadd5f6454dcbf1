#include "controller/status.h"

#include "base/clock.h"
#include "report/metrics.h"
#include "sync/shrink.h"

enum { REBASE_ATTEMPTS = 10 };

Error *status_load(Pass *pass)
{
    TRY(apps_load(pass->services->apps, pass->owned->app, &pass->app));
    pass->stored = json_deep_copy(pass->app);
    return NULL;
}

void status_answer_refresh(Pass *pass, json_t *app)
{
    json_t *annotations = doc_get(app, "metadata.annotations");
    if (json_object_del(annotations, REFRESH_ANNOTATION) != 0)
        return;
    json_object_del(annotations, "argocd.argoproj.io/hydrate");
    hard_refresh_request_answered(&pass->owned->hard_refresh);
}

void status_stage_compared(Pass *pass, uint64_t content)
{
    pass->compared = content;
    if (pass->owned->renders.compared != content)
        pass->owned->renders.compared = 0;
}

bool status_unstage_lone_summary(Pass *pass)
{
    json_auto_t *patch = doc_merge_diff(pass->stored, pass->app);
    if (json_object_size(patch) != 1 || json_object_size(doc_get(patch, "status")) != 1 ||
        !doc_get(patch, "status.summary"))
        return false;
    doc_set_copy(pass->app, "status.summary", doc_get(pass->stored, "status.summary"));
    return true;
}

static bool agree_on(const json_t *a, const json_t *b, const char *path)
{
    /* The server drops some empty members of what we send it. */
    return !doc_get(a, path) == !doc_get(b, path) && doc_equal_ignoring_empty(doc_get(a, path), doc_get(b, path));
}

/* Whether a patch that was made against `base` means the same on top of `latest`. */
static bool can_rebase(const json_t *patch, const json_t *base, const json_t *latest)
{
    bool reads_spec = doc_get(patch, "spec") || (doc_get(patch, "operation") && !doc_get(base, "operation"));
    return agree_on(base, latest, "status") && agree_on(base, latest, "operation") &&
           (!json_object_get(doc_get(patch, "metadata"), "finalizers") ||
            agree_on(base, latest, "metadata.finalizers")) &&
           (!reads_spec || (json_equal(doc_get(base, "spec"), doc_get(latest, "spec")) &&
                            agree_on(base, latest, "metadata.deletionTimestamp")));
}

static Error *send_patch(Pass *pass, json_t *patch, json_t **out)
{
    Apps *apps = pass->services->apps;
    const App *app = pass->owned->app;
    json_auto_t *base = json_incref(pass->stored);
    for (int attempt = 0;; attempt++) {
        doc_set_str(patch, "metadata.resourceVersion", doc_str(base, "metadata.resourceVersion"));
        KubeRequest request = {"PATCH", .content_type = KUBE_MERGE_PATCH, .json = patch, .guard = pass_may_write,
                               .guard_user = pass};
        AUTO(error_drop) Error *err = apps_send(apps, app, request, out);
        if (!error_is(err, ERR_CONFLICT) || attempt == REBASE_ATTEMPTS)
            return MOVE(err);

        json_auto_t *latest = NULL;
        TRY(apps_send(apps, app, (KubeRequest){0}, &latest));
        /* That version's watch event will now be taken for an echo. */
        owned_wake_for_edit(pass->owned, latest);
        if (!can_rebase(patch, base, latest))
            return MOVE(err);
        /* A refresh that was asked for meanwhile has not been done. */
        if (!text_is(doc_annotation(base, REFRESH_ANNOTATION), doc_annotation(latest, REFRESH_ANNOTATION)))
            doc_remove(patch, "metadata.annotations");
        json_decref(base);
        base = MOVE(latest);
    }
}

/* *out stays NULL if nothing is staged. */
static Error *send_staged(Pass *pass, json_t **out)
{
    for (;;) {
        json_auto_t *patch = pass->gone ? NULL : doc_merge_diff(pass->stored, pass->app);
        if (json_object_size(patch) == 0)
            return NULL;
        AUTO(error_drop) Error *err = send_patch(pass, patch, out);
        if (!error_is(err, ERR_TOO_LARGE) || !operation_shrink(app_operation_state(pass->app)))
            return MOVE(err);
    }
}

/* The status that would not fit is dropped, so the cause has to be stored without it. */
static void report_oversize(Pass *pass)
{
    json_auto_t *app = json_deep_copy(pass->stored), *result = NULL;
    const char *message = arena_printf(
        &pass->arena,
        "the status of this Application, with its %zu objects, is too large to store: split it into several",
        json_array_size(app_resources(pass->app)));
    app_set_condition(app, "ComparisonError", message, clock_wall_s());
    doc_set_str(app, "status.sync.status", sync_status_name(SYNC_UNKNOWN));
    status_answer_refresh(pass, app);
    json_auto_t *patch = doc_merge_diff(pass->stored, app);
    if (json_object_size(patch) > 0)
        error_discard(send_patch(pass, patch, &result));
}

static Error *store_record(Pass *pass)
{
    if (!pass->record || json_equal(pass->record, pass->stored_record))
        return NULL;
    TRY(records_put(pass->services->records, pass->app, pass->record, pass_may_write, pass));
    json_decref(pass->stored_record);
    pass->stored_record = json_deep_copy(pass->record);
    return NULL;
}

static bool has_only_our_changes(const json_t *staged, const json_t *result)
{
    return json_equal(doc_get(staged, "spec"), doc_get(result, "spec")) &&
           agree_on(staged, result, "metadata.deletionTimestamp") &&
           doc_equal_ignoring_empty(doc_get(staged, "metadata.finalizers"), doc_get(result, "metadata.finalizers")) &&
           text_is(doc_annotation(staged, REFRESH_ANNOTATION), doc_annotation(result, REFRESH_ANNOTATION));
}

static Error *store_app(Pass *pass)
{
    json_auto_t *result = NULL;
    Error *err = send_staged(pass, &result);
    if (error_is(err, ERR_TOO_LARGE))
        report_oversize(pass);
    if (err || !result)
        return err;
    /* The pass goes on with what it read. After somebody else's change, its next store must conflict and look again. */
    if (has_only_our_changes(pass->app, result))
        doc_set_copy(pass->app, "metadata.resourceVersion", doc_get(result, "metadata.resourceVersion"));
    if (pass->ended_operation)
        metrics_note_operation(pass->app, pass->destination.server, MOVE(pass->ended_operation));
    json_decref(pass->stored);
    pass->stored = json_deep_copy(pass->app);
    pass->gone = app_is_deleted(result) && doc_is_empty(doc_get(pass->app, "metadata.finalizers"));
    return NULL;
}

Error *status_store(Pass *pass)
{
    Error *err = store_record(pass);
    err = err ? err : store_app(pass);
    pass->store_failed = err != NULL;
    if (err)
        return err;
    if (pass->compared != 0)
        pass->owned->renders.compared = pass->compared;
    EventSubject subject = {pass->app, pass->project, pass->settings, pass->key};
    events_send(pass->services->events, &subject, pass->events);
    json_array_clear(pass->events);
    return NULL;
}
