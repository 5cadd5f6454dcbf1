/* Keeps one watcher for each kind that discovery lists, as kinds come and go. */
#include "live/internal.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/log.h"
#include "base/metrics.h"

enum {
    REDISCOVER_MS = 300000,
    REDISCOVER_BROKEN_MS = 15000,
    UNREACHABLE_BACKOFF_MS = 5000,
    SETTLE_MS = 250,   /* gathers a burst of changes */
    CONFIRM_MS = 2000, /* discovery lags behind the CRD that changed it */
    OWNERS_FIRST_MS = 5000,
    FORBIDDEN_RETRY_MS = 600000,
    DOUBTFUL_RETRY_MS = 30000,
};

static Metric events = {"argocd_cluster_events_total", "Watch events received.", METRIC_COUNTER,
                        .labels = {"server", "group", "kind"}};

static void request_discovery(Live *live)
{
    live->rediscover = true;
    signal_wake_all(&live->nudged);
}

static void note_recovery(Live *live)
{
    if (live->synced_at)
        timer_start_by(live->recovery, SETTLE_MS);
}

static void note_progress(Live *live)
{
    signal_wake_all(&live->listing_moved);
    completeness_update(live);
}

bool watcher_is_current(const Watcher *watcher)
{
    return watcher && watcher->listed && !watcher->failure;
}

Watcher *watcher_for(const Kind *kind, const char *ns)
{
    for (size_t i = 0; kind && i < kind->watchers.len; i++)
        if (!kind->watchers.items[i]->ns || text_is(kind->watchers.items[i]->ns, ns))
            return kind->watchers.items[i];
    return NULL;
}

static void after_refusal(void *user);

static void on_failure(Watcher *watcher, const Error *err)
{
    Live *live = watcher->live;
    bool may_skip = err->code == 403 && live->settings->respect_rbac != RESPECT_RBAC_OFF;
    if (!watcher->failure && watcher->listed)
        watcher->unwell_since_ms = clock_ms();
    /* The kind may be gone, or the whole cluster. */
    if (!watcher->failure && err->code != 410 && err->code != 403)
        request_discovery(live);
    if (!watcher->failure && !may_skip)
        log_app(err->code == 403 || err->code >= 500 ? LOG_WARN : LOG_DEBUG, NULL, "%s: %s", live->server,
                err->message);
    error_drop(&watcher->failure);
    watcher->failure = error_copy(err);
    if (may_skip) {
        task_drop(&watcher->task);
        watcher->task = task_start(after_refusal, watcher);
    }
}

static void on_event(void *user, const WatchEvent *event)
{
    Watcher *watcher = user;
    Live *live = watcher->live;
    bool was_current = watcher_is_current(watcher);
    if (event->step == WATCH_FAILED)
        on_failure(watcher, event->error);
    else if (event->step == WATCH_OPEN)
        error_drop(&watcher->failure);
    else
        ingest_event(watcher, event);
    if (event->needs_body && *event->needs_body)
        return;

    if (event->step == WATCH_CHANGED || event->step == WATCH_DELETED) {
        metric_add(&events, 1, LABELS(live->server, watcher->kind->group, watcher->kind->name));
        if (watcher->kind->role == ROLE_API_DEFINITION)
            request_discovery(live);
    } else if (event->step != WATCH_ITEM) {
        watcher->listed |= event->step == WATCH_LISTED;
        if (!was_current && watcher_is_current(watcher))
            note_recovery(live);
        note_progress(live);
    }
}

static void follow(Watcher *watcher)
{
    const KubeResource *resource = watcher->kind->resource;
    WatchSpec spec = {resource->api_version, resource->kind,     resource->plural,
                      watcher->ns,           .handle = on_event, .user = watcher};
    spec.metadata_first = !role_needs_bodies(watcher->kind->role);
    spec.batched = watcher->kind->role == ROLE_POD;
    kube_watch(watcher->live->client, &spec);
}

