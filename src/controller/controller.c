#include "controller/controller.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "budget/processes.h"
#include "controller/unexpanded_sets.h"
#include "controller/wakeups.h"
#include "fleet/pushes.h"
#include "io/task.h"
#include "report/redis_entries.h"

enum { TICK_MS = 10000 };

struct Controller {
    Services services;
    Ownership *ownership;
    Wakeups *wakeups;
    Pushes *pushes;
    Previews previews;
    RenderCounts render_counts;
    Task *chores, *set_lookout;
    bool started;
};

void controller_on_cache_lost(void *user, const char *instance)
{
    wakeups_on_cache_lost(((Controller *)user)->wakeups, instance);
}

static bool project_may_go(void *user, const char *name)
{
    const Controller *controller = user;
    for (MapIter it = map_iter(apps_all(controller->services.apps)); map_next(&it);)
        if (text_is(((const App *)it.value)->project, name))
            return false;
    return ownership_accepts(controller->ownership, slot_of(name));
}

static bool cluster_is_used(void *user, uint64_t server)
{
    for (MapIter it = map_iter(ownership_all(((Controller *)user)->ownership)); map_next(&it);)
        if (((const Owned *)it.value)->app->cluster == server)
            return true;
    return false;
}

static bool record_is_stale(void *user, const char *key, uint64_t uid)
{
    const Controller *controller = user;
    const App *app = apps_find(controller->services.apps, key);
    return (!app || app->uid != uid) && ownership_accepts(controller->ownership, slot_of(key));
}

static void do_chores(void *user)
{
    Controller *controller = user;
    const Services *services = &controller->services;
    while (!error_discard(task_sleep(TICK_MS))) {
        if (!argocd_guard_problem(services->argocd_guard))
            redis_entries_put_clusters(services->cache, services->clusters, services->apps);
        clusters_tidy(services->clusters, cluster_is_used, controller);
        revisions_tidy(services->revisions, MAX(HOUR_MS, 4 * services->options->resync_ms));
        /* What a burst of work, or Applications that moved away, left free goes back to the system. */
        malloc_trim(0);
        config_release_projects(services->config, project_may_go, controller);
        records_tidy(services->records, record_is_stale, controller);
    }
}

static void look_out_for_sets(void *user)
{
    const Controller *controller = user;
    unexpanded_sets_look_out(&controller->services, controller->ownership);
}

static void collect_metrics(void *user, Buf *out)
{
    const Controller *controller = user;
    ShardReport report = controller_report(controller);
    metrics_write_shard(out, &report, &controller->services.options->metrics);
    pass_budget_write_metrics(controller->services.pass_budget, out);
}

static bool is_busy(void *queue)
{
    return queue_is_busy(queue);
}

static void on_push(void *revisions, unsigned group)
{
    revisions_renew_group(revisions, group);
}

static void make_stores(Controller *controller, const KubeConfig *kube, KubeOptions identity)
{
    Services *services = &controller->services;
    const ControllerOptions *options = services->options;
    Wakeups *wakeups = controller->wakeups;
    services->config = config_new(services->client, wakeups_for_config(wakeups));
    services->app_watches = app_watches_new();
    services->apps = apps_new(&(AppsSpec){services->client, services->config, services->shard, options->shard_by,
                                          &options->app_namespaces, wakeups_for_apps(wakeups)});
    services->clusters = clusters_new(
        &(ClustersSpec){services->client, kube, identity, services->config, wakeups_for_clusters(wakeups)});
    services->revisions = revisions_new(services->source, wakeups_for_revisions(wakeups));
    services->records = records_new(services->client, wakeups_on_hold, wakeups);
    services->events = events_new(&(EventsSpec){services->client, &options->event_reasons, is_busy, services->queue});
}

