#include "controller/publish.h"

#include "base/clock.h"
#include "base/hash.h"
#include "controller/apps.h"
#include "controller/clusters.h"
#include "diff/mask.h"
#include "model/app.h"
#include "sync/hook.h"

#define LINK_PREFIX "link.argocd.argoproj.io/"

static bool is_permitted(void *user, LiveKey key)
{
    const Pass *pass = user;
    return project_permits_object(pass->project, &pass->cluster, key.group ? key.group : "", key.kind,
                                  key.ns ? key.ns : "", key.name);
}

static bool is_not_orphan(void *user, LiveKey key, const char *tracked_to)
{
    const Pass *pass = user;
    return (*tracked_to && apps_find_instance(pass->controller, str_of(tracked_to))) ||
           project_ignores_orphan(pass->project, key.group ? key.group : "", key.kind, key.ns ? key.ns : "", key.name);
}

static void add_all(StrList *list, const json_t *array)
{
    DOC_EACH(item, array)
        strlist_add(list, doc_str(item, ""));
}

static void set_sorted(json_t *summary, const char *name, StrList *list)
{
    strlist_sort_unique(list);
    if (list->len > 0)
        doc_set_take(summary, name, doc_from_strlist(list));
}

static void add_own_links(const json_t *app, StrList *urls)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(doc_get(app, "metadata.annotations"), key, value)
        if (text_starts(key, LINK_PREFIX))
            strlist_add(urls, doc_str(value, ""));
}

static json_t *summary_of(const json_t *app, const json_t *tree)
{
    AUTO(strlist_drop) StrList images = {0};
    AUTO(strlist_drop) StrList urls = {0};
    DOC_EACH(node, doc_get(tree, "nodes")) {
        add_all(&images, doc_get(node, "images"));
        add_all(&urls, doc_get(node, "networkingInfo.externalURLs"));
    }
    add_own_links(app, &urls);
    json_t *summary = json_object();
    set_sorted(summary, "images", &images);
    set_sorted(summary, "externalURLs", &urls);
    return summary;
}

Error *publish_tree(Pass *pass, const json_t *resources)
{
    AppWork *work = pass->entry->work;
    text_set(&work->orphan_ns,
             project_tracks_orphans(pass->project) ? doc_str(pass->app, "spec.destination.namespace") : NULL);
    LiveTreeSpec spec = {pass->instance, resources, is_permitted, work->orphan_ns, is_not_orphan, pass};
    json_auto_t *tree = NULL;
    TRY(live_tree(pass->live, &spec, &tree));

    work->orphans = (int64_t)json_array_size(doc_get(tree, "orphanedNodes"));
    AUTO_FREE char *warning = work->orphans > 0 && project_warns_of_orphans(pass->project)
                                  ? text_printf("Application has %lld orphaned resources", (long long)work->orphans)
                                  : NULL;
    app_set_condition(pass->app, "OrphanedResourceWarning", warning, clock_wall_s());
    doc_set_take(pass->app, "status.summary", summary_of(pass->app, tree));
    if (pass->controller->cache) {
        AUTO_FREE char *text = doc_dump(app_cache_is_up(pass->controller->cache) ? tree : NULL);
        app_cache_put_tree(pass->controller->cache, pass->instance, str_of(text));
    }
    return NULL;
}

static void write_member(Buf *out, const char *name, Str text)
{
    if (text.len == 0)
        return;
    buf_printf(out, "\"%s\":", name);
    doc_write_string(out, text);
    buf_add_char(out, ',');
}