/* A proxy may answer 403 for reasons of its own, so strict mode asks the authoriser. Waits. */
static bool denial_is_confirmed(const Watcher *watcher)
{
    const KubeResource *resource = watcher->kind->resource;
    static const char *const verbs[] = {"list", "watch"};
    for (size_t i = 0; i < COUNT(verbs); i++) {
        json_auto_t *review =
            json_pack("{s{s{ss ss ss ss}}}", "spec", "resourceAttributes", "verb", verbs[i], "group", resource->group,
                      "resource", resource->plural, "namespace", watcher->ns ? watcher->ns : "");
        json_auto_t *answer = NULL;
        KubeRequest request = {"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", .json = review};
        if (error_discard(kube_call(watcher->live->client, &request, &answer)))
            return false;
        if (!doc_bool(answer, "status.allowed"))
            return true;
    }
    return false;
}

static void after_refusal(void *user)
{
    Watcher *watcher = user;
    Live *live = watcher->live;
    bool skip = live->settings->respect_rbac == RESPECT_RBAC_NORMAL || denial_is_confirmed(watcher);
    if (task_is_cancelled())
        return;
    if (skip) {
        log_debug("%s: %s is not watched, as RBAC forbids it", live->server, watcher->kind->name);
        watcher->forbidden = true;
        watcher->listed = false;
        error_drop(&watcher->failure);
        ingest_forget(live, watcher->kind, watcher->ns);
        note_recovery(live);
        note_progress(live);
    }
    if (error_discard(task_sleep(skip ? FORBIDDEN_RETRY_MS : DOUBTFUL_RETRY_MS)))
        return;
    watcher->forbidden = false;
    follow(watcher);
}

/* A Pod's node is kept only if its owners are known when it arrives, so owners are listed first. */
static int depth_of(const Kind *kind)
{
    if (kind->role == ROLE_POD)
        return 2;
    return text_list_has("ReplicaSet,ControllerRevision,Job,Endpoints,EndpointSlice", kind->name);
}

static bool owners_are_pending(const Live *live, int depth)
{
    for (size_t i = 0; i < live->index.kinds.len; i++) {
        const Kind *kind = live->index.kinds.items[i];
        for (size_t j = 0; j < kind->watchers.len; j++) {
            const Watcher *other = kind->watchers.items[j];
            if (!other->listed && !other->failure && !other->forbidden && depth_of(kind) < depth)
                return true;
        }
    }
    return false;
}

static void run_watcher(void *user)
{
    Watcher *watcher = user;
    int depth = depth_of(watcher->kind);
    int64_t deadline = clock_ms() + (int64_t)depth * OWNERS_FIRST_MS;
    while (clock_ms() < deadline && owners_are_pending(watcher->live, depth) && !task_is_cancelled())
        error_discard(signal_wait(&watcher->live->listing_moved, MAX(deadline - clock_ms(), 0)));
    follow(watcher);
}

static void start_kind(Live *live, Kind *kind, const KubeResource *resource)
{
    kind->resource = resource;
    bool scoped = resource->namespaced && live->namespaces.len > 0;
    for (size_t i = 0; i < (scoped ? live->namespaces.len : 1); i++) {
        Watcher *watcher = NEW(Watcher);
        *watcher = (Watcher){live, kind, scoped ? live->namespaces.items[i] : NULL, .unwell_since_ms = clock_ms()};
        watcher->task = task_start(run_watcher, watcher);
        vec_push(&kind->watchers, watcher);
    }
}

static void stop_kind(Kind *kind)
{
    for (size_t i = 0; i < kind->watchers.len; i++) {
        Watcher *watcher = kind->watchers.items[i];
        task_drop(&watcher->task);
        error_drop(&watcher->failure);
        free(watcher);
    }
    kind->watchers.len = 0;
    kind->resource = NULL;
}

bool watchers_cover(const Live *live, const KubeResource *resource)
{
    return resource && resource->watchable &&
           (resource->namespaced || live->namespaces.len == 0 || live->cluster_resources) &&
           !settings_excludes(live->settings, resource->group, resource->kind, live->server);
}

