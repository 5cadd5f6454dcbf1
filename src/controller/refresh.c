#include "controller/refresh.h"

#include "base/clock.h"
#include "base/log.h"
#include "compare/verdict.h"
#include "controller/autosync.h"
#include "controller/calm.h"
#include "controller/publish.h"
#include "controller/queue.h"
#include "controller/reconcile.h"
#include "model/app.h"

#define REFRESH_CONDITIONS                                                                         \
    "InvalidSpecError,UnknownError,ComparisonError,SharedResourceWarning,RepeatedResourceWarning," \
    "ExcludedResourceWarning,TrackingLabelWarning"
enum {
    FIRST_RETRY_MS = 1000,
    LONGEST_RETRY_MS = 30000,
    UNREACHABLE_GRACE_MS = 30000,
    REQUEST_GRACE_MS = 7000, /* outlasts the longest pause between tries at discovery or a watch */
};

static void set_statuses(Pass *pass, const char *sync, HealthStatus health)
{
    const char *was_sync = doc_str(pass->app, "status.sync.status"),
               *was_health = doc_str(pass->app, "status.health.status");
    if (!text_is(was_sync, sync))
        pass_event(pass, "ResourceUpdated", false, "Updated sync status: %s -> %s", was_sync, sync);
    if (!text_is(was_health, health_name(health))) {
        pass_event(pass, "ResourceUpdated", false, "Updated health status: %s -> %s", was_health, health_name(health));
        doc_set_str(pass->app, "status.health.lastTransitionTime", time_format(clock_wall_s()).text);
    }
    doc_set_str(pass->app, "status.sync.status", sync);
    doc_set_str(pass->app, "status.health.status", health_name(health));
}

static void set_conditions(Pass *pass, const char *types, const json_t *conditions)
{
    DOC_EACH(condition, conditions) {
        const char *type = doc_str(condition, "type");
        if (text_ends(type, "Error") &&
            !doc_is(condition, "message", condition_find(doc_get(pass->app, "status.conditions"), type)))
            log_app(LOG_WARN, pass->key, "%s: %s", type, doc_str(condition, "message"));
    }
    app_set_conditions(pass->app, types, conditions, clock_wall_s());
}

Error *refresh_check_published(Pass *pass)
{
    bool present = true;
    if (doc_annotation(pass->app, REFRESH_ANNOTATION))
        TRY(app_cache_confirm(pass->controller->cache, pass->instance, &present));
    if (!present) {
        pass->entry->work->published = 0;
        calm_end(pass->entry);
    }
    return NULL;
}

/* Whoever asked for the refresh reads Redis as soon as the annotation has gone. */
static Error *answer_request(Pass *pass)
{
    if (!doc_annotation(pass->app, REFRESH_ANNOTATION))
        return NULL;
    TRY(app_cache_flush(pass->controller->cache, pass->instance));
    json_t *annotations = doc_get(pass->app, "metadata.annotations");
    json_object_del(annotations, REFRESH_ANNOTATION);
    json_object_del(annotations, "argocd.argoproj.io/hydrate");
    pass->entry->work->hard_refresh_begun = false;
    return NULL;
}

static Error *refuse(Pass *pass)
{
    set_conditions(pass, "InvalidSpecError,UnknownError", pass->problems);
    set_statuses(pass, "Unknown", HEALTH_UNKNOWN);
    publish_nothing(pass);
    return answer_request(pass);
}

/* A cluster that failed its last try may be back, so a refresh request sits out the next before it spoils a status. */
static bool request_awaits_cluster(Pass *pass, const Comparison *comparison)
{
    AppWork *work = pass->entry->work;
    if (!comparison->unreachable || !doc_annotation(pass->app, REFRESH_ANNOTATION) ||
        !app_compared_sources(pass->app) || doc_is(pass->app, "status.sync.status", "Unknown")) {
        work->request_since_ms = 0;
        return false;
    }
    work->request_since_ms = work->request_since_ms ? work->request_since_ms : clock_ms();
    return clock_ms() - work->request_since_ms < REQUEST_GRACE_MS;
}

/* Plans another try after an outage, and tells whether to keep quiet about it for now. */
static bool within_grace(Pass *pass, const Comparison *comparison, bool demanded)
{
    AppWork *work = pass->entry->work;
    bool awaited = request_awaits_cluster(pass, comparison);
    if (!comparison_met_outage(comparison)) {
        if (work->fresh_since_ms >= work->outage_since_ms)
            work->outage_since_ms = 0;
        return false;
    }
    int64_t now = clock_ms();
    work->outage_since_ms = work->outage_since_ms ? work->outage_since_ms : now;
    int64_t lasted = now - work->outage_since_ms;
    queue_wake_in(pass->entry, comparison->transient ? WANT_POLL : WANT_COMPARE,
                  awaited ? FIRST_RETRY_MS : MIN(MAX(lasted / 2, FIRST_RETRY_MS), LONGEST_RETRY_MS));
    int64_t grace = comparison->transient ? pass->options->repo_error_grace_ms : UNREACHABLE_GRACE_MS;
    if (!awaited && (demanded || lasted >= grace))
        return false;
    const char *cause = comparison_failure(comparison);
    log_app(lasted == 0 ? LOG_WARN : LOG_DEBUG, pass->key, "keeping the last status for now: %s", cause);
    text_set(&work->waiting, arena_printf(&pass->arena, "another try after: %s", cause));
    /* Meanwhile drift is healed to the last revision known. */
    if (comparison->transient && work->fresh_since_ms != work->resolved_since_ms) {
        work->fresh_since_ms = work->resolved_since_ms;
        queue_wake(pass->entry, WANT_COMPARE, LANE_NORMAL);
    }
    return true;
}

