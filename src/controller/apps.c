#include "controller/apps.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "controller/app_metrics.h"
#include "controller/calm.h"
#include "controller/claims.h"
#include "controller/clusters.h"
#include "controller/config.h"
#include "controller/holder.h"
#include "controller/manifests.h"
#include "controller/queue.h"
#include "controller/rival.h"
#include "controller/track.h"
#include "kube/skim.h"
#include "model/app.h"

uint64_t resource_version_number(const char *text)
{
    return strtoull(text, NULL, 10);
}

void apps_path(const AppEntry *entry, Buf *path)
{
    const char *name = strchr(entry->key, '/') + 1;
    AUTO_FREE char *ns = str_dup((Str){entry->key, (size_t)(name - 1 - entry->key)});
    kube_path(path, APP_API_VERSION, "applications", ns, name);
}

AppEntry *apps_find_instance(const Controller *controller, Str instance)
{
    Str ns, name;
    if (!str_cut(instance, '_', &ns, &name)) {
        ns = str_of(controller->ns);
        name = instance;
    }
    AUTO_FREE char *key = text_printf(STR_FMT "/" STR_FMT, STR_ARG(ns), STR_ARG(name));
    return map_get(&controller->apps, key);
}

bool apps_is_same(const AppEntry *entry, const json_t *app)
{
    return entry->uid == hash_fast(str_of(doc_str(app, "metadata.uid")), 0);
}

static void take_up(AppEntry *entry)
{
    Controller *controller = entry->controller;
    entry->work = NEW(AppWork);
    /* The last owner may have known a newer commit than we do, and we must not go back from it. */
    entry->work->fresh_since_ms = entry->work->resolved_since_ms = clock_ms();
    entry->work->hard_at_ms = clock_ms() + controller->options->hard_resync_ms;
    map_put(&controller->instances, entry->instance, entry);
    queue_admit(entry);
}

static void let_go(AppEntry *entry)
{
    Controller *controller = entry->controller;
    queue_evict(entry);
    map_remove(&controller->instances, entry->instance);
    clusters_release(controller, entry->instance);
    app_cache_forget(controller->cache, entry->instance);
    app_metrics_forget(entry);
    AppWork *work = MOVE(entry->work);
    rendered_drop(&work->latest);
    rendered_drop(&work->pinned);
    dry_runs_drop(&work->dry_runs);
    free(work->text);
    free(work->deferred);
    free(work->orphan_ns);
    free(work->waiting);
    free(work->render.reason);
    free(work->difference);
    free(work);
}

void apps_settle(AppEntry *entry)
{
    Controller *controller = entry->controller;
    bool ours = !entry->skipped && (!controller->shard || shard_owns(controller->shard, entry->slot));
    /* When only its key has changed, a request may be in flight under the old slot, so the pass is left to end. */
    bool finishing = entry->work && entry->work->task && entry->work->task_slot != entry->slot &&
                     (!controller->shard || shard_owns(controller->shard, entry->work->task_slot));
    if (ours && !entry->work)
        take_up(entry);
    else if (!ours && entry->work && !finishing)
        let_go(entry);
    if (!entry->work)
        holder_release(entry);
}

static void reweigh(AppEntry *entry, unsigned slot, int64_t weight)
{
    Shard *shard = entry->controller->shard;
    if (shard && (slot != entry->slot || weight != entry->weight)) {
        shard_weigh(shard, entry->slot, -entry->weight);
        shard_weigh(shard, slot, weight);
    }
    entry->slot = slot;
    entry->weight = weight;
}

static const char *sync_constant(const char *status)
{
    return text_is(status, "Synced") ? "Synced" : text_is(status, "OutOfSync") ? "OutOfSync" : "Unknown";
}

void apps_absorb(AppEntry *entry, Str text, const json_t *app)
{
    AUTO_FREE char *key = app_shard_key(app, entry->controller->options->shard_by);
    reweigh(entry, slot_of(key), slot_weight_of_application(json_array_size(doc_get(app, "status.resources"))));
    if (!text_is(entry->project, app_project(app)))
        text_set(&entry->project, app_project(app));
    entry->sync = sync_constant(doc_str(app, "status.sync.status"));
    entry->health = health_parse(doc_str(app, "status.health.status"));
    entry->skipped = annotations_skip_reconcile(doc_get(app, "metadata.annotations"));
    entry->operating = doc_get(app, "operation") != NULL;
    entry->deleted = app_is_deleted(app);
    entry->version = resource_version_number(doc_str(app, "metadata.resourceVersion"));
    entry->mark = calm_mark(app);
    holder_note(entry, app);
    claims_note(entry, app);
    if (entry->work) {
        free(entry->work->text);
        entry->work->text = str_dup(text);
    }
}

