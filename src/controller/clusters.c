#include "controller/clusters.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "controller/apps.h"
#include "controller/calm.h"
#include "controller/config.h"
#include "controller/publish.h"
#include "controller/queue.h"
#include "controller/reconcile.h"
#include "diff/diff.h"
#include "model/app.h"
#include "model/cluster.h"

enum {
    /* A Pod's news usually comes just before its Deployment's, and one status write then serves both. */
    TREE_DELAY_MS = 500,
    ORPHAN_DELAY_MS = 500,
    RETRY_MS = 1000,
};
#define UNUSED_MS (5 * MINUTE_MS)

static bool owns(void *user, const char *instance)
{
    return map_has(&((ClusterView *)user)->controller->instances, instance);
}

static bool update_matters(const Settings *settings, Str before, Str after)
{
    if (!settings->ignore_resource_updates || before.len == 0 || after.len == 0)
        return true;
    json_auto_t *old = doc_load(before), *new = doc_load(after);
    AUTO(health_drop) Health was = health_assess(settings, old);
    AUTO(health_drop) Health is = health_assess(settings, new);
    return was.status != is.status || diff_update_hash(settings, old) != diff_update_hash(settings, new);
}

static bool is_itself(const AppEntry *entry, LiveKey key)
{
    Str ns, name;
    str_cut(str_of(entry->key), '/', &ns, &name);
    return text_is(key.kind, "Application") && text_is(key.group, "argoproj.io") && str_is(ns, key.ns) &&
           str_is(name, key.name);
}

static void on_change(void *user, const LiveChange *change)
{
    Controller *controller = ((ClusterView *)user)->controller;
    if (change->what == LIVE_ORPHAN) {
        map_put(&controller->orphan_namespaces, change->key.ns, NULL);
        timer_start_by(controller->orphan_timer, ORPHAN_DELAY_MS);
        return;
    }
    AppEntry *entry = map_get(&controller->instances, change->instance);
    /* A pass refreshes after its own writes. */
    if (!entry || (change->recorded && entry->work->acting) || is_itself(entry, change->key))
        return;
    /* Even an update that is ignored for now is looked at by the next poll. */
    if (change->what == LIVE_ROOT)
        calm_end(entry);
    bool queued = entry->work->lane == LANE_URGENT && (entry->work->wanted & WANT_COMPARE);
    if (change->what == LIVE_DESCENDANT)
        queue_wake_in(entry, WANT_TREE, TREE_DELAY_MS);
    else if (!queued && update_matters(controller->config.settings, change->before, change->after))
        queue_hurry(entry);
}

bool clusters_changed_since_status(const AppEntry *entry)
{
    const ClusterView *view = map_get(&entry->controller->clusters, CLUSTER_LOCAL_SERVER);
    json_auto_t *roots = view && view->ready ? live_roots(view->live, entry->instance) : NULL;
    DOC_EACH(root, roots)
        if (resource_version_number(doc_str(root, "resourceVersion")) > entry->version)
            return true;
    return false;
}

void clusters_on_orphans(void *user)
{
    Controller *controller = user;
    for (MapIter it = map_iter(&controller->instances); map_next(&it);) {
        const char *ns = ((AppEntry *)it.value)->work->orphan_ns;
        if (ns && map_has(&controller->orphan_namespaces, ns))
            queue_wake(it.value, WANT_TREE, LANE_NORMAL);
    }
    map_drop(&controller->orphan_namespaces);
}

static uint64_t server_hash(const ClusterView *view)
{
    return hash_fast(str_of(doc_str(view->cluster, "server")), 0);
}

static void wake_waiters(ClusterView *view)
{
    for (MapIter it = map_iter(&view->waiters); map_next(&it);)
        queue_wake_key(view->controller, it.key);
    map_drop(&view->waiters);
}

static void on_recovered(void *user)
{
    ClusterView *view = user;
    uint64_t cluster = server_hash(view);
    for (MapIter it = map_iter(&view->controller->instances); map_next(&it);) {
        AppEntry *entry = it.value;
        if (entry->cluster == cluster && (entry->operating || entry->deleted || !text_is(entry->sync, "Synced")))
            queue_wake(entry, WANT_COMPARE, LANE_NORMAL);
    }
}

static void await_live(void *user)
{
    ClusterView *view = user;
    while (!view->ready && !task_is_cancelled()) {
        AUTO(error_drop) Error *err = live_ready(view->live);
        if (task_is_cancelled())
            return;
        view->ready = !err;
        bool news = !err || !view->failure;
        text_set(&view->failure, err ? err->message : NULL);
        if (news) {
            wake_waiters(view);
            on_recovered(view);
            publish_clusters(view->controller);
        }
        if (err)
            error_discard(task_sleep(RETRY_MS));
    }
}

