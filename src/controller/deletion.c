/* Deleting an Application. Each finalizer stands for one stage, and is removed when that stage is done. */
#include "controller/deletion.h"
#include "base/clock.h"
#include "base/log.h"
#include "io/task.h"
#include "model/app.h"
#include "sync/plan.h"

#define PRE_DELETE "pre-delete-finalizer.argocd.argoproj.io"
#define POST_DELETE "post-delete-finalizer.argocd.argoproj.io"
#define CASCADE "resources-finalizer.argocd.argoproj.io"

enum { RETRY_MS = 10000 };

typedef struct {
    const Writer *writer;
    const char *propagation;
    json_t **objects;
    Error *err;
} Sweep;

static bool is_doomed(const Pass *pass, const json_t *live)
{
    bool itself = doc_is(live, "metadata.uid", doc_str(pass->app, "metadata.uid"));
    return !itself && !object_is_crd(live) &&
           !sync_option_is(live, doc_get(pass->app, "spec.syncPolicy.syncOptions"), "Delete", "false") &&
           !text_list_has(doc_annotation(live, "helm.sh/resource-policy"), "keep");
}

static void sweep_one(void *user, size_t index)
{
    Sweep *sweep = user;
    json_t **live = &sweep->objects[index];
    Error *err = writer_release_hook(sweep->writer, live);
    if (!err && *live)
        err = writer_delete(sweep->writer, live, sweep->propagation);
    if (sweep->err)
        error_drop(&err);
    else
        sweep->err = err;
}

static Error *delete_last_wave(const Writer *writer, json_t **doomed, size_t count)
{
    Pass *pass = ((Pass *)writer->guard_user);
    int last = sync_wave(doomed[0]);
    for (size_t i = 1; i < count; i++)
        last = MAX(last, sync_wave(doomed[i]));
    size_t due = 0;
    for (size_t i = 0; i < count; i++)
        if (sync_wave(doomed[i]) == last)
            doomed[due++] = doomed[i];
    Sweep sweep = {writer, app_has_finalizer(pass->app, CASCADE "/background") ? "Background" : "Foreground", doomed};
    Error *err = task_each(due, WRITE_PARALLELISM, sweep_one, &sweep);
    if (err)
        error_drop(&sweep.err);
    if (err || sweep.err)
        return err ? err : sweep.err;
    for (size_t i = 0; i < due; i++)
        if (doomed[i])
            return NULL;
    pass_again_in(pass, 0);
    return NULL;
}

static Error *cascade(const Writer *writer, HookType type, bool *done)
{
    (void)type;
    Pass *pass = ((Pass *)writer->guard_user);
    Comparison *tracked = NULL;
    TRY(deletion_compare(pass, COMPARE_LIVE_ONLY, &tracked));
    int64_t deleted_s = 0;
    bool approved = time_parse(doc_str(pass->app, "metadata.deletionTimestamp"), &deleted_s) &&
                    deletion_is_approved(pass->app, deleted_s);
    json_t **doomed = ARENA_NEW(&pass->arena, json_t *, tracked->count);
    size_t count = 0;
    for (size_t i = 0; i < tracked->count; i++) {
        json_t *live = tracked->resources[i].live;
        if (!live || !is_doomed(pass, live))
            continue;
        if (!approved && sync_needs_deletion_confirmation(live, pass->app)) {
            log_app(LOG_INFO, pass->key, "deleting %s needs confirmation", writer_label(writer, live));
            return NULL;
        }
        if (doc_get(live, "metadata.deletionTimestamp"))
            return writer_release_hook(writer, &live);
        doomed[count++] = live;
    }
    *done = count == 0;
    return *done ? NULL : delete_last_wave(writer, doomed, count);
}

static const struct {
    const char *finalizer;
    DeletionStage *run;
    HookType hooks;
} stages[] = {
    {PRE_DELETE, deletion_run_hooks, HOOK_PRE_DELETE},
    {CASCADE, cascade},
    {CASCADE "/foreground", cascade},
    {CASCADE "/background", cascade},
    {POST_DELETE, deletion_run_hooks, HOOK_POST_DELETE},
    {PRE_DELETE "/cleanup", deletion_clear_hooks, HOOK_PRE_DELETE},
    {POST_DELETE "/cleanup", deletion_clear_hooks, HOOK_POST_DELETE},
};

Error *deletion_compare(Pass *pass, CompareMode mode, Comparison **out)
{
    Error *err = live_complete(pass->live);
    DOC_EACH(resource, doc_get(pass->app, "status.resources"))
        if (!err)
            err = live_kind_complete(pass->live, doc_str(resource, "group"), doc_str(resource, "kind"));
    TRY(error_wrap(err, "the cluster is not fully known"));
    TRY(compare_app(pass, &(CompareRequest){.mode = mode}, out));
    const char *failure = comparison_failure(*out);
    return failure ? error_new(ERR_FAILED, "%s", failure) : NULL;
}

static Error *run_stage(Pass *pass, size_t stage, bool *done)
{
    if (!pass->project || (!pass->view && !pass->cluster_unknown))
        return error_new(ERR_INVALID, "%s", pass->invalid);
    *done = pass->cluster_unknown;
    if (*done)
        return NULL;
    Writer writer;
    TRY(pass_await_cluster(pass));
    TRY(writer_open(pass, &writer));
    return stages[stage].run(&writer, stages[stage].hooks, done);
}

static void report(Pass *pass, const Error *err)
{
    if (!text_is(condition_find(doc_get(pass->app, "status.conditions"), "DeletionError"), err->message)) {
        log_app(LOG_WARN, pass->key, "deleting: %s", err->message);
        pass_event(pass, "StatusRefreshed", true, "Unable to delete application resources: %s", err->message);
    }
    app_set_condition(pass->app, "DeletionError", err->message, clock_wall_s());
    *pass->not_before_ms = clock_ms() + RETRY_MS;
    pass_again_in(pass, RETRY_MS);
}

Error *deletion_step(Pass *pass)
{
    for (size_t i = 0; i < COUNT(stages) && !pass->gone; i++) {
        if (!app_has_finalizer(pass->app, stages[i].finalizer))
            continue;
        bool done = false;
        AUTO(error_drop) Error *err = run_stage(pass, i, &done);
        if (error_is(err, ERR_CANCELLED) || error_is(err, ERR_CONFLICT))
            return MOVE(err);
        if (err)
            report(pass, err);
        /* A hook's failure stays on show while it runs again. */
        else if (done || !stages[i].hooks)
            app_set_condition(pass->app, "DeletionError", NULL, clock_wall_s());
        if (err || !done)
            return NULL;
        app_set_finalizer(pass->app, stages[i].finalizer, false);
        *pass->not_before_ms = 0;
        /* The next stage may delete the hooks that show this one to be done. */
        TRY(pass_commit(pass));
    }
    return NULL;
}

void deletion_stage_finalizers(Pass *pass, const json_t *hooks)
{
    unsigned types = 0;
    DOC_EACH(hook, hooks)
        types |= hook_types(hook);
    for (size_t i = 0; i < COUNT(stages) && !app_is_deleted(pass->app); i++)
        if (stages[i].hooks)
            app_set_finalizer(pass->app, stages[i].finalizer, types & stages[i].hooks);
}
