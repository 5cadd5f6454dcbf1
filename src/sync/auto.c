#include "sync/auto.h"

#include "base/clock.h"
#include "base/doc.h"
#include "model/app_view.h"
#include "model/window.h"
#include "sync/overtake.h"

enum { DEFAULT_RETRY_LIMIT = 5, MOST_SELECTED = 1000 };

static PRINTF_LIKE(2, 3) AutoSync verdict(AutoSyncVerdict kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AutoSync decision = {.verdict = kind, .reason = text_vprintf(format, args)};
    va_end(args);
    return decision;
}

/* holder is a status.sync or a syncResult. */
static char *revisions_text(const json_t *app, const json_t *holder, const char *separator)
{
    if (!app_has_multiple_sources(app))
        return text_dup(doc_str(holder, "revision"));
    AUTO(strlist_drop) StrList revisions = doc_to_strlist(doc_get(holder, "revisions"));
    return strlist_join(&revisions, separator);
}

/* holder is a syncResult or an entry of the history. */
static bool is_current(const AutoSyncInput *in, const json_t *holder, bool any_revision)
{
    bool many = app_has_multiple_sources(in->app);
    const char *revision = many ? "revisions" : "revision", *source = many ? "sources" : "source";
    return (any_revision || doc_equal_ignoring_empty(doc_get(holder, revision), doc_get(in->sync, revision))) &&
           doc_equal_ignoring_empty(doc_get(holder, source), doc_get(doc_get(in->app, "spec"), source));
}

/* A dry run writes nothing, so its failure stops nothing. */
static bool went_well(const json_t *state)
{
    return operation_phase(state) == OPERATION_SUCCEEDED || operation_request(state).dry_run;
}

static bool was_attempted(const AutoSyncInput *in)
{
    const json_t *state = app_operation_state(in->app), *result = doc_get(state, "syncResult");
    SyncRequest last = operation_request(state);
    if (overtake_is_marked(state))
        return false;
    if (!result && !last.dry_run)
        return operation_phase_is_final(operation_phase(state));
    if (in->manifests_unchanged && (went_well(state) || (last.selection && !last.automated)))
        return true;
    if (!last.dry_run && !is_current(in, result, in->revision_unchanged))
        return false;
    /* A dry run, or a person's sync of some objects, must not use up a commit's turn. */
    return request_is_whole(last) || is_current(in, app_last_deployment(in->app), false);
}

static int64_t self_heal_wait_ms(const AutoSyncInput *in, int64_t earlier_heals)
{
    const SelfHealBackoff *backoff = &in->backoff;
    int64_t delay = backoff->fixed_ms;
    if (backoff->initial_ms > 0) {
        int64_t cap = backoff->cap_ms > 0 ? backoff->cap_ms : 24 * HOUR_MS;
        delay = earlier_heals > 0 ? backoff->initial_ms : 0;
        for (int64_t i = 1; i < earlier_heals && backoff->factor > 1 && delay < cap; i++)
            delay = delay > cap / backoff->factor ? cap : delay * backoff->factor;
    }
    int64_t finished_s;
    if (!time_parse(doc_str(in->app, "status.operationState.finishedAt"), &finished_s))
        return delay;
    /* Another machine's clock may have written a time in our future. */
    return delay - MAX(in->now_ms - finished_s * SECOND_MS, 0);
}

static json_t *new_operation(const AutoSyncInput *in)
{
    SyncPolicy policy = app_sync_policy(in->app);
    json_t *operation = json_pack("{s:{s:b}}", "initiatedBy", "automated", true);
    json_t *sync = doc_ensure(operation, "sync");
    if (app_has_multiple_sources(in->app)) {
        doc_set_copy(sync, "sources", doc_get(in->app, "spec.sources"));
        doc_set_copy(sync, "revisions", doc_get(in->sync, "revisions"));
    } else {
        doc_set_copy(sync, "source", doc_get(in->app, "spec.source"));
        doc_set_nonempty(sync, "revision", doc_str(in->sync, "revision"));
    }
    if (policy.prune)
        doc_set_take(sync, "prune", json_true());
    if (json_array_size(policy.options) > 0)
        doc_set_copy(sync, "syncOptions", policy.options);
    doc_set_take(operation, "retry",
                 policy.retry ? json_deep_copy(policy.retry) : json_pack("{s:i}", "limit", DEFAULT_RETRY_LIMIT));
    /* A retry would move on to a commit that the dependencies have not reached. That commit overtakes it instead. */
    if (in->has_dependencies)
        doc_remove(operation, "retry.refresh");
    overtake_pass_on(app_operation_state(in->app), operation);
    return operation;
}

static json_t *resources_to_heal(const json_t *resources)
{
    json_t *selected = json_array();
    DOC_EACH(resource, resources) {
        if (sync_status_of(resource) == SYNC_SYNCED)
            continue;
        json_t *entry = json_pack("{s:s,s:s}", "kind", doc_str(resource, "kind"), "name", doc_str(resource, "name"));
        doc_set_nonempty(entry, "group", doc_str(resource, "group"));
        json_array_append_new(selected, entry);
    }
    return selected;
}

static void limit_to_drift(json_t *sync, const json_t *resources)
{
    json_auto_t *selected = resources_to_heal(resources);
    if (json_array_size(selected) <= MOST_SELECTED) {
        doc_set_copy(sync, "resources", json_array_size(selected) > 0 ? selected : NULL);
        return;
    }
    /* The Application holds the list twice, and has no room for a long one. These options have the same effect. */
    json_t *options = json_pack("[s]", "ApplyOutOfSyncOnly=true");
    json_array_extend(options, doc_get(sync, "syncOptions"));
    doc_set_take(sync, "syncOptions", options);
    doc_ensure(sync, "syncStrategy.apply");
}

