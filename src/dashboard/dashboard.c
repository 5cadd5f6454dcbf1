#include "dashboard/dashboard.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/version.h"
#include "dashboard/assets.h"
#include "dashboard/attention.h"
#include "dashboard/handovers.h"
#include "dashboard/pools.h"
#include "io/loop.h"
#include "io/task.h"
#include "report/overview.h"

enum { HANDOVER_SAMPLE_MS = 250, POOL_SAMPLE_MS = 1000, UNKNOWN_POOL_SAMPLE_MS = 30000 };

struct Dashboard {
    Controller *controller;
    Web *web;
    Handovers handovers;
    Timer *handover_timer;
    Pools pools;
    Task *pool_sampler;
    Briefs briefs;
};

static void sample_handovers(void *user)
{
    Dashboard *dashboard = user;
    handovers_sample(&dashboard->handovers, dashboard->controller);
    timer_start(dashboard->handover_timer, HANDOVER_SAMPLE_MS);
}

/* Argo CD's repo-server logs each call that it does not know, so one that keeps giving no answer is asked seldom. */
static void sample_pools(void *user)
{
    Dashboard *dashboard = user;
    ManifestSource *source = controller_services(dashboard->controller)->source;
    unsigned misses = 0;
    do {
        json_auto_t *queues = source->plugin_queues(source);
        pools_record(&dashboard->pools, queues, clock_wall_s());
        briefs_tidy(&dashboard->briefs);
        misses = queues ? 0 : misses + 1;
    } while (!error_discard(task_sleep(MIN((int64_t)POOL_SAMPLE_MS * (misses + 1), UNKNOWN_POOL_SAMPLE_MS))));
}

/* For each slot, the index of its owner in shards, or -1. */
static json_t *slot_owners(const Shard *shard, const json_t *shards)
{
    json_auto_t *indexes = json_object();
    DOC_EACH(item, shards)
        json_object_set_new(indexes, doc_str(item, "name"), json_integer((json_int_t)item_index));
    json_t *owners = json_array();
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        const char *owner = shard_owner(shard, slot);
        json_array_append_new(owners, owner ? json_incref(json_object_get(indexes, owner)) : json_integer(-1));
    }
    return owners;
}

static void serve_state(void *user, const char *query, WebReply *reply)
{
    Dashboard *dashboard = user;
    AUTO_FREE char *known_version = web_parameter(query, "fleetVersion");
    AUTO_FREE char *selected = web_parameter(query, "application");
    attention_want(&dashboard->briefs, selected);
    briefs_await(&dashboard->briefs);
    ShardReport report = controller_report(dashboard->controller);
    json_auto_t *state = overview_new(&report, known_version);
    attention_describe(&dashboard->briefs, &report, selected, state);
    const Shard *shard = controller_services(dashboard->controller)->shard;
    json_auto_t *table = shard ? shard_snapshot(shard) : NULL;
    doc_set_copy(state, "shards", doc_get(table, "shards"));
    doc_set_take(state, "owners", shard ? slot_owners(shard, doc_get(table, "shards")) : NULL);
    doc_set_copy(state, "events", dashboard->handovers.events);
    doc_set_take(state, "pools", pools_describe(&dashboard->pools));
    doc_set_take(state, "now", json_integer(clock_wall_s()));
    doc_set_str(state, "version", FLOTILLA_VERSION);
    reply->content_type = "application/json";
    doc_write(&reply->body, state);
}

Error *dashboard_start(Controller *controller, const char *address, Dashboard **out)
{
    AUTO_FREE char *host = NULL;
    int port = 0;
    Error *err = address_parse(address, &host, &port);
    if (err) {
        err->kind = ERR_USAGE;
        return err;
    }
    AUTO(dashboard_drop) Dashboard *dashboard = NEW(Dashboard);
    dashboard->controller = controller;
    const Services *services = controller_services(controller);
    dashboard->briefs = (Briefs){services->client, services->apps, services->records};
    TRY(web_listen(host, port, &dashboard->web));
    assets_route(dashboard->web);
    web_route_task(dashboard->web, "/state.json", serve_state, dashboard);
    dashboard->handover_timer = timer_new(sample_handovers, dashboard);
    if (services->shard)
        timer_start(dashboard->handover_timer, 0);
    dashboard->pool_sampler = task_start(sample_pools, dashboard);
    log_info("the dashboard is at http://%s%s/", *host ? "" : "localhost", address);
    *out = MOVE(dashboard);
    return NULL;
}

void dashboard_drop(Dashboard **handle)
{
    Dashboard *dashboard = MOVE(*handle);
    if (!dashboard)
        return;
    web_drop(&dashboard->web);
    task_drop(&dashboard->pool_sampler);
    briefs_drop(&dashboard->briefs);
    timer_drop(&dashboard->handover_timer);
    handovers_drop(&dashboard->handovers);
    pools_drop(&dashboard->pools);
    free(dashboard);
}
