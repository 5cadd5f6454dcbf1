#include "controller/publish.h"

#include "base/clock.h"
#include "report/redis_entries.h"
#include "report/tree.h"

enum { PAUSE_PER_MIB_MS = 2000, LONGEST_PAUSE_MS = 10000, PAUSE_FACTOR_IN_SYNC = 6, MOST_POSTPONEMENTS = 2 };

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

/* The entry holds each object four times over, so a large one is not made anew for every change. */
Error *publish_diffs(Pass *pass, const Comparison *comparison, bool sync_starts)
{
    Published *published = &pass->owned->published;
    if (comparison->unreachable || !published->diffs_due)
        return NULL;
    /* Nor does an automated sync wait for it, at its start or at its end. */
    bool sync_ends = pass->ended_operation && operation_request(pass->ended_operation).automated;
    bool postponed = (sync_starts || sync_ends) && published->postponements < MOST_POSTPONEMENTS;
    if (postponed) {
        published->postponements++;
        published->diffs_at_ms = clock_ms();
    }
    /* A sync changes one object after another, and they are published together after it. */
    int64_t pause_ms = published->diffs_pause_ms * (app_operation(pass->app) ? PAUSE_FACTOR_IN_SYNC : 1);
    int64_t early_ms = published->diffs_at_ms + pause_ms - clock_ms();
    if (early_ms > 0 && (app_refresh_request(pass->app) == REFRESH_NONE || (postponed && sync_starts))) {
        pass_again_in(pass, early_ms);
        return NULL;
    }
    size_t bytes = 0;
    size_t max_size = pass_budget_state(pass->services->pass_budget)->redis_entry;
    TRY(redis_entries_put_diffs(pass->services->cache, comparison, max_size, &bytes));
    published->diffs_due = false;
    published->postponements = 0;
    published->diffs_at_ms = clock_ms();
    published->diffs_pause_ms = MIN((int64_t)(bytes / MIB) * PAUSE_PER_MIB_MS, LONGEST_PAUSE_MS);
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
    if (!same || pass->tree_changed || !doc_get(pass->app, "status.summary")) {
        published->fingerprint = 0;
        published->diffs_due |= !same;
        TRY(publish_tree(pass, resources));
        published->fingerprint = fingerprint;
        pass->tree_changed = false;
    }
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
    owned->published.diffs_pause_ms = 0;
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