Error *controller_new(const ControllerSpec *spec, Controller **out)
{
    const ControllerOptions *options = spec->options;
    KubeOptions identity = {options->shard_name, options->shadow};
    QueueSpec queue = ownership_queue_spec((size_t)options->workers);
    AUTO(controller_drop) Controller *controller = NEW(Controller);
    Services *services = &controller->services;
    controller->ownership = ownership_new(services);
    controller->wakeups = wakeups_new(services, controller->ownership);
    *services = (Services){.options = options,
                           .client = kube_client_new(spec->kube, &identity),
                           .source = spec->source,
                           .source_is_remote = spec->source_is_remote,
                           .stock_source = spec->stock_source,
                           .queue = queue_new(&queue),
                           .pass_budget = pass_budget_new((size_t)options->memory_limit, processes_own_memory),
                           .argocd_guard = argocd_guard_new(options->resync_ms, wakeups_on_resume, controller->wakeups),
                           .previews = &controller->previews,
                           .render_counts = &controller->render_counts};
    live_limit_bodies(pass_budget_state(services->pass_budget)->live_bodies);
    metrics_add_collector(collect_metrics, controller);
    ShardSpec shard = {services->client,  spec->kube->namespace, options->shard_name,
                       options->shard_by, options->lease_ms,     ownership_slot_events(controller->ownership)};
    if (!options->shadow)
        TRY(shard_new(&shard, &services->shard));
    make_stores(controller, spec->kube, identity);
    *out = MOVE(controller);
    return NULL;
}

void controller_use_cache(Controller *controller, AppCache *cache)
{
    controller->services.cache = cache;
}

Error *controller_start(Controller *controller)
{
    const Services *services = &controller->services;
    TRY(config_start(services->config));
    TRY(apps_start(services->apps));
    if (services->shard) {
        TRY(records_start(services->records));
        controller->pushes = pushes_start(services->client, on_push, services->revisions);
    }
    controller->started = true;
    log_info("found %zu Applications in namespace %s of %s%s", map_count(apps_all(services->apps)),
             kube_client_namespace(services->client), kube_client_server(services->client),
             services->shard ? "" : "; shadow mode writes nothing");
    if (services->shard)
        shard_join(services->shard);
    controller->chores = task_start(do_chores, controller);
    controller->set_lookout = services->shard ? task_start(look_out_for_sets, controller) : NULL;
    return NULL;
}

void controller_stop(Controller *controller)
{
    if (controller->services.shard && controller->started)
        shard_leave(controller->services.shard);
}

void controller_drop(Controller **handle)
{
    Controller *controller = *handle;
    if (!controller)
        return;
    Services *services = &controller->services;
    metrics_remove_collector(collect_metrics, controller);
    task_drop(&controller->chores);
    task_drop(&controller->set_lookout);
    if (services->apps)
        apps_stop(services->apps);
    pushes_drop(&controller->pushes);
    events_drop(&services->events);
    revisions_drop(&services->revisions);
    clusters_drop(&services->clusters);
    ownership_drop(&controller->ownership);
    apps_drop(&services->apps);
    app_watches_drop(&services->app_watches);
    records_drop(&services->records);
    shard_drop(&services->shard);
    config_drop(&services->config);
    queue_drop(&services->queue);
    pass_budget_drop(&services->pass_budget);
    argocd_guard_drop(&services->argocd_guard);
    wakeups_drop(&controller->wakeups);
    kube_client_drop(&services->client);
    mem_drop(handle);
}

const Services *controller_services(const Controller *controller)
{
    return &controller->services;
}

Ownership *controller_ownership(const Controller *controller)
{
    return controller->ownership;
}

const char *controller_problem(const Controller *controller)
{
    const Shard *shard = controller->services.shard;
    const char *argocd = argocd_guard_problem(controller->services.argocd_guard);
    if (!controller->started)
        return "still listing Applications";
    if (argocd || !shard)
        return argocd;
    if (shard_problem(shard))
        return shard_problem(shard);
    return shard_is_active(shard) ? NULL : "this shard has yet to get or renew its Lease";
}

ShardReport controller_report(const Controller *controller)
{
    const Services *services = &controller->services;
    ShardReport report = {.name = services->options->shard_name,
                          .ns = kube_client_namespace(services->client),
                          .shadow = services->options->shadow,
                          .standing_still = argocd_guard_problem(services->argocd_guard) != NULL,
                          .problem = controller_problem(controller),
                          .apps = services->apps,
                          .owned = ownership_all(controller->ownership),
                          .clusters = services->clusters,
                          .config = services->config,
                          .queued_urgent = queue_length(services->queue, PRIORITY_URGENT),
                          .renders = controller->render_counts};
    for (Priority priority = PRIORITY_COMMIT; priority < PRIORITY_NONE; priority++)
        report.queued_other += queue_length(services->queue, priority);
    return report;
}
