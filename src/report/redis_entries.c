#include "report/redis_entries.h"

#include "base/clock.h"
#include "base/log.h"
#include "compare/resource.h"
#include "io/task.h"
#include "sync/hook.h"

enum { STATES = 4 };

void redis_entries_put_tree(AppCache *cache, const char *instance, const json_t *tree)
{
    AUTO_FREE char *text = doc_dump(app_cache_is_up(cache) ? tree : NULL);
    app_cache_put_tree(cache, instance, str_of(text));
}

static void write_member(Buf *out, const char *name, Str text)
{
    if (text.len == 0)
        return;
    buf_printf(out, "\"%s\":", name);
    doc_write_string(out, text);
    buf_add_char(out, ',');
}

static void write_resource(const Resource *resource, const Shown *shown, Buf *out)
{
    const json_t *target = shown->target, *live = shown->live;
    Diff diff = shown->diff;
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
    } states[STATES] = {{"targetState", target},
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

static Error *add_resource(const Comparison *comparison, const Resource *resource, Buf *out)
{
    AUTO(shown_drop) Shown shown = {0};
    TRY(resource_show(comparison, resource, &shown));
    buf_add(out, resource == comparison->resources ? "" : ",");
    write_resource(resource, &shown, out);
    return NULL;
}

Error *redis_entries_put_diffs(AppCache *cache, const Comparison *comparison, size_t max_size, size_t *bytes)
{
    /* Only one large entry is in the making at a time: the cache would drop the others, to be made again. */
    static Gate large = {.limit = 1};
    AUTO(gate_release) Gate *held = NULL;
    AUTO(entry_draft_drop) EntryDraft draft = {0};
    buf_add_char(&draft.text, '[');
    for (size_t i = 0; app_cache_is_up(cache) && i < comparison->count; i++) {
        const Resource *resource = &comparison->resources[i];
        size_t coming = STATES * comparison_manifest(comparison, resource->target).len;
        if (!held && draft.size + draft.text.len + coming > MIB) {
            TRY(gate_enter(&large));
            held = &large;
            TRY(app_cache_drain(cache));
        }
        TRY(task_share_loop());
        TRY(add_resource(comparison, resource, &draft.text));
        TRY(app_cache_pack(cache, &draft));
        if (draft.packed.len + draft.text.len > max_size) {
            log_app(LOG_WARN, comparison->context.key,
                    "Argo CD's UI cannot show its diffs, which take over %zuMi: split the Application, or raise the "
                    "controller's memory limit",
                    max_size / MIB);
            app_cache_delete_resources(cache, comparison->context.instance);
            *bytes = draft.size + draft.text.len;
            return NULL;
        }
    }
    buf_add_char(&draft.text, ']');
    *bytes = draft.size + draft.text.len;
    app_cache_put_resources(cache, comparison->context.instance, &draft);
    return NULL;
}

void redis_entries_put_nothing(AppCache *cache, const char *instance)
{
    app_cache_put_tree(cache, instance, STR("{}"));
    app_cache_delete_resources(cache, instance);
}

static size_t count_apps(const Apps *apps, uint64_t server)
{
    size_t count = 0;
    for (MapIter it = map_iter(apps_all(apps)); map_next(&it);)
        count += ((const App *)it.value)->cluster == server;
    return count;
}

void redis_entries_put_clusters(AppCache *cache, const Clusters *clusters, const Apps *apps)
{
    for (MapIter it = map_iter(clusters_all(clusters)); cache && map_next(&it);) {
        const Cluster *cluster = it.value;
        const KubeClient *client = live_client(cluster_live(cluster));
        LiveStats stats = live_stats(cluster_live(cluster));
        json_auto_t *info = json_pack("{s:I,s:{}}", "applicationsCount",
                                      (json_int_t)count_apps(apps, server_hash(it.key)), "cacheInfo");
        doc_set_str(info, "connectionState.status",
                    stats.failure                ? "Failed"
                    : cluster_is_listed(cluster) ? "Successful"
                                                 : "Unknown");
        doc_set_str(info, "connectionState.message", stats.failure ? stats.failure : "");
        doc_set_str(info, "connectionState.attemptedAt", time_format(clock_wall_s()).text);
        if (cluster_is_listed(cluster)) {
            AUTO_FREE char *version = text_printf("v%s", kube_server_version(client));
            doc_set_str(info, "serverVersion", version);
            doc_set_take(info, "apiVersions", json_incref((json_t *)kube_api_versions(client)));
        }
        if (cluster_is_listed(cluster) && !stats.failure)
            doc_set_take(info, "cacheInfo",
                         json_pack("{s:I,s:I,s:s}", "resourcesCount", (json_int_t)stats.objects, "apisCount",
                                   (json_int_t)stats.kinds, "lastCacheSyncTime", time_format(stats.synced_at).text));
        AUTO_FREE char *text = doc_dump(info);
        app_cache_put_cluster(cache, it.key, str_of(text));
    }
}
