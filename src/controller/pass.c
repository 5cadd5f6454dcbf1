/* Storing a pass's changes to its Application. */
#include "controller/pass.h"

#include "controller/app_metrics.h"
#include "controller/apps.h"
#include "controller/events.h"
#include "controller/queue.h"
#include "controller/reconcile.h"
#include "kube/skim.h"
#include "model/app.h"
#include "sync/shrink.h"

enum { REBASE_ATTEMPTS = 10 };

Error *pass_may_write(void *user)
{
    const Pass *pass = user;
    const Controller *controller = pass->controller;
    if (controller->rival)
        return error_new(ERR_UNAVAILABLE, "%s", controller->rival);
    if (!controller->shard || pass->entry->slot != pass->slot || pass->entry->skipped)
        return error_new(ERR_UNAVAILABLE, "this shard no longer acts on %s", pass->key);
    return shard_may_write(controller->shard, pass->slot);
}

void pass_again_in(Pass *pass, int64_t delay_ms)
{
    queue_wake_in(pass->entry, WANT_COMPARE, delay_ms);
}

/* Sends a request about the Application, and takes in the version that comes back. */
static Error *exchange(Pass *pass, KubeRequest request, json_t **out)
{
    AppWork *work = pass->entry->work;
    AUTO(buf_drop) Buf path = {0};
    apps_path(pass->entry, &path);
    /* Looking for unknown fields, only to warn of them, would cost the server a second decoding. */
    kube_query(&path, "fieldValidation", request.json ? "Ignore" : NULL);
    request.path = buf_text(&path);
    AUTO(kube_reply_drop) KubeReply reply = {0};
    work->committing = true;
    Error *err = kube_send(pass->controller->client, &request, &reply);
    work->committing = false;

    AUTO(buf_drop) Buf text = {0};
    json_auto_t *app = NULL;
    if (!err) {
        skim_strip_managed_fields(buf_view(&reply.body), &text);
        err = doc_parse(buf_view(&text), &app);
    }
    if (!err && !apps_is_same(pass->entry, app))
        err = error_new(ERR_NOT_FOUND, "%s was replaced", pass->key);
    if (!err) {
        work->written_version = resource_version_number(doc_str(app, "metadata.resourceVersion"));
        apps_absorb(pass->entry, buf_view(&text), app);
        *out = MOVE(app);
    }
    if (!task_is_cancelled())
        apps_absorb_deferred(pass->entry);
    return err;
}

Error *pass_load(Pass *pass)
{
    const char *text = pass->entry->work->text;
    return text ? doc_parse(str_of(text), &pass->app) : exchange(pass, (KubeRequest){0}, &pass->app);
}

void pass_begin_edits(Pass *pass)
{
    pass->stored = json_deep_copy(pass->app);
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

static Error *send_patch(Pass *pass, json_t *from, json_t *patch, json_t **out)
{
    json_auto_t *base = json_incref(from);
    for (int attempt = 0;; attempt++) {
        doc_set_str(patch, "metadata.resourceVersion", doc_str(base, "metadata.resourceVersion"));
        KubeRequest request = {"PATCH", .content_type = KUBE_MERGE_PATCH, .json = patch, .guard = pass_may_write,
                               .guard_user = pass};
        AUTO(error_drop) Error *err = exchange(pass, request, out);
        if (!error_is(err, ERR_CONFLICT) || attempt == REBASE_ATTEMPTS)
            return MOVE(err);

        json_auto_t *latest = NULL;
        TRY(exchange(pass, (KubeRequest){0}, &latest));
        /* That version's watch event will now be taken for an echo. */
        apps_wake_for(pass->entry, latest);
        if (!can_rebase(patch, base, latest))
            return MOVE(err);
        /* A refresh that was asked for meanwhile has not been done. */
        if (!text_is(doc_annotation(base, REFRESH_ANNOTATION), doc_annotation(latest, REFRESH_ANNOTATION)))
            doc_remove(patch, "metadata.annotations");
        json_decref(base);
        base = MOVE(latest);
    }
}

Error *pass_commit_patch(Pass *pass, json_t *patch)
{
    json_auto_t *result = NULL;
    Error *err = send_patch(pass, pass->app, patch, &result);
    pass->commit_failed = err != NULL;
    return err;
}

/* *out stays NULL if nothing is staged. */
static Error *send_staged(Pass *pass, json_t **out)
{
    for (;;) {
        json_auto_t *patch = pass->gone ? NULL : doc_merge_diff(pass->stored, pass->app);
        if (json_object_size(patch) == 0)
            return NULL;
        AUTO(error_drop) Error *err = send_patch(pass, pass->stored, patch, out);
        if (!error_is(err, ERR_TOO_LARGE) || !operation_shrink(doc_get(pass->app, "status.operationState")))
            return MOVE(err);
    }
}

Error *pass_commit(Pass *pass)
{
    json_auto_t *result = NULL;
    Error *err = send_staged(pass, &result);
    pass->commit_failed = err != NULL;
    if (err)
        return err;
    if (result) {
        /* The pass goes on with what it read, so only a commit with nobody else's change in it may lend it its version:
         * otherwise the next one conflicts, and is checked again. */
        if (json_equal(doc_get(pass->app, "spec"), doc_get(result, "spec")) &&
            agree_on(pass->app, result, "metadata.deletionTimestamp") &&
            doc_equal_ignoring_empty(doc_get(pass->app, "metadata.finalizers"),
                                     doc_get(result, "metadata.finalizers")) &&
            text_is(doc_annotation(pass->app, REFRESH_ANNOTATION), doc_annotation(result, REFRESH_ANNOTATION)))
            doc_set_copy(pass->app, "metadata.resourceVersion", doc_get(result, "metadata.resourceVersion"));
        app_metrics_committed(pass);
        pass->ended_operation = NULL;
        json_decref(pass->stored);
        pass->stored = json_deep_copy(pass->app);
        pass->gone = app_is_deleted(result) && doc_is_empty(doc_get(pass->app, "metadata.finalizers"));
    }
    events_send(pass);
    return NULL;
}
