/* Whether the index shows all that there is. */
#include "live/internal.h"

#include "base/clock.h"

enum { BROKEN_API_GRACE_MS = 30000 };

/* Only an add-on API, whose group is a domain, can be done without. Missing permission is never waived: that is what
 * resource.respectRBAC is for. */
static bool is_waived(const Watcher *watcher)
{
    return strchr(watcher->kind->group, '.') && !(watcher->failure && watcher->failure->code == 403) &&
           clock_ms() - watcher->unwell_since_ms >= BROKEN_API_GRACE_MS;
}

static bool is_awaited(const Watcher *watcher)
{
    if (watcher->listed || watcher->forbidden || is_waived(watcher))
        return false;
    return !watcher->failure || (watcher->failure->code == 403 && watcher->live->settings->respect_rbac &&
                                 clock_ms() - watcher->unwell_since_ms < BROKEN_API_GRACE_MS);
}

void completeness_update(Live *live)
{
    if (live->ready || live->generation == 0)
        return;
    for (size_t i = 0; i < live->index.kinds.len; i++) {
        const Kind *kind = live->index.kinds.items[i];
        for (size_t j = 0; j < kind->watchers.len; j++)
            if (is_awaited(kind->watchers.items[j]))
                return;
    }
    live->ready = true;
    signal_wake_all(&live->progressed);
    /* After a change of settings, whatever changed while the index was rebuilt went untold. */
    if (live->synced_at)
        timer_start_by(live->recovery, 0);
    live->synced_at = clock_wall_s();
}

Error *completeness_failure(const Live *live)
{
    if (live->stopped)
        return error_new(ERR_UNAVAILABLE, "cluster %s is no longer watched", live->server);
    if (live->failure)
        return error_new(ERR_UNAVAILABLE, "cluster %s is unreachable: %s", live->server, live->failure->message);
    return NULL;
}

Error *live_ready(Live *live)
{
    AUTO(live_drop) Live *held = live_ref(live);
    for (;;) {
        TRY(completeness_failure(live));
        watchers_follow_discovery(live);
        completeness_update(live);
        if (live->ready)
            return NULL;
        AUTO(error_drop) Error *err = signal_wait(&live->progressed, SECOND_MS);
        if (error_is(err, ERR_CANCELLED))
            return MOVE(err);
    }
}

static Error *cluster_gap(const Live *live)
{
    TRY(completeness_failure(live));
    return live->ready ? NULL : error_new(ERR_UNAVAILABLE, "cluster %s is still being listed", live->server);
}

static Error *kind_gap(const Kind *kind, bool lenient)
{
    for (size_t i = 0; kind && i < kind->watchers.len; i++) {
        const Watcher *watcher = kind->watchers.items[i];
        if (watcher_is_current(watcher) || watcher->forbidden || (lenient && is_waived(watcher)))
            continue;
        if (!watcher->failure)
            return error_new(ERR_UNAVAILABLE, "%s is still being listed", kind->name);
        const char *cure = "; grant it, or set resource.exclusions or resource.respectRBAC in argocd-cm";
        return error_new(ERR_UNAVAILABLE, "%s%s", watcher->failure->message, watcher->failure->code == 403 ? cure : "");
    }
    return NULL;
}

Error *live_complete(const Live *live)
{
    TRY(cluster_gap(live));
    for (MapIter it = map_iter(&live->group_failed_at); map_next(&it);) {
        const char *why = kube_group_failure(live->client, it.key);
        if (why && (!strchr(it.key, '.') || clock_ms() - *(int64_t *)it.value < BROKEN_API_GRACE_MS))
            return error_new(ERR_UNAVAILABLE, "%s", why);
    }
    for (size_t i = 0; i < live->index.kinds.len; i++)
        TRY(kind_gap(live->index.kinds.items[i], true));
    return NULL;
}

Error *live_kind_complete(const Live *live, const char *group, const char *kind)
{
    TRY(cluster_gap(live));
    group = group ? group : "";
    const Kind *indexed = index_kind(&live->index, group, kind);
    if (indexed && indexed->role == ROLE_CLAIM)
        TRY(kind_gap(index_kind(&live->index, "apps", "StatefulSet"), false));
    if (indexed && indexed->resource)
        return kind_gap(indexed, false);
    if (watchers_cover(live, kube_resource_known(live->client, group, NULL, kind)))
        return error_new(ERR_UNAVAILABLE, "%s is still being listed", kind);
    const char *why = kube_group_failure(live->client, group);
    if (why && !settings_excludes(live->settings, group, kind, live->server))
        return error_new(ERR_UNAVAILABLE, "%s", why);
    return NULL;
}
