#include "controller/refresh.h"

#include "base/clock.h"
#include "base/log.h"
#include "controller/autosync.h"
#include "controller/cascade.h"
#include "controller/comparison.h"
#include "controller/drift_watch.h"
#include "controller/missing_plugin.h"
#include "controller/publish.h"
#include "controller/review.h"
#include "controller/status.h"
#include "io/task.h"
#include "model/leftovers.h"

#define REFRESH_CONDITIONS                                                                         \
    "InvalidSpecError,UnknownError,ComparisonError,SharedResourceWarning,RepeatedResourceWarning," \
    "ExcludedResourceWarning," LEFTOVERS_CONDITION

enum { UNSURE_RETRY_MS = 5000 };

static void set_statuses(Pass *pass, SyncStatus status, HealthStatus health)
{
    const char *sync = sync_status_name(status);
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
        if (text_ends(type, "Error") && !doc_is(condition, "message", app_condition(pass->app, type)))
            log_app(LOG_WARN, pass->key, "%s: %s", type, doc_str(condition, "message"));
    }
    app_set_conditions(pass->app, types, conditions, clock_wall_s());
}

/* Whoever asked for the refresh reads Redis as soon as the annotation has gone. */
static Error *answer_request(Pass *pass)
{
    if (app_refresh_request(pass->app) != REFRESH_NONE)
        TRY(app_cache_flush(pass->services->cache, pass->instance));
    status_answer_refresh(pass, pass->app);
    return NULL;
}

static Error *refuse(Pass *pass)
{
    set_conditions(pass, "InvalidSpecError,UnknownError", pass->problems);
    set_statuses(pass, SYNC_UNKNOWN, HEALTH_UNKNOWN);
    publish_nothing(pass);
    return answer_request(pass);
}

/* Plans another try after an outage, and tells whether to keep quiet about it for now. */
static bool keeps_last_status(Pass *pass, const Comparison *comparison, bool demanded)
{
    Owned *owned = pass->owned;
    OutageFacts facts = {
        .kind = comparison->transient     ? OUTAGE_SOURCE
                : comparison->unreachable ? OUTAGE_CLUSTER
                                          : OUTAGE_NONE,
        .now_ms = clock_ms(),
        .asked_ms = owned->freshness.wanted_ms,
        .source_grace_ms = pass->options->repo_error_grace_ms,
        .demanded = demanded,
        .request_may_wait = app_refresh_request(pass->app) != REFRESH_NONE && app_compared_sources(pass->app) &&
                            app_sync_status(pass->app) != SYNC_UNKNOWN,
    };
    OutageDecision decision = outage_note(&owned->outage, &facts);
    if (decision.retry_ms > 0)
        owned_wake_in(owned, comparison->transient ? WANT_POLL : WANT_COMPARE, decision.retry_ms);
    if (!decision.keep_status)
        return false;
    const char *cause = comparison_failure(comparison);
    log_app(decision.is_new ? LOG_WARN : LOG_DEBUG, pass->key, "keeping the last status for now: %s", cause);
    pass_expect(pass, (Wait){WAIT_RETRY, cause});
    if (comparison->transient && freshness_fall_back(&owned->freshness))
        owned_wake(owned, WANT_COMPARE, PRIORITY_NORMAL);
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
            doc_set_str(resource, "status", sync_status_name(SYNC_UNKNOWN));
}

/* A failure does not make a source forget that a plugin renders it: see missing_plugin.h. */
static void stage_source_types(json_t *app, const Comparison *comparison)
{
    json_auto_t *compared = sources_of(doc_get(app, "status.sync.comparedTo"));
    bool same_places = json_array_size(compared) == json_array_size(comparison->sources);
    DOC_EACH(source, comparison->sources)
        same_places = same_places && sources_are_in_one_place(source, json_array_get(compared, source_index));
    if (comparison->failed && same_places)
        return;
    bool multiple = app_has_multiple_sources(app);
    set_list(app, "status.sourceTypes", multiple ? comparison->source_types : NULL);
    doc_set_nonempty(app, "status.sourceType",
                     multiple ? NULL : doc_str(json_array_get(comparison->source_types, 0), ""));
}

static void stage_verdict(Pass *pass, const Comparison *comparison, const Verdict *verdict)
{
    json_t *app = pass->app;
    stage_source_types(app, comparison);
    set_conditions(pass, REFRESH_CONDITIONS, comparison->conditions);
    set_statuses(pass, sync_status_of(verdict->sync), verdict->health);
    doc_set_copy(app, "status.sync", verdict->sync);
    /* Other shards read the list to know what this Application wants, and an outage does not change that. */
    if (comparison_met_outage(comparison))
        mark_unknown(app_resources(app));
    else
        set_list(app, "status.resources", verdict->resources);
    doc_set_str(app, "status.controllerNamespace", kube_client_namespace(pass->services->client));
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
    return !app_operation(app) &&
           strcmp(doc_str(app, "status.reconciledAt"), doc_str(app, "status.operationState.finishedAt")) < 0;
}