Error *pass_await_cluster(Pass *pass)
{
    ClusterView *view = pass->view;
    if (view->ready)
        return live_ready(view->live);
    if (view->failure)
        return error_new(ERR_UNAVAILABLE, "%s", view->failure);
    map_put(&view->waiters, pass->key, NULL);
    if (view->stopped)
        pass_again_in(pass, 0);
    return reconcile_postpone(pass, "the first list of cluster %s", pass->cluster.server);
}

static Error *make_client(const Controller *controller, const json_t *cluster, KubeClient **out)
{
    /* One client for one server, so that all our requests to it share one limit. */
    if (doc_is(cluster, "server", CLUSTER_LOCAL_SERVER) && doc_equal_ignoring_empty(doc_get(cluster, "config"), NULL)) {
        *out = kube_client_ref(controller->client);
        return NULL;
    }
    AUTO(kube_config_drop) KubeConfig *config = NULL;
    TRY(kube_config_for_cluster(cluster, controller->kube, &config));
    *out = kube_client_new(config, &(KubeOptions){controller->options->shard_name, controller->options->shadow});
    return NULL;
}

void cluster_view_drop(ClusterView **handle)
{
    ClusterView *view = MOVE(*handle);
    if (!view || --view->references > 0)
        return;
    live_drop(&view->live);
    map_drop(&view->waiters);
    schemas_drop(&view->schemas);
    json_decref(view->cluster);
    free(view->failure);
    free(view);
}

static void close_view(void *value)
{
    ClusterView *view = value;
    view->stopped = true;
    task_drop(&view->task);
    live_stop(view->live);
    wake_waiters(view);
    cluster_view_drop(&view);
}

static bool needs_reopening(const ClusterView *view, const json_t *cluster)
{
    const json_t *before = doc_get(view->cluster, "annotations"), *after = doc_get(cluster, "annotations");
    return !cluster_same_access(view->cluster, cluster) ||
           !text_is(doc_key_str(before, REFRESH_ANNOTATION), doc_key_str(after, REFRESH_ANNOTATION));
}

Error *clusters_open(Controller *controller, json_t *cluster, ClusterView **out)
{
    const char *server = doc_str(cluster, "server");
    ClusterView *view = map_get(&controller->clusters, server);
    if (!view) {
        AUTO(kube_client_drop) KubeClient *client = NULL;
        TRY(make_client(controller, cluster, &client));
        view = NEW(ClusterView);
        *view = (ClusterView){
            .controller = controller, .references = 1, .cluster = json_incref(cluster), .schemas = schemas_new(client)};
        view->live =
            live_new(&(LiveSpec){client, cluster, controller->config.settings, owns, on_change, on_recovered, view});
        view->task = task_start(await_live, view);
        map_put(&controller->clusters, server, view);
    }
    view->used_ms = clock_ms();
    view->references++;
    *out = view;
    return NULL;
}

void clusters_apply_settings(Controller *controller)
{
    for (MapIter it = map_iter(&controller->clusters); map_next(&it);)
        live_configure(((ClusterView *)it.value)->live, controller->config.settings);
}

void clusters_reconfigure(Controller *controller)
{
    for (MapIter it = map_iter(&controller->clusters); map_next(&it);) {
        ClusterView *view = it.value;
        json_auto_t *destination = json_pack("{s:s}", "server", it.key), *cluster = NULL;
        if (error_discard(config_cluster(&controller->config, destination, &cluster)) ||
            needs_reopening(view, cluster)) {
            log_info("cluster %s was changed or removed", it.key);
            close_view(map_remove(&controller->clusters, it.key));
        } else {
            json_decref(view->cluster);
            view->cluster = MOVE(cluster);
        }
    }
}

void clusters_release(Controller *controller, const char *instance)
{
    for (MapIter it = map_iter(&controller->clusters); map_next(&it);)
        live_release(((ClusterView *)it.value)->live, instance);
}

size_t clusters_app_count(const ClusterView *view, bool owned_only)
{
    uint64_t cluster = server_hash(view);
    size_t count = 0;
    for (MapIter it = map_iter(owned_only ? &view->controller->instances : &view->controller->apps); map_next(&it);)
        count += ((const AppEntry *)it.value)->cluster == cluster;
    return count;
}

void clusters_tidy(Controller *controller)
{
    for (MapIter it = map_iter(&controller->clusters); map_next(&it);) {
        const ClusterView *view = it.value;
        if (clock_ms() - view->used_ms > UNUSED_MS && clusters_app_count(view, true) == 0)
            close_view(map_remove(&controller->clusters, it.key));
    }
}

void clusters_drop(Controller *controller)
{
    map_clear(&controller->clusters, close_view);
}
