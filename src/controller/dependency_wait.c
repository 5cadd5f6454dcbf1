#include "controller/dependency_wait.h"

#include "base/clock.h"
#include "base/hash.h"
#include "controller/render_requests.h"
#include "fleet/dependencies.h"

/* Applications that are deleted together are marked one by one, in any order. */
enum { DELETED_TOGETHER_MS = 5000 };

static void on_change(void *user)
{
    owned_wake(user, WANT_COMPARE, PRIORITY_URGENT);
}

static AppWatch *watch_anew(Pass *pass)
{
    DependencyWait *wait = &pass->owned->dependencies;
    app_watch_drop(&wait->watch);
    return wait->watch = app_watch_new(pass->services->app_watches, on_change, pass->owned);
}

/* An Application's own commit is the one that brought its manifests. With the latest instead, it could wait for ever in
 * a repository that moves faster than its dependencies follow. */
static void note_own_commit(DependencyWait *wait, const Comparison *comparison)
{
    AUTO_FREE char *sources = doc_dump(comparison->sources);
    uint64_t manifests = hash_fast(str_of(sources), comparison->content);
    if (comparison->failed || manifests == wait->manifests)
        return;
    wait->manifests = manifests;
    json_decref(wait->revisions);
    wait->revisions = json_deep_copy(comparison->revisions);
}

typedef struct {
    Pass *pass;
    const Comparison *comparison; /* NULL if commits do not matter */
} Asker;

static const char *missing_commit(void *user, const AppSource *theirs)
{
    const Asker *asker = user;
    Pass *pass = asker->pass;
    DOC_EACH(source, asker->comparison ? asker->comparison->sources : NULL) {
        SourceView view = source_view(source);
        if (!view.is_git || source_repo_hash(source) != theirs->repo || !targets_are_equal(view.target, theirs->target))
            continue;
        const char *own = doc_str(json_array_get(pass->owned->dependencies.revisions, source_index), "");
        RenderRequest request = {0};
        if (doc_is(json_array_get(asker->comparison->revisions, source_index), "", theirs->revision))
            continue;
        if (error_discard(render_request_describe(pass, source, &request)) ||
            !revisions_is_at_or_past(pass->services->revisions, (RevisionName){request.repo, source, view.target},
                                     revision_hash(theirs->revision), revision_hash(own)))
            return own;
    }
    return NULL;
}

DependencyAnswer dependency_wait_for_sync(Pass *pass, const Comparison *comparison, bool wants_sync)
{
    const App *app = pass->owned->app;
    if (app_is_deleted(pass->app))
        return (DependencyAnswer){0};
    if (!app->depends_on) {
        app_watch_drop(&pass->owned->dependencies.watch);
        return (DependencyAnswer){0};
    }
    note_own_commit(&pass->owned->dependencies, comparison);
    const Map *all = apps_all(pass->services->apps);
    AUTO(readiness_drop)
    Readiness readiness = dependencies_judge(all, app, missing_commit, &(Asker){pass, wants_sync ? comparison : NULL});
    AppWatch *watch = watch_anew(pass);
    for (MapIter it = map_iter(&readiness.looked_at); map_next(&it);) {
        const App *other = map_get(all, it.key);
        app_watch_add(watch, it.key, other, wants_sync && other && other == readiness.obstacle);
    }
    DependencyAnswer answer = {.fault = readiness.fault ? arena_text(&pass->arena, readiness.fault) : NULL};
    if (wants_sync && readiness.chain)
        answer.wait = (Wait){WAIT_DEPENDENCY, arena_text(&pass->arena, readiness.chain)};
    return answer;
}

Wait dependency_wait_for_deletion(Pass *pass)
{
    DependencyWait *wait = &pass->owned->dependencies;
    wait->deleted_ms = wait->deleted_ms ? wait->deleted_ms : clock_ms();
    int64_t grace_ms = wait->deleted_ms + DELETED_TOGETHER_MS - clock_ms();
    Dependents dependents = dependents_of(apps_all(pass->services->apps), pass->owned->app);
    const App *first = dependents.going ? dependents.going : grace_ms > 0 ? dependents.staying : NULL;
    app_watch_drop(&wait->watch);
    if (!first)
        return (Wait){0};
    app_watch_add(watch_anew(pass), first->key, first, true);
    /* The edit of a third Application can also end the dependency. */
    pass_again_in(pass, dependents.going ? MINUTE_MS : grace_ms);
    return (Wait){WAIT_DEPENDENT, arena_text(&pass->arena, first->key)};
}