static void follow_kind(Live *live, Kind *kind)
{
    const KubeResource *served = kube_resource_known(live->client, kind->group, NULL, kind->name);
    const KubeResource *wanted = watchers_cover(live, served) ? served : NULL;
    /* A group that cannot be read has not lost its kinds. */
    if (wanted == kind->resource || (!served && kube_group_failure(live->client, kind->group)))
        return;
    stop_kind(kind);
    if (!wanted) {
        ingest_forget(live, kind, NULL);
        return;
    }
    AUTO(vec_drop) Entries entries = index_entries(&live->index, kind, NULL);
    for (size_t i = 0; i < entries.len; i++)
        index_forget_text(&live->index, entries.items[i]);
    start_kind(live, kind, wanted);
}

static void note_broken_groups(Live *live)
{
    for (MapIter it = map_iter(&live->group_failed_at); map_next(&it);)
        if (!kube_group_failure(live->client, it.key))
            free(map_remove(&live->group_failed_at, it.key));
    const char *group;
    json_t *why;
    json_object_foreach((json_t *)kube_group_failures(live->client), group, why) {
        if (map_has(&live->group_failed_at, group) || settings_excludes(live->settings, group, "*", live->server))
            continue;
        log_warn("%s: %s", live->server, json_string_value(why));
        int64_t *since = NEW(int64_t);
        *since = clock_ms();
        map_put(&live->group_failed_at, group, since);
    }
}

void watchers_follow_discovery(Live *live)
{
    if (live->stopped || live->generation == kube_discovery_generation(live->client))
        return;
    live->generation = kube_discovery_generation(live->client);
    for (size_t i = 0; i < kube_resource_count(live->client); i++) {
        const KubeResource *resource = kube_resource_at(live->client, i);
        if (resource->preferred && watchers_cover(live, resource) &&
            !index_add_kind(&live->index, resource->group, resource->kind))
            log_warn("%s: %s is not watched: there are too many kinds", live->server, resource->kind);
    }
    for (size_t i = 0; i < live->index.kinds.len; i++)
        follow_kind(live, live->index.kinds.items[i]);
    note_broken_groups(live);
    note_recovery(live);
    completeness_update(live);
}

static void note_reachability(Live *live, Error *failure)
{
    if (failure && !live->failure)
        log_warn("cluster %s is unreachable: %s", live->server, failure->message);
    if (!failure && live->failure) {
        log_info("cluster %s is reachable again", live->server);
        timer_start_by(live->recovery, SETTLE_MS);
    }
    error_drop(&live->failure);
    live->failure = failure;
    signal_wake_all(&live->progressed);
}

static void manage(void *user)
{
    Live *live = user;
    for (unsigned failures = 0;;) {
        bool prompted = live->rediscover;
        live->rediscover = false;
        AUTO(error_drop) Error *err = kube_discover(live->client);
        if (task_is_cancelled())
            return;
        failures = err ? failures + 1 : 0;
        note_reachability(live, MOVE(err));
        watchers_follow_discovery(live);

        int64_t pause = map_count(&live->group_failed_at) > 0 ? REDISCOVER_BROKEN_MS : REDISCOVER_MS;
        if (failures > 0)
            pause = backoff_ms(failures - 1, SECOND_MS, UNREACHABLE_BACKOFF_MS);
        else if (prompted)
            pause = CONFIRM_MS;
        if (!live->rediscover)
            error_discard(signal_wait(&live->nudged, pause));
        if (error_discard(task_sleep(SETTLE_MS)))
            return;
    }
}

void watchers_start(Live *live)
{
    live->manager = task_start(manage, live);
}

void watchers_stop(Live *live)
{
    live->ready = false;
    live->generation = 0;
    task_drop(&live->manager);
    for (size_t i = 0; i < live->index.kinds.len; i++)
        stop_kind(live->index.kinds.items[i]);
    map_clear(&live->group_failed_at, free);
    signal_wake_all(&live->progressed);
}