static void stage_time(Pass *pass, int64_t reconciled_s)
{
    doc_set_str(pass->app, "status.reconciledAt", time_format(reconciled_s).text);
    owned_schedule_poll(pass->owned, reconciled_s);
}

/* Whether we would hear of anything that changes its verdict. A health script may read the clock. */
static bool is_watched(const Pass *pass, const Resource *resource)
{
    json_auto_t *indexed = live_lookup(pass->live, resource->key);
    return indexed && !health_has_script(pass->settings, resource->key.group, resource->key.kind);
}

static bool will_stay_synced(const Pass *pass, const Comparison *comparison)
{
    const json_t *app = pass->app;
    /* The same manifests may come from a commit that is not signed. */
    bool stays = app_sync_status(app) == SYNC_SYNCED && !app_operation(app) && !app_is_deleted(app) &&
                 json_array_size(comparison->conditions) == 0 && !pass->owned->published.diffs_due &&
                 !project_requires_signature(pass->project) &&
                 !operation_request(app_operation_state(app)).local_manifests;
    for (size_t i = 0; stays && i < comparison->count; i++)
        stays = is_watched(pass, &comparison->resources[i]);
    return stays;
}

static PassResult stage_comparison(Pass *pass, Comparison *comparison, bool moves_time, int64_t began_s)
{
    json_t *app = pass->app;
    Verdict verdict = verdict_reach(comparison, pass->options->persist_resource_health);
    /* A health check that was cancelled looks like one that failed. */
    PASS_TRY(pass_result(task_share_loop()));
    PASS_TRY(pass_result(drift_watch_look(pass, comparison)));
    keep_last_revision(app, comparison, &verdict);
    PASS_TRY(pass_result(publish_comparison(pass, comparison, verdict.resources)));
    if (moves_time || !app_compared_destination(app) || revision_moved(app, &verdict) || trails_operation(app))
        stage_time(pass, began_s);
    stage_verdict(pass, comparison, &verdict);
    status_stage_compared(pass, comparison->failed ? 0 : comparison->content);
    if (!comparison->failed)
        cascade_stage_finalizers(pass, comparison->hooks);
    bool had_operation = app_operation(app) != NULL;
    PASS_TRY(autosync_stage(pass, comparison, &verdict));
    PASS_TRY(pass_result(publish_diffs(pass, comparison, !had_operation && app_operation(app))));
    app_normalize_spec(app);
    pass->found_synced = will_stay_synced(pass, comparison);
    return pass_result(answer_request(pass));
}

PassResult refresh_app(Pass *pass, bool poll)
{
    json_t *app = pass->app;
    int64_t began_s = clock_wall_s(), reconciled_s = 0;
    bool reconciled = time_parse(doc_str(app, "status.reconciledAt"), &reconciled_s);
    if (!owned_has_poll(pass->owned))
        owned_schedule_poll(pass->owned, reconciled ? reconciled_s : began_s);
    if (pass->invalid)
        return pass_result(refuse(pass));
    if (app_sync_status(app) == SYNC_SYNCED)
        review_note_base(pass, arena_json_take(&pass->arena, revisions_of(doc_get(app, "status.sync"))));

    bool demanded = app_refresh_request(app) != REFRESH_NONE || !app_compared_sources(app) || !reconciled;
    ManifestsRequest request = {.local_manifests = operation_request(app_operation_state(app)).local_manifests};
    Comparison *comparison = NULL;
    PASS_TRY(comparison_make(pass, &request, &comparison));
    preview_offer(pass->services->previews, pass->owned->app->uid, comparison);
    if (comparison->retry)
        pass_again_in(pass, UNSURE_RETRY_MS);
    if (keeps_last_status(pass, comparison, demanded))
        return pass_result(NULL);
    return stage_comparison(pass, comparison, poll || demanded, began_s);
}

void refresh_confirm(Pass *pass, const json_t *revisions)
{
    bool multiple = app_has_multiple_sources(pass->app);
    doc_set_copy(pass->app, multiple ? "status.sync.revisions" : "status.sync.revision",
                 multiple ? revisions : json_array_get(revisions, 0));
    stage_time(pass, clock_wall_s());
    status_answer_refresh(pass, pass->app);
    pass->found_synced = true;
}
