#include "sync/auto.h"

#include "base/clock.h"
#include "base/doc.h"
#include "model/app.h"
#include "model/window.h"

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

static bool was_attempted(const AutoSyncInput *in)
{
    const json_t *state = doc_get(in->app, "status.operationState"), *result = doc_get(state, "syncResult");
    if (!result)
        return doc_is(state, "phase", "Succeeded") || doc_is(state, "phase", "Failed") ||
               doc_is(state, "phase", "Error");
    bool many = app_has_multiple_sources(in->app);
    const char *revision = many ? "revisions" : "revision", *source = many ? "sources" : "source";
    if (!in->revision_unchanged && !doc_equal_ignoring_empty(doc_get(result, revision), doc_get(in->sync, revision)))
        return false;
    return doc_equal_ignoring_empty(doc_get(result, source), doc_get(doc_get(in->app, "spec"), source));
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
    const json_t *policy = doc_get(in->app, "spec.syncPolicy"), *retry = doc_get(policy, "retry");
    json_t *operation = json_pack("{s:{s:b}}", "initiatedBy", "automated", true);
    json_t *sync = doc_ensure(operation, "sync");
    if (app_has_multiple_sources(in->app)) {
        doc_set_copy(sync, "sources", doc_get(in->app, "spec.sources"));
        doc_set_copy(sync, "revisions", doc_get(in->sync, "revisions"));
    } else {
        doc_set_copy(sync, "source", doc_get(in->app, "spec.source"));
        doc_set_nonempty(sync, "revision", doc_str(in->sync, "revision"));
    }
    if (doc_bool(policy, "automated.prune"))
        doc_set_take(sync, "prune", json_true());
    if (json_array_size(doc_get(policy, "syncOptions")) > 0)
        doc_set_copy(sync, "syncOptions", doc_get(policy, "syncOptions"));
    doc_set_take(operation, "retry", retry ? json_deep_copy(retry) : json_pack("{s:i}", "limit", DEFAULT_RETRY_LIMIT));
    return operation;
}

static json_t *resources_to_heal(const json_t *resources)
{
    json_t *selected = json_array();
    DOC_EACH(resource, resources) {
        if (doc_is(resource, "status", "Synced"))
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
        if (!doc_is(resource, "status", "Synced") && !doc_bool(resource, "requiresPruning"))
            return false;
    return true;
}

static bool all_would_be_pruned(const json_t *resources)
{
    DOC_EACH(resource, resources)
        if (!doc_bool(resource, "requiresPruning"))
            return false;
    return true;
}

static const char *reason_to_rest(const AutoSyncInput *in)
{
    const json_t *automated = doc_get(in->app, "spec.syncPolicy.automated");
    if (!automated || json_is_false(doc_get(automated, "enabled")))
        return "Automated sync is off";
    if (doc_get(in->app, "operation"))
        return "An operation is under way";
    if (doc_get(in->app, "metadata.deletionTimestamp"))
        return "The Application is being deleted";
    if (doc_is(in->sync, "status", "Synced"))
        return "Everything is in sync";
    if (!doc_is(in->sync, "status", "OutOfSync"))
        return "The sync status is unknown";
    if (!doc_bool(automated, "prune") && only_pruning_is_left(in->resources))
        return "Only pruning is left to do, and automated pruning is off";
    return NULL;
}

static AutoSync start(const AutoSyncInput *in, int64_t heal_count)
{
    const json_t *automated = doc_get(in->app, "spec.syncPolicy.automated");
    if (doc_bool(automated, "prune") && !doc_bool(automated, "allowEmpty") && all_would_be_pruned(in->resources)) {
        AUTO_FREE char *revisions = revisions_text(in->app, in->sync, " ");
        return verdict(AUTO_SYNC_ERROR, "Skipping sync attempt to [%s]: auto-sync will wipe out all resources",
                       revisions);
    }
    AUTO_FREE char *revisions = revisions_text(in->app, in->sync, ", ");
    AutoSync decision = verdict(AUTO_SYNC_START, "Initiated automated sync to '%s'", revisions);
    decision.operation = new_operation(in);
    if (heal_count > 0) {
        doc_set_take(decision.operation, "sync.autoHealAttemptsCount", json_integer(heal_count));
        limit_to_drift(doc_get(decision.operation, "sync"), in->resources);
    }
    return decision;
}

static AutoSync decide_again(const AutoSyncInput *in)
{
    const json_t *state = doc_get(in->app, "status.operationState");
    if (!doc_is(state, "phase", "Succeeded")) {
        AUTO_FREE char *revisions = revisions_text(in->app, doc_get(state, "syncResult"), " ");
        return verdict(AUTO_SYNC_ERROR, "Failed last sync attempt to [%s]: %s", revisions, doc_str(state, "message"));
    }
    if (!doc_bool(in->app, "spec.syncPolicy.automated.selfHeal"))
        return verdict(AUTO_SYNC_NOTHING, "This revision was synced already, and self-heal is off");
    int64_t heals = MIN(MAX(doc_int(state, "operation.sync.autoHealAttemptsCount"), 0), INT32_MAX);
    int64_t wait_ms = self_heal_wait_ms(in, heals);
    if (wait_ms <= 0)
        return start(in, heals + 1);
    AutoSync decision = verdict(AUTO_SYNC_WAIT, "Self-heal is backing off: heal number %lld is due in %s",
                                (long long)heals + 1, duration_format(wait_ms).text);
    decision.wait_ms = wait_ms;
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
    return was_attempted(in) ? decide_again(in) : start(in, 0);
}

void auto_sync_drop(AutoSync *decision)
{
    mem_drop(&decision->reason);
    json_decref(MOVE(decision->operation));
}
