#include "controller/cascade.h"

#include "base/clock.h"
#include "base/log.h"
#include "controller/comparison.h"
#include "controller/delete_hooks.h"
#include "controller/dependency_wait.h"
#include "controller/review.h"
#include "io/task.h"
#include "sync/deletion_marks.h"

#define PRE_DELETE "pre-delete-finalizer.argocd.argoproj.io"
#define POST_DELETE "post-delete-finalizer.argocd.argoproj.io"
#define CASCADE "resources-finalizer.argocd.argoproj.io"

enum { RETRY_MS = 10000 };

/* One stage on its way. */
typedef struct {
    Pass *pass;
    Writer writer;
    HookType hooks;
    const char *held; /* the message about deletions that wait for a person */
    bool done;
} Stage;

static Error *require_complete(const Comparison *comparison)
{
    const char *failure = comparison_failure(comparison);
    return failure ? error_new(ERR_FAILED, "%s", failure) : NULL;
}

static Error *find_tracked(Pass *pass, Comparison **out)
{
    TRY(comparison_of_tracked(pass, out));
    return require_complete(*out);
}

static PassResult find_hooks(Pass *pass, const json_t **hooks)
{
    Comparison *rendered = NULL;
    PASS_TRY(comparison_make(pass, &(ManifestsRequest){.prunes_nothing = true}, &rendered));
    *hooks = rendered->hooks;
    return pass_result(require_complete(rendered));
}

typedef struct {
    const Writer *writer;
    const char *propagation;
    json_t **objects;
    Error *err;
} Sweep;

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

static Error *delete_last_wave(Stage *stage, json_t **doomed, size_t count)
{
    int last = sync_wave(doomed[0]);
    for (size_t i = 1; i < count; i++)
        last = MAX(last, sync_wave(doomed[i]));
    size_t due = 0;
    for (size_t i = 0; i < count; i++)
        if (sync_wave(doomed[i]) == last)
            doomed[due++] = doomed[i];
    Sweep sweep = {&stage->writer,
                   app_has_finalizer(stage->pass->app, CASCADE "/background") ? "Background" : "Foreground", doomed};
    Error *err = task_each(due, WRITE_PARALLELISM, sweep_one, &sweep);
    if (err)
        error_drop(&sweep.err);
    if (err || sweep.err)
        return err ? err : sweep.err;
    for (size_t i = 0; i < due; i++)
        if (doomed[i])
            return NULL;
    pass_again_in(stage->pass, 0);
    return NULL;
}

static void expect_confirmation(Stage *stage, const json_t *live)
{
    Pass *pass = stage->pass;
    const char *label = writer_label(&stage->writer, live);
    int64_t deleted_s = 0;
    time_parse(doc_str(pass->app, "metadata.deletionTimestamp"), &deleted_s);
    AUTO_FREE char *command = deletion_approval_commands(pass->app, deleted_s);
    log_app(LOG_INFO, pass->key, "deleting %s needs confirmation", label);
    pass_expect(pass,
                (Wait){WAIT_CONFIRMATION,
                       arena_printf(&pass->arena, "the deletion of %s is to be confirmed: run %s", label, command)});
}

static Error *delete_reviewed(Stage *stage, const Review *review)
{
    json_t **doomed = ARENA_NEW(&stage->pass->arena, json_t *, review->count);
    size_t count = 0;
    stage->held = review->held;
    pass_expect(stage->pass, review_wait(review));
    for (const DeletionCandidate *c = review->candidates; c < review->candidates + review->count; c++) {
        DeletionAction action = deletion_action(c->verdict);
        json_t *live = c->live;
        if (action == DELETION_KEEP)
            continue;
        if (action == DELETION_BLOCK)
            expect_confirmation(stage, live);
        /* Waves are deleted in order, so one object that must wait holds them all. */
        if (action != DELETION_GO)
            return NULL;
        if (doc_get(live, "metadata.deletionTimestamp"))
            return writer_release_hook(&stage->writer, &live);
        doomed[count++] = live;
    }
    stage->done = count == 0;
    return stage->done ? NULL : delete_last_wave(stage, doomed, count);
}

static Error *follow_needs(Pass *pass, const Comparison *tracked, HookNeeds *needs)
{
    for (const Resource *r = tracked->resources;
         map_count(&needs->objects) > 0 && r < tracked->resources + tracked->count; r++) {
        json_auto_t *whole = NULL;
        if (text_is(r->key.kind, "ServiceAccount") || text_ends(r->key.kind, "RoleBinding"))
            TRY(live_get(pass->live, r->key, r->version, 0, &whole));
        hook_needs_follow(needs, whole);
    }
    return NULL;
}

/* With NULL needs, only what was spared for the hooks. */
static Error *delete_tracked(Stage *stage, HookNeeds *needs)
{
    Comparison *tracked = NULL;
    TRY(find_tracked(stage->pass, &tracked));
    if (needs)
        TRY(follow_needs(stage->pass, tracked, needs));
    Review review;
    TRY(review_for_cascade(stage->pass, tracked, needs, &review));
    return delete_reviewed(stage, &review);
}