void apps_wake_for(AppEntry *entry, const json_t *app)
{
    bool refresh = doc_annotation(app, REFRESH_ANNOTATION) != NULL;
    bool new_operation = entry->operating && !doc_is(app, "status.operationState.phase", "Running");
    if (refresh)
        queue_note_refresh(entry->controller);
    if (refresh || new_operation || !app_compared_sources(app))
        entry->work->fresh_since_ms = clock_ms();
    Want want = refresh && calm_holds(entry) ? WANT_POLL : WANT_COMPARE;
    if (entry->operating || entry->deleted)
        queue_wake(entry, want, LANE_URGENT);
    else /* For a refresh, a pass that began now could only wait for the refs. */
        queue_wake(entry, want, refresh && track_await(entry, clock_ms()) ? LANE_NONE : LANE_NORMAL);
}

void apps_absorb_deferred(AppEntry *entry)
{
    AUTO_FREE char *text = MOVE(entry->work->deferred);
    json_auto_t *app = text ? doc_load(str_of(text)) : NULL;
    if (app && resource_version_number(doc_str(app, "metadata.resourceVersion")) > entry->work->written_version) {
        entry->work->written_version = 0;
        apps_absorb(entry, str_of(text), app);
        apps_wake_for(entry, app);
    }
}

static void remove_entry(AppEntry *entry)
{
    if (entry->work)
        let_go(entry);
    reweigh(entry, entry->slot, 0);
    claims_forget(entry);
    map_remove(&entry->controller->apps, entry->key);
    free(entry->key);
    free(entry->instance);
    free(entry->project);
    free(entry->holder);
    free(entry);
}

static AppEntry *add_entry(Controller *controller, const char *key, const KubeEvent *event)
{
    AppEntry *entry = NEW(AppEntry);
    *entry = (AppEntry){.controller = controller,
                        .key = text_dup(key),
                        .uid = hash_fast(str_of(event->uid), 0),
                        .instance = app_instance_name(event->ns, event->name, controller->ns)};
    map_put(&controller->apps, key, entry);
    return entry;
}

static void on_change(AppEntry *entry, const KubeEvent *event)
{
    AppWork *work = entry->work;
    if (work && work->written_version != 0) {
        uint64_t version = resource_version_number(event->resource_version), written = work->written_version;
        if (version >= written)
            work->written_version = 0;
        if (version <= written)
            return;
    }
    AUTO(buf_drop) Buf text = {0};
    skim_strip_managed_fields(event->text, &text);
    if (work && work->committing) {
        text_set(&work->deferred, buf_text(&text));
        return;
    }
    json_auto_t *app = doc_load(buf_view(&text));
    if (!app) {
        log_app(LOG_WARN, entry->key, "skipped: its JSON nests too deeply or is malformed");
        return;
    }
    apps_absorb(entry, buf_view(&text), app);
    queue_interrupt(entry);
    apps_settle(entry);
    if (entry->work && !entry->work->text)
        entry->work->text = buf_take(&text);
    if (entry->work)
        apps_wake_for(entry, app);
}

static void on_event(void *user, const KubeEvent *event)
{
    Controller *controller = user;
    if (!app_namespace_is_served(&controller->options->app_namespaces, controller->ns, event->ns))
        return;
    AUTO_FREE char *key = text_printf("%s/%s", event->ns, event->name);
    AppEntry *entry = map_get(&controller->apps, key);
    if (entry && (event->deleted || entry->uid != hash_fast(str_of(event->uid), 0))) {
        if (entry->work)
            app_cache_delete(controller->cache, entry->instance);
        remove_entry(MOVE(entry));
    }
    if (event->deleted)
        return;
    bool known = entry != NULL;
    entry = known ? entry : add_entry(controller, key, event);
    rival_note(entry, event->text, known);
    on_change(entry, event);
}

Error *apps_start(Controller *controller)
{
    KubeInformerSpec spec = {
        APP_API_VERSION,    "Application",
        "applications",     .on_event = on_event,
        .user = controller, .ns = controller->options->app_namespaces.len > 0 ? NULL : controller->ns};
    controller->app_informer = kube_informer_start(controller->client, &spec);
    return config_explain(controller, spec.plural, kube_informer_wait(controller->app_informer));
}

void apps_drop(Controller *controller)
{
    kube_informer_drop(&controller->app_informer);
    for (MapIter it = map_iter(&controller->apps); map_next(&it);)
        remove_entry(it.value);
}