static bool only_pruning_is_left(const json_t *resources)
{
    DOC_EACH(resource, resources)
        if (sync_status_of(resource) != SYNC_SYNCED && !doc_bool(resource, "requiresPruning"))
            return false;
    return true;
}

static const char *reason_to_rest(const AutoSyncInput *in)
{
    SyncPolicy policy = app_sync_policy(in->app);
    if (!policy.automated)
        return "Automated sync is off";
    if (app_operation(in->app))
        return "An operation is under way";
    if (app_is_deleted(in->app))
        return "The Application is being deleted";
    if (sync_status_of(in->sync) == SYNC_UNKNOWN)
        return "The sync status is unknown";
    /* The hooks of the sync that was overtaken have yet to run, even if no object differs. */
    if (overtake_is_marked(app_operation_state(in->app)))
        return NULL;
    if (sync_status_of(in->sync) == SYNC_SYNCED)
        return "Everything is in sync";
    if (!policy.prune && only_pruning_is_left(in->resources))
        return "Only pruning is left to do, and automated pruning is off";
    return NULL;
}

static AutoSync start(const AutoSyncInput *in, int64_t heal_count)
{
    AUTO_FREE char *revisions = revisions_text(in->app, in->sync, ", ");
    AutoSync decision = verdict(AUTO_SYNC_START, "Initiated automated sync to '%s'", revisions);
    decision.operation = new_operation(in);
    decision.is_self_heal = heal_count > 0;
    if (decision.is_self_heal) {
        doc_set_take(decision.operation, "sync.autoHealAttemptsCount", json_integer(heal_count));
        limit_to_drift(doc_get(decision.operation, "sync"), in->resources);
    }
    return decision;
}

/* Only the prunes, so that no hook runs again and no edit is undone. A long list takes several operations. */
static AutoSync start_owed_prunes(const AutoSyncInput *in)
{
    AutoSync decision = start(in, 0);
    json_t *selected = resources_to_heal(in->owed_prunes);
    while (json_array_size(selected) > MOST_SELECTED)
        json_array_remove(selected, MOST_SELECTED);
    doc_set_take(decision.operation, "sync.resources", selected);
    return decision;
}

/* Then what the failed sync could not write may have had that object in its way. */
static bool skipped_an_owed_prune(const AutoSyncInput *in, const json_t *state)
{
    DOC_EACH(result, doc_get(state, "syncResult.resources"))
        DOC_EACH(owed, doc_is(result, "status", "PruneSkipped") ? in->owed_prunes : NULL)
            if (doc_is(owed, "kind", doc_str(result, "kind")) && doc_is(owed, "name", doc_str(result, "name")))
                return true;
    return false;
}

static AutoSync decide_again(const AutoSyncInput *in)
{
    const json_t *state = app_operation_state(in->app);
    if (!went_well(state)) {
        if (skipped_an_owed_prune(in, state))
            return start(in, 0);
        AUTO_FREE char *revisions = revisions_text(in->app, doc_get(state, "syncResult"), " ");
        return verdict(AUTO_SYNC_ERROR, "Failed last sync attempt to [%s]: %s", revisions, doc_str(state, "message"));
    }
    if (json_array_size(in->owed_prunes) > 0)
        return start_owed_prunes(in);
    if (!app_sync_policy(in->app).self_heal)
        return verdict(AUTO_SYNC_NOTHING, "These manifests were synced already, and self-heal is off");
    int64_t heals = operation_request(state).heal_count;
    int64_t wait_ms = self_heal_wait_ms(in, heals);
    if (wait_ms <= 0)
        return start(in, heals + 1);
    AutoSync decision = verdict(AUTO_SYNC_WAIT, "Self-heal is backing off: heal number %lld is due in %s",
                                (long long)heals + 1, duration_format(wait_ms).text);
    decision.wait_ms = wait_ms;
    decision.is_self_heal = true;
    return decision;
}

AutoSync auto_sync_decide(const AutoSyncInput *in)
{
    bool open = true;
    AUTO(error_drop) Error *err = NULL;
    if (in->project)
        err = window_allows_sync(in->project, in->app, false, in->now_ms / SECOND_MS, &open);
    const char *reason = reason_to_rest(in);
    if (!open) {
        AutoSync decision = reason ? verdict(AUTO_SYNC_BLOCKED, "%s", reason)
                                   : verdict(AUTO_SYNC_BLOCKED, "A sync window forbids automated syncs%s%s",
                                             err ? ": " : "", err ? err->message : "");
        decision.wait_ms = reason ? 0 : window_recheck_ms(in->now_ms);
        return decision;
    }
    if (reason)
        return verdict(AUTO_SYNC_NOTHING, "%s", reason);
    if (in->failed_before && !request_is_whole(operation_request(app_operation_state(in->app)))) {
        AUTO_FREE char *revisions = revisions_text(in->app, in->sync, " ");
        return verdict(AUTO_SYNC_ERROR, "Failed last sync attempt to [%s], before a dry run or a sync of some objects",
                       revisions);
    }
    if (!was_attempted(in))
        return start(in, 0);
    AutoSync decision = decide_again(in);
    decision.is_repeat = true;
    return decision;
}

void auto_sync_drop(AutoSync *decision)
{
    mem_drop(&decision->reason);
    json_decref(MOVE(decision->operation));
}
