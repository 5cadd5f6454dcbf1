#include "controller/wakeups.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "controller/publish.h"
#include "diff/diff.h"
#include "model/leftovers.h"
#include "report/redis_entries.h"

enum {
    LARGEST_SIFTED_BYTES = 65536,
    /* A Pod's news usually comes just before its Deployment's, and one status write then serves both. */
    TREE_DELAY_MS = 500,
    ORPHAN_DELAY_MS = 500,
    /* For the Applications whose own directory a commit changed, before the others load the repo-server. */
    HEAD_START_MS = 250,
};

struct Wakeups {
    const Services *services;
    Ownership *ownership;
    Map orphan_namespaces;
    Timer *orphan_timer, *head_start;
    char *settings_warning;
};

#define EACH_OWNED(it, wakeups) for (MapIter it = map_iter(ownership_all((wakeups)->ownership)); map_next(&(it));)

static void on_settings(void *user)
{
    Wakeups *wakeups = user;
    clusters_apply_settings(wakeups->services->clusters);
    AUTO_FREE char *warning = leftovers_settings_warning(config_settings(wakeups->services->config));
    if (warning && !text_is(warning, wakeups->settings_warning))
        log_warn("%s", warning);
    text_set(&wakeups->settings_warning, warning);
}

static void on_config_change(void *user, const Map *projects)
{
    const Wakeups *wakeups = user;
    if (!projects)
        clusters_reconfigure(wakeups->services->clusters);
    EACH_OWNED(it, wakeups)
    if (!projects || map_has(projects, ((Owned *)it.value)->app->project))
        owned_wake(it.value, WANT_COMPARE, PRIORITY_NORMAL);
}

ConfigEvents wakeups_for_config(Wakeups *wakeups)
{
    return (ConfigEvents){on_settings, on_config_change, wakeups};
}

static void on_app_crossed(void *user, const App *app, const json_t *doc)
{
    Owned *owned = ownership_of(((Wakeups *)user)->ownership, app);
    if (owned)
        owned_wake_for_edit(owned, doc);
}

static void on_app_watched(void *user, const App *app, const json_t *doc, bool edited)
{
    const Wakeups *wakeups = user;
    Owned *owned = ownership_of(wakeups->ownership, app);
    if (owned && edited)
        owned_interrupt(owned);
    else if (owned)
        owned_interrupt_for_commit(owned);
    ownership_settle(wakeups->ownership, app);
    on_app_crossed(user, app, doc);
}

static void on_app_removed(void *user, const App *app, bool deleted)
{
    const Wakeups *wakeups = user;
    if (deleted && ownership_of(wakeups->ownership, app))
        app_cache_delete(wakeups->services->cache, app->instance);
    ownership_let_go(wakeups->ownership, app);
    if (deleted)
        app_watches_note(wakeups->services->app_watches, app, true);
}

static void on_app_summary(void *user, const App *app)
{
    app_watches_note(((Wakeups *)user)->services->app_watches, app, false);
}

static void on_object_shared(void *user, const App *app)
{
    Owned *owned = ownership_of(((Wakeups *)user)->ownership, app);
    if (owned)
        owned_wake(owned, WANT_COMPARE, PRIORITY_NORMAL);
}

static void on_revision_seen(void *user, uint64_t repo, uint64_t revision)
{
    revisions_hint(((Wakeups *)user)->services->revisions, repo, revision);
}

static void on_argocd_write(void *user, const App *app)
{
    const Services *services = ((Wakeups *)user)->services;
    if (!services->options->shadow)
        argocd_guard_note_write(services->argocd_guard, app->key);
}

AppsEvents wakeups_for_apps(Wakeups *wakeups)
{
    return (AppsEvents){on_app_watched,   on_app_crossed,  on_app_removed,  on_object_shared,
                        on_revision_seen, on_argocd_write, .user = wakeups, .on_summary = on_app_summary};
}

static Owned *find_instance(const Wakeups *wakeups, const char *instance)
{
    return map_get(ownership_all(wakeups->ownership), instance);
}

static bool owns(void *user, const char *instance)
{
    return find_instance(user, instance) != NULL;
}

static bool update_matters(const Settings *settings, Str before, Str after)
{
    if (!settings->ignore_resource_updates || before.len == 0 || after.len == 0)
        return true;
    /* Comparing a large object again costs less than parsing it twice here, on the loop. */
    if (after.len > LARGEST_SIFTED_BYTES)
        return true;
    json_auto_t *old = doc_load(before), *new = doc_load(after);
    return health_may_differ(settings, old, new) || diff_update_hash(settings, old) != diff_update_hash(settings, new);
}

static bool is_itself(const App *app, LiveKey key)
{
    Str ns, name;
    str_cut(str_of(app->key), '/', &ns, &name);
    return text_is(key.kind, "Application") && text_is(key.group, "argoproj.io") && str_is(ns, key.ns) &&
           str_is(name, key.name);
}

static void on_root_change(const Wakeups *wakeups, Owned *owned, const LiveChange *change)
{
    /* Even an update that is ignored for now is looked at by the next poll. */
    known_synced_end(&owned->known_synced);
    bool queued = queue_priority(owned->item) == PRIORITY_URGENT && (owned->schedule.wanted & WANT_COMPARE);
    if (queued || !update_matters(config_settings(wakeups->services->config), change->before, change->after))
        return;
    if (change->is_update)
        owned_wake_for_update(owned, change->key);
    else
        owned_wake(owned, WANT_COMPARE, PRIORITY_URGENT);
    /* Its first render here may be queued behind those of a whole handover. Asking again raises its priority. */
    if (!owned->renders.latest && queue_pass_priority(owned->item) != PRIORITY_URGENT)
        owned_interrupt(owned);
}

