#include "report/metrics.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "io/task.h"
#include "model/repository.h"

#define APP_LABELS "namespace", "name", "project"

static Metric syncs = {"argocd_app_sync_total", "Sync operations that ended.", METRIC_COUNTER,
                       .labels = {APP_LABELS, "dest_server", "phase", "dry_run"}};
static Metric sync_seconds = {"argocd_app_sync_duration_seconds_total", "Time that sync operations took.",
                              METRIC_COUNTER, .labels = {APP_LABELS, "dest_server"}};
static Metric reconciles = {"argocd_app_reconcile", "Seconds that a pass over an Application took.", METRIC_HISTOGRAM,
                            .labels = {"namespace", "dest_server"}, .bounds = {.25, .5, 1, 2, 4, 8, 16}};

void metrics_note_pass(const json_t *app, const char *server, int64_t took_ms)
{
    metric_observe(&reconciles, (double)took_ms / 1000, LABELS(app_namespace(app), server));
}

void metrics_note_operation(const json_t *app, const char *server, const json_t *state)
{
    int64_t started = 0, finished = 0;
    const char *const *labels = LABELS(app_namespace(app), app_name(app), app_project(app), server,
                                       doc_str(state, "phase"), operation_request(state).dry_run ? "true" : "false");
    metric_add(&syncs, 1, labels);
    if (time_parse(doc_str(state, "startedAt"), &started) && time_parse(doc_str(state, "finishedAt"), &finished))
        metric_add(&sync_seconds, (double)(finished - started), labels);
}

void metrics_forget_app(const App *app)
{
    Str ns, name;
    str_cut(str_of(app->key), '/', &ns, &name);
    AUTO_FREE char *ns_text = str_dup(ns);
    metric_forget(&syncs, LABELS(ns_text, name.ptr), 2);
    metric_forget(&sync_seconds, LABELS(ns_text, name.ptr), 2);
}

/* The samples of each gauge, which the text format wants together. */
typedef struct {
    Buf info, labels, conditions, orphans, differences;
} AppSamples;

static const Metric app_info = {"argocd_app_info", "The state of an Application.", METRIC_GAUGE,
                                .labels = {APP_LABELS, "autosync_enabled", "repo", "dest_server", "dest_namespace",
                                           "sync_status", "health_status", "operation"}};
static const Metric app_labels = {"argocd_app_labels", "Chosen labels of an Application.", METRIC_GAUGE,
                                  .labels = {APP_LABELS}};
static const Metric app_conditions = {"argocd_app_condition", "Conditions of chosen types.", METRIC_GAUGE,
                                      .labels = {APP_LABELS, "condition"}};
static const Metric app_orphans = {"argocd_app_orphaned_resources_count", "Orphans in the destination namespace.",
                                   METRIC_GAUGE, .labels = {APP_LABELS}};
static const Metric app_differs = {"flotilla_shadow_difference", "1 where the verdict differs from Argo CD's.",
                                   METRIC_GAUGE, .labels = {APP_LABELS}};

/* A sample of 1 with the metric's own labels, and then label_KEY for each of the keys. */
static void write_with_labels(Buf *out, const Metric *metric, const char *const *values, const StrList *keys,
                              const json_t *labels)
{
    if (keys->len == 0)
        return;
    buf_printf(out, "%s{", metric->name);
    for (size_t i = 0; metric->labels[i]; i++) {
        metric_write_label(out, metric->labels[i], values[i]);
        buf_add_char(out, ',');
    }
    for (size_t i = 0; i < keys->len; i++) {
        AUTO_FREE char *name = text_printf("label_%s", keys->items[i]);
        for (char *c = name; *c; c++)
            *c = (char)(isalnum((unsigned char)*c) ? *c : '_');
        metric_write_label(out, name, doc_key_str(labels, keys->items[i]));
        buf_add(out, i + 1 < keys->len ? "," : "} 1\n");
    }
}

static void sample_app(const ShardReport *shard, const MetricOptions *options, const AppReport *report,
                       const json_t *app, AppSamples *out)
{
    const App *entry = report->app;
    const char *ns = doc_str(app, "metadata.namespace"), *name = doc_str(app, "metadata.name"),
               *project = app_project(app);
    json_auto_t *sources = app_sources(app), *cluster = NULL;
    error_discard(config_cluster(shard->config, doc_get(app, "spec.destination"), &cluster));
    AUTO_FREE char *url = repository_display_url(doc_str(json_array_get(sources, 0), "repoURL"));
    AUTO_FREE char *repo = repository_normalize_url(url);
    metric_write_sample(&out->info, &app_info, 1,
                        LABELS(ns, name, project, app_sync_policy(app).automated ? "true" : "false", repo,
                               doc_str(cluster, "server"), doc_str(app, "spec.destination.namespace"),
                               sync_status_name(entry->sync),
                               health_name(entry->health == HEALTH_NONE ? HEALTH_UNKNOWN : entry->health),
                               entry->deleted     ? "delete"
                               : entry->operating ? "sync"
                                                  : ""));
    write_with_labels(&out->labels, &app_labels, LABELS(ns, name, project), &options->app_labels,
                      doc_get(app, "metadata.labels"));
    const StrList *types = &options->app_conditions;
    for (size_t i = 0; i < types->len; i++) {
        int count = 0;
        DOC_EACH(condition, doc_get(app, "status.conditions"))
            count += doc_is(condition, "type", types->items[i]);
        if (count > 0)
            metric_write_sample(&out->conditions, &app_conditions, count, LABELS(ns, name, project, types->items[i]));
    }
    metric_write_sample(&out->orphans, &app_orphans, (double)report->orphans, LABELS(ns, name, project));
    if (shard->shadow)
        metric_write_sample(&out->differences, &app_differs, report->difference.confirmed, LABELS(ns, name, project));
}

