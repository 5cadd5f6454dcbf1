#include "fleet/clusters.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "fleet/app.h"
#include "io/task.h"
#include "model/cluster.h"

enum { RETRY_MS = 1000 };
#define UNUSED_MS (5 * MINUTE_MS)

struct Cluster {
    const ClustersEvents *events;
    size_t references;
    json_t *entry;
    Live *live;
    Schemas *schemas;
    Task *lister; /* waits for the first list, so that no pass has to */
    bool listed, closed;
    char *failure; /* why it is not listed yet */
    Map waiters;
    int64_t opened_ms;
};

struct Clusters {
    ClustersSpec spec;
    Map by_server;
};

static bool owns(void *user, const char *instance)
{
    const ClustersEvents *events = ((Cluster *)user)->events;
    return events->owns(events->user, instance);
}

static void on_change(void *user, const LiveChange *change)
{
    const ClustersEvents *events = ((Cluster *)user)->events;
    events->on_change(events->user, change);
}

static void on_recovered(void *user)
{
    const Cluster *cluster = user;
    cluster->events->on_recovered(cluster->events->user, server_hash(doc_str(cluster->entry, "server")));
}

static void wake_waiters(Cluster *cluster)
{
    for (MapIter it = map_iter(&cluster->waiters); map_next(&it);)
        cluster->events->on_listed(cluster->events->user, it.key);
    map_drop(&cluster->waiters);
}

static void await_first_list(void *user)
{
    Cluster *cluster = user;
    while (!cluster->listed && !task_is_cancelled()) {
        AUTO(error_drop) Error *err = live_ready(cluster->live);
        if (task_is_cancelled())
            return;
        cluster->listed = !err;
        bool news = !err || !cluster->failure;
        text_set(&cluster->failure, err ? err->message : NULL);
        if (news) {
            wake_waiters(cluster);
            on_recovered(cluster);
        }
        if (err)
            error_discard(task_sleep(RETRY_MS));
    }
}

const json_t *cluster_entry(const Cluster *cluster)
{
    return cluster->entry;
}

Live *cluster_live(const Cluster *cluster)
{
    return cluster->live;
}

Schemas *cluster_schemas(const Cluster *cluster)
{
    return cluster->schemas;
}

bool cluster_is_listed(const Cluster *cluster)
{
    return cluster->listed;
}

bool cluster_first_list(Cluster *cluster, const char *key)
{
    if (cluster->listed || cluster->failure)
        return false;
    if (cluster->closed)
        cluster->events->on_listed(cluster->events->user, key);
    else
        map_put(&cluster->waiters, key, NULL);
    return true;
}

Error *cluster_ready(Cluster *cluster)
{
    return cluster->listed ? live_ready(cluster->live) : error_new(ERR_UNAVAILABLE, "%s", cluster->failure);
}

static Error *make_client(const ClustersSpec *spec, const json_t *entry, KubeClient **out)
{
    /* One client for one server, so that all our requests to it share one limit. */
    if (doc_is(entry, "server", CLUSTER_LOCAL_SERVER) && doc_equal_ignoring_empty(doc_get(entry, "config"), NULL)) {
        *out = kube_client_ref(spec->client);
        return NULL;
    }
    AUTO(kube_config_drop) KubeConfig *config = NULL;
    TRY(kube_config_for_cluster(entry, spec->kube, &config));
    *out = kube_client_new(config, &spec->identity);
    return NULL;
}

Error *clusters_open(Clusters *clusters, json_t *entry, Cluster **out)
{
    const char *server = doc_str(entry, "server");
    Cluster *cluster = map_get(&clusters->by_server, server);
    if (!cluster) {
        AUTO(kube_client_drop) KubeClient *client = NULL;
        TRY(make_client(&clusters->spec, entry, &client));
        cluster = NEW(Cluster);
        *cluster = (Cluster){&clusters->spec.events, 1, json_incref(entry), .schemas = schemas_new(client)};
        const Settings *settings = config_settings(clusters->spec.config);
        cluster->live = live_new(&(LiveSpec){client, entry, settings, owns, on_change, on_recovered, cluster});
        cluster->lister = task_start(await_first_list, cluster);
        map_put(&clusters->by_server, server, cluster);
    }
    cluster->opened_ms = clock_ms();
    cluster->references++;
    *out = cluster;
    return NULL;
}

void cluster_drop(Cluster **handle)
{
    Cluster *cluster = MOVE(*handle);
    if (!cluster || --cluster->references > 0)
        return;
    live_drop(&cluster->live);
    schemas_drop(&cluster->schemas);
    map_drop(&cluster->waiters);
    json_decref(cluster->entry);
    free(cluster->failure);
    free(cluster);
}

static void close_cluster(void *value)
{
    Cluster *cluster = value;
    cluster->closed = true;
    task_drop(&cluster->lister);
    live_stop(cluster->live);
    wake_waiters(cluster);
    cluster_drop(&cluster);
}

const Map *clusters_all(const Clusters *clusters)
{
    return &clusters->by_server;
}

void clusters_apply_settings(Clusters *clusters)
{
    for (MapIter it = map_iter(&clusters->by_server); map_next(&it);)
        live_configure(((Cluster *)it.value)->live, config_settings(clusters->spec.config));
}

static bool needs_reopening(const Cluster *cluster, const json_t *entry)
{
    const json_t *before = doc_get(cluster->entry, "annotations"), *after = doc_get(entry, "annotations");
    return !cluster_same_access(cluster->entry, entry) ||
           !text_is(doc_key_str(before, REFRESH_ANNOTATION), doc_key_str(after, REFRESH_ANNOTATION));
}

void clusters_reconfigure(Clusters *clusters)
{
    for (MapIter it = map_iter(&clusters->by_server); map_next(&it);) {
        Cluster *cluster = it.value;
        json_auto_t *destination = json_pack("{s:s}", "server", it.key), *entry = NULL;
        if (error_discard(config_cluster(clusters->spec.config, destination, &entry)) ||
            needs_reopening(cluster, entry)) {
            log_info("cluster %s was changed or removed", it.key);
            close_cluster(map_remove(&clusters->by_server, it.key));
        } else {
            json_decref(cluster->entry);
            cluster->entry = MOVE(entry);
        }
    }
}

void clusters_release(Clusters *clusters, const char *instance)
{
    for (MapIter it = map_iter(&clusters->by_server); map_next(&it);)
        live_release(((Cluster *)it.value)->live, instance);
}

void clusters_tidy(Clusters *clusters, bool (*is_used)(void *user, uint64_t server), void *user)
{
    for (MapIter it = map_iter(&clusters->by_server); map_next(&it);)
        if (clock_ms() - ((Cluster *)it.value)->opened_ms > UNUSED_MS && !is_used(user, server_hash(it.key)))
            close_cluster(map_remove(&clusters->by_server, it.key));
}

Clusters *clusters_new(const ClustersSpec *spec)
{
    Clusters *clusters = NEW(Clusters);
    clusters->spec = *spec;
    return clusters;
}

void clusters_drop(Clusters **handle)
{
    if (*handle)
        map_clear(&(*handle)->by_server, close_cluster);
    mem_drop(handle);
}