static void on_live_change(void *user, const LiveChange *change)
{
    Wakeups *wakeups = user;
    if (change->what == LIVE_ORPHAN) {
        map_put(&wakeups->orphan_namespaces, change->key.ns, NULL);
        timer_start_by(wakeups->orphan_timer, ORPHAN_DELAY_MS);
        return;
    }
    Owned *owned = find_instance(wakeups, change->instance);
    /* A pass refreshes after its own writes. */
    if (!owned || (change->recorded && owned->writing) || is_itself(owned->app, change->key))
        return;
    if (change->what == LIVE_DESCENDANT)
        owned_wake_in(owned, WANT_TREE, TREE_DELAY_MS);
    else
        on_root_change(wakeups, owned, change);
}

static void on_orphans(void *user)
{
    Wakeups *wakeups = user;
    EACH_OWNED(it, wakeups)
    {
        const char *ns = ((Owned *)it.value)->published.orphan_ns;
        if (ns && map_has(&wakeups->orphan_namespaces, ns))
            owned_wake(it.value, WANT_TREE, PRIORITY_NORMAL);
    }
    map_drop(&wakeups->orphan_namespaces);
}

static void on_cluster_recovered(void *user, uint64_t server)
{
    const Wakeups *wakeups = user;
    EACH_OWNED(it, wakeups)
    {
        const App *app = ((Owned *)it.value)->app;
        if (app->cluster == server && (app->operating || app->deleted || app->sync != SYNC_SYNCED))
            owned_wake(it.value, WANT_COMPARE, PRIORITY_NORMAL);
    }
    const Services *services = wakeups->services;
    if (!argocd_guard_problem(services->argocd_guard))
        redis_entries_put_clusters(services->cache, services->clusters, services->apps);
}

static void on_wait_over(void *user, const char *key)
{
    const Wakeups *wakeups = user;
    Owned *owned = ownership_of(wakeups->ownership, apps_find(wakeups->services->apps, key));
    if (owned)
        owned_wake(owned, 0, ownership_resume_priority(owned));
}

ClustersEvents wakeups_for_clusters(Wakeups *wakeups)
{
    return (ClustersEvents){owns, on_live_change, on_cluster_recovered, on_wait_over, wakeups};
}

static void probe_followers(const Wakeups *wakeups, const RevisionMove *move, const Map *directories, Priority priority)
{
    EACH_OWNED(it, wakeups)
    if (app_follows(((Owned *)it.value)->app, move->repo, move->target, directories)) {
        owned_interrupt_for_commit(it.value);
        owned_wake(it.value, WANT_PROBE, priority);
    }
}

static void on_head_start_over(void *user)
{
    EACH_OWNED(it, (Wakeups *)user)
    if (((Owned *)it.value)->schedule.wanted & WANT_PROBE)
        owned_wake(it.value, WANT_PROBE, PRIORITY_COMMIT);
}

static void on_move(void *user, const RevisionMove *move)
{
    const Wakeups *wakeups = user;
    /* Those that the commit leaves unchanged may be about to get a refresh from Argo CD's webhook. */
    if (!move->was_pushed)
        queue_delay_background(wakeups->services->queue);
    bool some_go_first = false; /* on any shard */
    for (MapIter it = map_iter(apps_all(wakeups->services->apps)); !some_go_first && map_next(&it);)
        some_go_first = app_follows(it.value, move->repo, move->target, move->directories);
    probe_followers(wakeups, move, move->directories, PRIORITY_COMMIT);
    probe_followers(wakeups, move, NULL, PRIORITY_NONE);
    timer_start_by(wakeups->head_start, some_go_first ? HEAD_START_MS : 0);
}

RevisionsEvents wakeups_for_revisions(Wakeups *wakeups)
{
    return (RevisionsEvents){on_move, on_wait_over, wakeups};
}

void wakeups_on_resume(void *user)
{
    EACH_OWNED(it, (Wakeups *)user)
    {
        freshness_reset(&((Owned *)it.value)->freshness, clock_ms());
        owned_wake(it.value, WANT_COMPARE, PRIORITY_NORMAL);
    }
}

void wakeups_on_hold(void *user, const char *key)
{
    const Wakeups *wakeups = user;
    Owned *owned = ownership_of(wakeups->ownership, apps_find(wakeups->services->apps, key));
    if (owned)
        owned_wake(owned, WANT_COMPARE, PRIORITY_URGENT);
}

void wakeups_on_cache_lost(Wakeups *wakeups, const char *instance)
{
    Owned *owned = find_instance(wakeups, instance);
    if (owned) {
        publish_forget(owned);
        owned_wake(owned, WANT_COMPARE, PRIORITY_NORMAL);
    }
}

Wakeups *wakeups_new(const Services *services, Ownership *ownership)
{
    Wakeups *wakeups = NEW(Wakeups);
    *wakeups = (Wakeups){services, ownership, .orphan_timer = timer_new(on_orphans, wakeups),
                         .head_start = timer_new(on_head_start_over, wakeups)};
    return wakeups;
}

void wakeups_drop(Wakeups **handle)
{
    if (!*handle)
        return;
    map_drop(&(*handle)->orphan_namespaces);
    timer_drop(&(*handle)->orphan_timer);
    timer_drop(&(*handle)->head_start);
    free((*handle)->settings_warning);
    mem_drop(handle);
}
