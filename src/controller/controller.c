#include "controller/controller.h"

#include <malloc.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "controller/app_metrics.h"
#include "controller/apps.h"
#include "controller/claims.h"
#include "controller/clusters.h"
#include "controller/config.h"
#include "controller/publish.h"
#include "controller/queue.h"
#include "controller/rival.h"
#include "controller/track.h"

enum { TICK_MS = 10000 };

static void on_slots_changed(void *user, const SlotSet *slots)
{
    Controller *controller = user;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_set_has(slots, slot))
            slot_set_remove(&controller->queue.draining, slot);
    for (MapIter it = map_iter(&controller->apps); map_next(&it);) {
        AppEntry *entry = it.value;
        if (slot_set_has(slots, entry->slot) || (entry->work && slot_set_has(slots, entry->work->task_slot)))
            apps_settle(entry);
    }
}

static void on_drain(void *user, const SlotSet *slots)
{
    queue_drain(user, slots);
}

void controller_on_cache_lost(void *user, const char *instance)
{
    AppEntry *entry = map_get(&((Controller *)user)->instances, instance);
    if (entry) {
        entry->work->published = 0;
        queue_wake(entry, WANT_COMPARE, LANE_NORMAL);
    }
}

static void tidy(void *user)
{
    Controller *controller = user;
    config_release_projects(controller);
    controller->tidying = false;
}

static void on_tick(void *user)
{
    Controller *controller = user;
    timer_start(controller->tick, TICK_MS);
    publish_clusters(controller);
    clusters_tidy(controller);
    tracks_tidy(controller);
    /* What a burst of work, or Applications that moved away, left free goes back to the system. */
    malloc_trim(0);
    if (!controller->tidying)
        task_spawn(&controller->chores, tidy, controller);
    controller->tidying = true;
}

Error *controller_new(const ControllerSpec *spec, Controller **out)
{
    const ControllerOptions *options = spec->options;
    AUTO(controller_drop) Controller *controller = NEW(Controller);
    *controller = (Controller){
        .options = options,
        .kube = spec->kube,
        .ns = spec->kube->namespace,
        .client = kube_client_new(spec->kube, &(KubeOptions){options->shard_name, options->shadow}),
        .source = spec->source,
        .source_is_remote = spec->source_is_remote,
        .orphan_timer = timer_new(clusters_on_orphans, controller),
        .rival_timer = timer_new(rival_on_quiet, controller),
        .tick = timer_new(on_tick, controller),
        .event_backlog = json_array(),
    };
    config_init(controller);
    queue_init(controller);
    metrics_add_collector(app_metrics_collect, controller);
    ShardSpec shard = {
        controller->client,
        controller->ns,
        options->shard_name,
        options->shard_by,
        options->lease_ms,
        .events = {.gained = on_slots_changed, .drain = on_drain, .lost = on_slots_changed, .user = controller}};
    if (!options->shadow)
        TRY(shard_new(&shard, &controller->shard));
    *out = MOVE(controller);
    return NULL;
}

void controller_use_cache(Controller *controller, AppCache *cache)
{
    controller->cache = cache;
}

Error *controller_start(Controller *controller)
{
    TRY(config_start(controller));
    TRY(apps_start(controller));
    controller->started = true;
    log_info("found %zu Applications in namespace %s of %s%s", map_count(&controller->apps), controller->ns,
             kube_client_server(controller->client), controller->shard ? "" : "; shadow mode writes nothing");
    if (controller->shard)
        shard_join(controller->shard);
    timer_start(controller->tick, TICK_MS);
    return NULL;
}

void controller_stop(Controller *controller)
{
    if (controller->shard && controller->started)
        shard_leave(controller->shard);
}

void controller_drop(Controller **handle)
{
    Controller *controller = *handle;
    if (!controller)
        return;
    metrics_remove_collector(app_metrics_collect, controller);
    apps_drop(controller);
    task_group_drop(&controller->chores);
    tracks_drop(controller);
    clusters_drop(controller);
    shard_drop(&controller->shard);
    config_drop(&controller->config);
    claims_drop(&controller->claims);
    queue_drop(&controller->queue);
    map_drop(&controller->orphan_namespaces);
    timer_drop(&controller->orphan_timer);
    timer_drop(&controller->rival_timer);
    timer_drop(&controller->tick);
    kube_client_drop(&controller->client);
    json_decref(controller->event_backlog);
    free(controller->rival);
    mem_drop(handle);
}

KubeClient *controller_client(const Controller *controller)
{
    return controller->client;
}

Shard *controller_shard(const Controller *controller)
{
    return controller->shard;
}

const char *controller_problem(const Controller *controller)
{
    if (!controller->started)
        return "still listing Applications";
    if (controller->rival || !controller->shard)
        return controller->rival;
    if (shard_problem(controller->shard))
        return shard_problem(controller->shard);
    return shard_is_active(controller->shard) ? NULL : "this shard has yet to get or renew its Lease";
}