static void set_list(json_t *app, const char *path, const json_t *array)
{
    doc_set_copy(app, path, json_array_size(array) > 0 ? array : NULL);
}

static void mark_unknown(json_t *resources)
{
    DOC_EACH(resource, resources)
        if (doc_get(resource, "status"))
            doc_set_str(resource, "status", "Unknown");
}

static void stage_verdict(Pass *pass, const Comparison *comparison, const Verdict *verdict)
{
    json_t *app = pass->app;
    bool multiple = app_has_multiple_sources(app);
    set_conditions(pass, REFRESH_CONDITIONS, comparison->conditions);
    set_statuses(pass, doc_str(verdict->sync, "status"), verdict->health);
    doc_set_copy(app, "status.sync", verdict->sync);
    /* Other shards read the list to know what this Application wants, and an outage does not change that. */
    if (comparison_met_outage(comparison))
        mark_unknown(doc_get(app, "status.resources"));
    else
        set_list(app, "status.resources", verdict->resources);
    set_list(app, "status.sourceTypes", multiple ? comparison->source_types : NULL);
    doc_set_nonempty(app, "status.sourceType",
                     multiple ? NULL : doc_str(json_array_get(comparison->source_types, 0), ""));
    doc_set_str(app, "status.controllerNamespace", pass->controller->ns);
    doc_set_str(app, "status.resourceHealthSource", pass->options->persist_resource_health ? NULL : "appTree");
}

/* Other shards take the revision as the commit that has been looked at, and prune by it. In an outage none was. */
static void keep_last_revision(const json_t *app, const Comparison *comparison, Verdict *verdict)
{
    if (!comparison_met_outage(comparison) || !app_compared_sources(app))
        return;
    doc_set_copy(verdict->sync, "revision", doc_get(app, "status.sync.revision"));
    doc_set_copy(verdict->sync, "revisions", doc_get(app, "status.sync.revisions"));
}

static bool revision_moved(const json_t *app, const Verdict *verdict)
{
    const json_t *shown = doc_get(app, "status.sync");
    return !doc_is(shown, "revision", doc_str(verdict->sync, "revision")) ||
           !doc_equal_ignoring_empty(doc_get(shown, "revisions"), doc_get(verdict->sync, "revisions"));
}

/* Clients take an operation for done only once reconciledAt has caught up with it. */
static bool trails_operation(const json_t *app)
{
    return !doc_get(app, "operation") &&
           strcmp(doc_str(app, "status.reconciledAt"), doc_str(app, "status.operationState.finishedAt")) < 0;
}

Error *refresh_app(Pass *pass, bool poll)
{
    json_t *app = pass->app;
    int64_t began_s = clock_wall_s(), reconciled_s = 0;
    bool reconciled = time_parse(doc_str(app, "status.reconciledAt"), &reconciled_s);
    if (pass->entry->work->poll_at_ms == 0)
        queue_schedule_poll(pass->entry, reconciled ? reconciled_s : began_s);
    if (pass->invalid)
        return refuse(pass);

    bool demanded = doc_annotation(app, REFRESH_ANNOTATION) || !app_compared_sources(app) || !reconciled;
    CompareRequest request = {COMPARE_REFRESH,
                              .local_manifests = doc_get(app, "status.operationState.operation.sync.manifests")};
    Comparison *comparison = NULL;
    TRY(compare_app(pass, &request, &comparison));
    if (within_grace(pass, comparison, demanded))
        return NULL;
    Verdict verdict = verdict_reach(comparison, pass->options->persist_resource_health);
    keep_last_revision(app, comparison, &verdict);
    TRY(publish_comparison(pass, comparison, verdict.resources));
    if (poll || demanded || !app_compared_destination(app) || revision_moved(app, &verdict) || trails_operation(app)) {
        doc_set_str(app, "status.reconciledAt", time_format(began_s).text);
        queue_schedule_poll(pass->entry, began_s);
    }
    stage_verdict(pass, comparison, &verdict);
    pass->entry->work->compared_content = comparison->failed ? 0 : comparison->content;
    if (!comparison->failed)
        deletion_stage_finalizers(pass, comparison->hooks);
    autosync_stage(pass, comparison, &verdict);
    app_normalize_spec(app);
    calm_judge(pass, comparison);
    return answer_request(pass);
}

Error *refresh_tree(Pass *pass)
{
    return publish_tree(pass, doc_get(pass->app, "status.resources"));
}
