#include "controller/publish.h"

#include "base/clock.h"
#include "report/redis_entries.h"
#include "report/tree.h"

static void stage_summary(Pass *pass, const json_t *tree)
{
    Published *published = &pass->owned->published;
    json_t *summary = tree_summary(pass->app, tree);
    /* A CRD from before Argo CD 3.5 drops this field, so it is sent once and not at every pass. */
    bool is_app_of_apps = doc_bool(summary, "isAppOfApps");
    if (published->said_app_of_apps && !doc_bool(pass->app, "status.summary.isAppOfApps"))
        doc_remove(summary, "isAppOfApps");
    published->said_app_of_apps = is_app_of_apps;
    doc_set_take(pass->app, "status.summary", summary);
}

Error *publish_tree(Pass *pass, const json_t *resources)
{
    Owned *owned = pass->owned;
    text_set(&owned->published.orphan_ns,
             project_tracks_orphans(pass->project) ? app_destination_namespace(pass->app) : NULL);
    TreeSpec spec = {pass->live,         pass->services->apps, pass->app, pass->project,
                     &pass->destination, pass->instance,       resources, owned->published.orphan_ns};
    json_auto_t *tree = NULL;
    TRY(tree_build(&spec, &tree));

    int64_t orphans = owned->report.orphans = (int64_t)json_array_size(doc_get(tree, "orphanedNodes"));
    AUTO_FREE char *warning = orphans > 0 && project_warns_of_orphans(pass->project)
                                  ? text_printf("Application has %lld orphaned resources", (long long)orphans)
                                  : NULL;
    app_set_condition(pass->app, "OrphanedResourceWarning", warning, clock_wall_s());
    stage_summary(pass, tree);
    redis_entries_put_tree(pass->services->cache, pass->instance, tree);
    return NULL;
}

Error *publish_comparison(Pass *pass, const Comparison *comparison, const json_t *resources)
{
    if (comparison->unreachable)
        return NULL;
    Published *published = &pass->owned->published;
    uint64_t fingerprint = tree_own_links_hash(
        pass->app, comparison->fingerprint + config_generation(pass->services->config) + comparison->failed);
    bool same = fingerprint == published->fingerprint;
    if (same && !pass->tree_changed && doc_get(pass->app, "status.summary"))
        return NULL;
    published->fingerprint = 0;
    TRY(publish_tree(pass, resources));
    if (!same)
        redis_entries_put_diffs(pass->services->cache, comparison);
    published->fingerprint = fingerprint;
    pass->tree_changed = false;
    return NULL;
}

void publish_nothing(Pass *pass)
{
    pass->owned->published.fingerprint = 0;
    redis_entries_put_nothing(pass->services->cache, pass->instance);
}

void publish_forget(Owned *owned)
{
    owned->published.fingerprint = 0;
    known_synced_end(&owned->known_synced);
}

Error *publish_check(Pass *pass)
{
    bool present = true;
    if (app_refresh_request(pass->app) != REFRESH_NONE)
        TRY(app_cache_confirm(pass->services->cache, pass->instance, &present));
    if (!present)
        publish_forget(pass->owned);
    return NULL;
}