static void write_resource(const Pass *pass, const Resource *resource, Buf *out)
{
    json_auto_t *target = json_incref(resource->target), *live = json_incref(resource->live);
    AUTO(diff_drop)
    Diff diff = {resource->diff.modified, json_incref(resource->diff.normalized_live),
                 json_incref(resource->diff.predicted_live)};
    mask_secret(pass->settings, &target, &live, &diff);
    buf_add_char(out, '{');
    write_member(out, "group", str_of(resource->key.group));
    write_member(out, "kind", str_of(resource->key.kind));
    write_member(out, "namespace", str_of(resource->key.ns));
    write_member(out, "name", str_of(resource->key.name));
    write_member(out, "resourceVersion", str_of(doc_str(live, "metadata.resourceVersion")));
    buf_add(out, hook_is(live ? live : target) ? "\"hook\":true," : "");
    buf_add(out, diff.modified ? "\"modified\":true," : "");
    const struct {
        const char *name;
        const json_t *value;
    } states[] = {{"targetState", target},
                  {"liveState", live},
                  {"normalizedLiveState", diff.normalized_live},
                  {"predictedLiveState", diff.predicted_live}};
    AUTO(buf_drop) Buf text = {0};
    for (size_t i = 0; i < COUNT(states); i++) {
        if (i == 0 || states[i].value != states[i - 1].value) {
            buf_resize(&text, 0);
            doc_write(&text, states[i].value);
        }
        write_member(out, states[i].name, buf_view(&text));
    }
    out->data[out->len - 1] = '}';
}

static void put_resources(Pass *pass, const Comparison *comparison)
{
    AUTO(buf_drop) Buf out = {0};
    buf_add_char(&out, '[');
    for (size_t i = 0; app_cache_is_up(pass->controller->cache) && i < comparison->count; i++) {
        buf_add(&out, i > 0 ? "," : "");
        write_resource(pass, &comparison->resources[i], &out);
    }
    buf_add_char(&out, ']');
    app_cache_put_resources(pass->controller->cache, pass->instance, buf_view(&out));
}

Error *publish_comparison(Pass *pass, const Comparison *comparison, const json_t *resources)
{
    if (comparison->unreachable)
        return NULL;
    AppWork *work = pass->entry->work;
    AUTO(strlist_drop) StrList links = {0};
    add_own_links(pass->app, &links);
    uint64_t fingerprint = comparison->fingerprint + pass->controller->config.generation + comparison->failed;
    for (size_t i = 0; i < links.len; i++)
        fingerprint = hash_fast(str_of(links.items[i]), fingerprint);
    bool same = fingerprint == work->published;
    if (same && !pass->tree_changed && doc_get(pass->app, "status.summary"))
        return NULL;
    work->published = 0;
    TRY(publish_tree(pass, resources));
    if (!same && pass->controller->cache)
        put_resources(pass, comparison);
    work->published = fingerprint;
    pass->tree_changed = false;
    return NULL;
}

void publish_nothing(Pass *pass)
{
    pass->entry->work->published = 0;
    app_cache_put_tree(pass->controller->cache, pass->instance, STR("{}"));
    app_cache_delete_resources(pass->controller->cache, pass->instance);
}

void publish_clusters(Controller *controller)
{
    for (MapIter it = map_iter(&controller->clusters); controller->cache && !controller->rival && map_next(&it);) {
        const ClusterView *view = it.value;
        const KubeClient *client = live_client(view->live);
        LiveStats stats = live_stats(view->live);
        json_auto_t *info =
            json_pack("{s:I,s:{}}", "applicationsCount", (json_int_t)clusters_app_count(view, false), "cacheInfo");
        doc_set_str(info, "connectionState.status", stats.failure ? "Failed" : view->ready ? "Successful" : "Unknown");
        doc_set_str(info, "connectionState.message", stats.failure ? stats.failure : "");
        doc_set_str(info, "connectionState.attemptedAt", time_format(clock_wall_s()).text);
        if (view->ready) {
            AUTO_FREE char *version = text_printf("v%s", kube_server_version(client));
            doc_set_str(info, "serverVersion", version);
            doc_set_take(info, "apiVersions", json_incref((json_t *)kube_api_versions(client)));
        }
        if (view->ready && !stats.failure)
            doc_set_take(info, "cacheInfo",
                         json_pack("{s:I,s:I,s:s}", "resourcesCount", (json_int_t)stats.objects, "apisCount",
                                   (json_int_t)stats.kinds, "lastCacheSyncTime", time_format(stats.synced_at).text));
        AUTO_FREE char *text = doc_dump(info);
        app_cache_put_cluster(controller->cache, it.key, str_of(text));
    }
}
