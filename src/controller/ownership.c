#include "controller/ownership.h"

#include "controller/operation_owner.h"
#include "controller/reconcile.h"
#include "model/cluster.h"

enum { STALL_MS = 500, BACKGROUND_MS = 20000 };

struct Ownership {
    const Services *services;
    Map by_instance;
    uint16_t running[SLOT_COUNT]; /* passes, by the slot under which they began */
    SlotSet draining;
    TaskGroup releases;
};

const Map *ownership_all(const Ownership *ownership)
{
    return &ownership->by_instance;
}

Owned *ownership_of(const Ownership *ownership, const App *app)
{
    return app ? map_get(&ownership->by_instance, app->instance) : NULL;
}

bool ownership_accepts(const Ownership *ownership, unsigned slot)
{
    const Services *services = ownership->services;
    return services->shard && !argocd_guard_problem(services->argocd_guard) && shard_accepts(services->shard, slot);
}

/* A hint from resourceVersions: whether one of its objects in our own cluster was written after the Application. */
static bool may_have_drifted(const Owned *owned)
{
    const Cluster *local = map_get(clusters_all(owned->services->clusters), CLUSTER_LOCAL_SERVER);
    json_auto_t *roots =
        local && cluster_is_listed(local) ? live_roots(cluster_live(local), owned->app->instance) : NULL;
    DOC_EACH(root, roots)
        if (resource_version_number(doc_str(root, "resourceVersion")) > owned->app->version)
            return true;
    return false;
}

/* Among many Applications that were gained at once, those that may have drifted go first. */
Priority ownership_resume_priority(const Owned *owned)
{
    if (owned->app->operating || owned->app->deleted || (!owned->renders.latest && may_have_drifted(owned)))
        return PRIORITY_URGENT;
    return owned->schedule.wanted & WANT_PROBE ? PRIORITY_COMMIT : PRIORITY_NORMAL;
}

void ownership_let_go(Ownership *ownership, const App *app)
{
    const Services *services = ownership->services;
    Owned *owned = ownership_of(ownership, app);
    if (!owned)
        return;
    map_remove(&ownership->by_instance, app->instance);
    owned_drop(&owned);
    clusters_release(services->clusters, app->instance);
    app_cache_forget(services->cache, app->instance);
    metrics_forget_app(app);
}

void ownership_settle(Ownership *ownership, const App *app)
{
    const Services *services = ownership->services;
    Owned *owned = ownership_of(ownership, app);
    bool ours = !app->skipped && (!services->shard || shard_owns(services->shard, app->slot));
    /* When only its key has changed, a request may be in flight under the old slot, so the pass is left to end. */
    bool finishing = owned && queue_is_running(owned->item) && owned->pass_slot != app->slot &&
                     (!services->shard || shard_owns(services->shard, owned->pass_slot));
    if (ours && !owned) {
        owned = owned_new(services, app, ownership);
        map_put(&ownership->by_instance, app->instance, owned);
        owned_wake(owned, WANT_COMPARE, ownership_resume_priority(owned));
    } else if (!ours && !finishing) {
        ownership_let_go(ownership, app);
        operation_owner_release(services, app, &ownership->releases);
    }
}

static void report_if_drained(Ownership *ownership, unsigned slot)
{
    if (ownership->running[slot] == 0 && slot_set_has(&ownership->draining, slot)) {
        slot_set_remove(&ownership->draining, slot);
        shard_drained(ownership->services->shard, slot);
    }
}

static Peers peers_of(void *owner)
{
    const App *app = ((Owned *)owner)->app;
    return (Peers){app->cluster, app->source_count > 0 ? app->sources[0].repo : 0};
}

static bool begin_pass(void *owner)
{
    Owned *owned = owner;
    Ownership *ownership = owned->ownership;
    if (!owned->services->options->shadow && !ownership_accepts(ownership, owned->app->slot))
        return false;
    owned->pass_slot = owned->app->slot;
    ownership->running[owned->pass_slot]++;
    return true;
}

static void run_pass(void *owner)
{
    reconcile(owner);
}

static void end_pass(void *owner, bool cancelled)
{
    Owned *owned = owner;
    Ownership *ownership = owned->ownership;
    unsigned slot = owned->pass_slot;
    ownership->running[slot]--;
    reservation_end_pass(&owned->reservation);
    if (!cancelled)
        ownership_settle(ownership, owned->app);
    report_if_drained(ownership, slot);
}

QueueSpec ownership_queue_spec(size_t workers)
{
    return (QueueSpec){workers, STALL_MS, BACKGROUND_MS, peers_of, begin_pass, run_pass, end_pass};
}

static void on_slots_changed(void *user, const SlotSet *slots)
{
    Ownership *ownership = user;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_set_has(slots, slot))
            slot_set_remove(&ownership->draining, slot);
    for (MapIter it = map_iter(apps_all(ownership->services->apps)); map_next(&it);) {
        const App *app = it.value;
        const Owned *owned = ownership_of(ownership, app);
        if (slot_set_has(slots, app->slot) || (owned && slot_set_has(slots, owned->pass_slot)))
            ownership_settle(ownership, app);
    }
}

/* Starts no more passes on these slots, and tells the shard as each falls idle. */
static void on_drain(void *user, const SlotSet *slots)
{
    Ownership *ownership = user;
    for (MapIter it = map_iter(&ownership->by_instance); map_next(&it);)
        if (slot_set_has(slots, ((Owned *)it.value)->pass_slot))
            owned_interrupt(it.value);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_set_has(slots, slot)) {
            slot_set_add(&ownership->draining, slot);
            report_if_drained(ownership, slot);
        }
}

SlotEvents ownership_slot_events(Ownership *ownership)
{
    return (SlotEvents){.gained = on_slots_changed, .drain = on_drain, .lost = on_slots_changed, .user = ownership};
}

Ownership *ownership_new(const Services *services)
{
    Ownership *ownership = NEW(Ownership);
    ownership->services = services;
    return ownership;
}

void ownership_drop(Ownership **handle)
{
    if (*handle)
        task_group_drop(&(*handle)->releases);
    mem_drop(handle);
}