static void flush(Buf *out, const Metric *metric, Buf *samples)
{
    if (samples->len > 0)
        metric_write_header(out, metric);
    buf_append(out, buf_view(samples));
    buf_drop(samples);
}

static void collect_apps(const ShardReport *shard, const MetricOptions *options, Buf *out)
{
    AppSamples samples = {0};
    AUTO(strlist_drop) StrList instances = {0};
    for (MapIter it = map_iter(shard->owned); map_next(&it);)
        strlist_add(&instances, it.key);
    for (size_t i = 0; i < instances.len && !error_discard(task_share_loop()); i++) {
        const AppReport *report = map_get(shard->owned, instances.items[i]);
        json_auto_t *app = report ? doc_load(str_of(apps_kept_text(report->app))) : NULL;
        if (app)
            sample_app(shard, options, report, app, &samples);
    }
    flush(out, &app_info, &samples.info);
    flush(out, &app_labels, &samples.labels);
    flush(out, &app_conditions, &samples.conditions);
    flush(out, &app_orphans, &samples.orphans);
    flush(out, &app_differs, &samples.differences);
}

static void collect_clusters(const Clusters *clusters, const MetricOptions *options, Buf *out)
{
    static const Metric gauges[] = {
        {"argocd_cluster_info", "A cluster in use.", METRIC_GAUGE, .labels = {"server", "k8s_version", "name"}},
        {"argocd_cluster_connection_status", "1 if the cluster answers.", METRIC_GAUGE,
         .labels = {"server", "k8s_version"}},
        {"argocd_cluster_api_resources", "Kinds that are watched.", METRIC_GAUGE, .labels = {"server"}},
        {"argocd_cluster_api_resource_objects", "Objects in the index.", METRIC_GAUGE, .labels = {"server"}},
        {"argocd_cluster_cache_age_seconds", "Time since the first list, or -1.", METRIC_GAUGE, .labels = {"server"}},
        {"flotilla_live_bodies", "Objects that are kept whole.", METRIC_GAUGE, .labels = {"server"}},
        {"flotilla_live_body_bytes", "Memory of the objects that are kept whole.", METRIC_GAUGE, .labels = {"server"}},
    };
    static const Metric labels = {"argocd_cluster_labels", "Chosen labels of a cluster.", METRIC_GAUGE,
                                  .labels = {"server", "name"}};
    Buf samples[COUNT(gauges)] = {0}, label_samples = {0};
    for (MapIter it = map_iter(clusters_all(clusters)); map_next(&it);) {
        const Cluster *cluster = it.value;
        LiveStats stats = live_stats(cluster_live(cluster));
        const char *name = doc_str(cluster_entry(cluster), "name");
        AUTO_FREE char *version = cluster_is_listed(cluster)
                                      ? text_printf("v%s", kube_server_version(live_client(cluster_live(cluster))))
                                      : NULL;
        double values[] = {1,
                           cluster_is_listed(cluster) && !stats.failure,
                           (double)stats.kinds,
                           (double)stats.objects,
                           stats.synced_at ? (double)(clock_wall_s() - stats.synced_at) : -1,
                           (double)stats.bodies,
                           (double)stats.body_bytes};
        for (size_t i = 0; i < COUNT(gauges); i++)
            metric_write_sample(&samples[i], &gauges[i], values[i], LABELS(it.key, version, name));
        write_with_labels(&label_samples, &labels, LABELS(it.key, name), &options->cluster_labels,
                          doc_get(cluster_entry(cluster), "labels"));
    }
    for (size_t i = 0; i < COUNT(gauges); i++)
        flush(out, &gauges[i], &samples[i]);
    flush(out, &labels, &label_samples);
}

void metrics_write_shard(Buf *out, const ShardReport *shard, const MetricOptions *options)
{
    static const Metric depth = {"workqueue_depth", "Applications that wait for a pass.", METRIC_GAUGE,
                                 .labels = {"name", "controller"}};
    static const Metric owned = {"flotilla_applications", "Applications that this shard owns.", METRIC_GAUGE};
    static const Metric still = {"flotilla_standing_still", "1 while Argo CD's controller is also at work.",
                                 METRIC_GAUGE};
    collect_apps(shard, options, out);
    collect_clusters(shard->clusters, options, out);
    metric_write_header(out, &depth);
    metric_write_sample(out, &depth, (double)shard->queued_urgent,
                        LABELS("app_operation_processing_queue", "app_operation_processing_queue"));
    metric_write_sample(out, &depth, (double)shard->queued_other,
                        LABELS("app_reconciliation_queue", "app_reconciliation_queue"));
    metric_write_header(out, &owned);
    metric_write_sample(out, &owned, (double)map_count(shard->owned), NULL);
    metric_write_header(out, &still);
    metric_write_sample(out, &still, shard->standing_still, NULL);
}