static PassResult delete_objects(Stage *stage)
{
    AUTO(hook_needs_drop) HookNeeds needs = {0};
    const json_t *hooks = NULL;
    if (app_has_finalizer(stage->pass->app, POST_DELETE))
        PASS_TRY(find_hooks(stage->pass, &hooks));
    DOC_EACH(hook, hooks)
        if (hook_types(hook) & HOOK_POST_DELETE)
            hook_needs_add(&needs, hook);
    return pass_result(delete_tracked(stage, &needs));
}

static PassResult run_hooks(Stage *stage)
{
    const json_t *hooks = NULL;
    PASS_TRY(find_hooks(stage->pass, &hooks));
    return pass_result(delete_hooks_run(stage->pass, &stage->writer, hooks, stage->hooks, &stage->done));
}

static PassResult clear_hooks(Stage *stage)
{
    Comparison *tracked = NULL;
    PASS_TRY(pass_result(find_tracked(stage->pass, &tracked)));
    PASS_TRY(pass_result(delete_hooks_clear(stage->pass, &stage->writer, tracked, stage->hooks, &stage->done)));
    if (!stage->done || stage->hooks != HOOK_POST_DELETE || !review_has_spared(stage->pass))
        return pass_result(NULL);
    stage->done = false;
    return pass_result(delete_tracked(stage, NULL));
}

static const struct {
    const char *finalizer;
    PassResult (*run)(Stage *stage);
    HookType hooks;
} stages[] = {
    {PRE_DELETE, run_hooks, HOOK_PRE_DELETE},
    {CASCADE, delete_objects},
    {CASCADE "/foreground", delete_objects},
    {CASCADE "/background", delete_objects},
    {POST_DELETE, run_hooks, HOOK_POST_DELETE},
    {PRE_DELETE "/cleanup", clear_hooks, HOOK_PRE_DELETE},
    {POST_DELETE "/cleanup", clear_hooks, HOOK_POST_DELETE},
};

static Error *require_known_cluster(const Pass *pass)
{
    Error *err = live_complete(pass->live);
    DOC_EACH(resource, app_resources(pass->app))
        if (!err)
            err = live_kind_complete(pass->live, doc_str(resource, "group"), doc_str(resource, "kind"));
    return error_wrap(err, "the cluster is not fully known");
}

static PassResult run_stage(Stage *stage, size_t index)
{
    Pass *pass = stage->pass;
    if (!pass->project || !pass->record || (!pass->cluster && !pass->cluster_unknown))
        return pass_result(error_new(ERR_INVALID, "%s", pass->invalid));
    stage->done = pass->cluster_unknown;
    if (stage->done)
        return pass_result(NULL);
    Wait dependent = dependency_wait_for_deletion(pass);
    pass_expect(pass, dependent);
    if (dependent.kind != WAIT_NONE)
        return pass_result(NULL);
    PASS_TRY(pass_await_cluster(pass));
    PASS_TRY(pass_result(pass_writer(pass, &stage->writer)));
    PASS_TRY(pass_result(require_known_cluster(pass)));
    return stages[index].run(stage);
}

static void report(Pass *pass, const char *message)
{
    if (!text_is(app_condition(pass->app, "DeletionError"), message)) {
        log_app(LOG_WARN, pass->key, "deleting: %s", message);
        pass_event(pass, "StatusRefreshed", true, "Unable to delete application resources: %s", message);
    }
    app_set_condition(pass->app, "DeletionError", message, clock_wall_s());
}

PassResult cascade_step(Pass *pass, bool *stage_ended)
{
    Pacing *pacing = &pass->owned->pacing;
    size_t index = 0;
    while (index < COUNT(stages) && !app_has_finalizer(pass->app, stages[index].finalizer))
        index++;
    *stage_ended = false;
    if (index == COUNT(stages))
        return pass_result(NULL);
    Stage stage = {pass, .hooks = stages[index].hooks};
    PassResult result = run_stage(&stage, index);
    if (result.outcome == PASS_WAIT || error_is(result.error, ERR_CANCELLED) || error_is(result.error, ERR_CONFLICT))
        return result;
    AUTO(error_drop) Error *err = result.error;
    if (err) {
        pacing->not_before_ms = clock_ms() + RETRY_MS;
        pass_again_in(pass, RETRY_MS);
    }
    if (err || stage.held)
        report(pass, err ? err->message : stage.held);
    /* A hook's failure stays on show while it runs again. */
    else if (stage.done || !stage.hooks)
        app_set_condition(pass->app, "DeletionError", NULL, clock_wall_s());
    *stage_ended = !err && stage.done;
    if (*stage_ended) {
        app_set_finalizer(pass->app, stages[index].finalizer, false);
        pacing->not_before_ms = 0;
    }
    return pass_result(NULL);
}

void cascade_stage_finalizers(Pass *pass, const json_t *hooks)
{
    unsigned types = 0;
    DOC_EACH(hook, hooks)
        types |= hook_types(hook);
    for (size_t i = 0; i < COUNT(stages) && !app_is_deleted(pass->app); i++)
        if (stages[i].hooks)
            app_set_finalizer(pass->app, stages[i].finalizer, types & stages[i].hooks);
}
