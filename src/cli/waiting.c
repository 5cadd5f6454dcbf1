/* Each rule looks for one cause. They run from what stops everything to what is merely slow, and the first to find its
 * cause speaks. Times are absolute, so that --watch prints only when something has happened. */
#include "cli/waiting.h"

#include "base/clock.h"
#include "model/app_view.h"
#include "model/hold.h"
#include "model/wait.h"
#include "model/window.h"
#include "sync/auto.h"
#include "sync/deletion_marks.h"
#include "sync/state.h"

#define NOT_THIS ((Waiting){0})
enum { WINDOW_LOOKAHEAD_MINUTES = 24 * 60 };

static PRINTF_LIKE(3, 4) Waiting say(const WaitingFacts *facts, const char *kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *rest = text_vprintf(format, args);
    va_end(args);
    Str trimmed = str_trim(str_of(rest));
    return (Waiting){kind, text_printf("%s " STR_FMT "%s", doc_str(facts->app, "metadata.name"), STR_ARG(trimmed),
                                       str_ends(trimmed, ".") ? "" : ".")};
}

static char *ordinal(long long n)
{
    static const char *const words[] = {"first", "second", "third", "fourth", "fifth"};
    static const char *const suffixes[] = {"th", "st", "nd", "rd"};
    if (n >= 1 && n <= (long long)COUNT(words))
        return text_dup(words[n - 1]);
    return text_printf("%lld%s", n, suffixes[n < 0 || n % 100 / 10 == 1 || n % 10 > 3 ? 0 : n % 10]);
}

static Waiting for_shard(const WaitingFacts *f)
{
    if (annotations_skip_reconcile(doc_get(f->app, "metadata.annotations")))
        return say(f, "person", "is left alone, as it has the annotation " SKIP_RECONCILE_ANNOTATION);
    if (f->shards_unknown)
        return NOT_THIS;
    if (f->owner_is_silent && f->others_live)
        return say(f, "handover",
                   "waits for a handover: shard %s is down, and another takes over when its Lease expires", f->owner);
    if (f->owner_is_silent)
        return say(f, "shard", "waits for a shard: shard %s is down, and no other is running", f->owner);
    if (!f->owner && !f->others_live)
        return say(f, "shard",
                   "waits for a shard, as none is running: start Flotilla, or select its namespace with -n");
    if (f->owner && f->target)
        return say(f, "handover", "waits for a handover from shard %s to shard %s", f->owner, f->target);
    if (!f->owner)
        return say(f, "handover", "waits for a handover to %s%s", f->target ? "shard " : "a shard",
                   f->target ? f->target : "");
    if (doc_get(f->answer, "problem"))
        return say(f, "shard", "waits for shard %s: %s", f->owner, doc_str(f->answer, "problem"));
    if (f->answer && !doc_bool(f->answer, "owned"))
        return say(f, "handover", "waits for a handover: shard %s has yet to take it up", f->owner);
    return NOT_THIS;
}

static Waiting for_plugin(const WaitingFacts *f)
{
    const json_t *run = doc_get(f->answer, "plugin");
    const char *name = doc_str(run, "name"), *reason = doc_str(run, "reason");
    if (!run)
        return NOT_THIS;
    if (!doc_get(run, "position"))
        return say(f, "plugin", "waits for plugin %s, which is rendering it%s%s", name, *reason ? ": " : "", reason);
    AUTO_FREE char *place = ordinal(doc_int(run, "position"));
    return say(f, "plugin", "is %s in the queue of plugin %s%s%s", place, name, *reason ? ", held back by " : "",
               reason);
}

static Waiting for_window(const WaitingFacts *f, bool manual)
{
    const char *project = app_project(f->app);
    int64_t minute = f->now_ms / MINUTE_MS;
    for (int64_t ahead = 1; f->project && ahead <= WINDOW_LOOKAHEAD_MINUTES; ahead++) {
        bool open = false;
        AUTO(error_drop) Error *err = window_allows_sync(f->project, f->app, manual, (minute + ahead) * 60, &open);
        if (err)
            return say(f, "window", "waits for a sync window of Project %s to be corrected: %s", project, err->message);
        if (open)
            return say(f, "window", "waits for a sync window of Project %s, which allows a sync from %s", project,
                       time_format((minute + ahead) * 60).text);
    }
    return say(f, "window", "waits for a sync window of Project %s%s", project,
               f->project ? ", which allows no sync in the next 24 hours" : "");
}

static Waiting for_retry(const WaitingFacts *f, const json_t *state)
{
    json_auto_t *copy = json_deep_copy(state);
    int64_t due_ms = f->now_ms + operation_resume(copy, 0, f->now_ms), limit = doc_int(state, "operation.retry.limit");
    AUTO_FREE char *of = limit > 0 ? text_printf(" of %lld", (long long)limit) : text_dup("");
    return say(f, "retry", "waits for retry %lld%s at %s, as its sync failed: %s",
               (long long)doc_int(state, "retryCount"), of, time_format(due_ms / SECOND_MS).text,
               doc_str(state, "message"));
}

static const json_t *find_resource(const json_t *resources, Str group, Str kind, Str name)
{
    const json_t *found = NULL;
    DOC_EACH(resource, resources)
        if (str_is(group, doc_str(resource, "group")) && str_is(kind, doc_str(resource, "kind")) &&
            str_is(name, doc_str(resource, "name")) && (!found || doc_is(resource, "hookPhase", "Running")))
            found = resource;
    return found;
}

static Waiting for_object(const WaitingFacts *f, Wait wait)
{
    Str id, group, kind, name;
    str_cut(str_of(wait.subject), '/', &group, &id);
    str_cut(id, '/', &kind, &name);
    const json_t *resource = find_resource(doc_get(f->app, "status.resources"), group, kind, name);
    const json_t *result =
        find_resource(doc_get(f->app, "status.operationState.syncResult.resources"), group, kind, name);
    bool is_hook = doc_get(result, "hookType") || doc_bool(resource, "hook");
    AUTO_FREE char *step = is_hook    ? text_printf("%s%shook ", doc_str(result, "syncPhase"), result ? " " : "")
                           : resource ? text_printf("wave %lld's ", (long long)doc_int(resource, "syncWave"))
                                      : text_dup("");
    AUTO_FREE char *others = wait.others > 0 ? text_printf(" and %zu more", wait.others) : text_dup("");
    AUTO_FREE char *subject = text_printf("%s" STR_FMT " " STR_FMT "%s", step, STR_ARG(kind), STR_ARG(name), others);
    AUTO_FREE char *what = wait_describe((Wait){wait.kind, subject});
    const char *health = doc_str(resource, "health.message");
    return say(f, wait_category(wait.kind), "waits for %s%s%s", what, *health ? ": " : "", health);
}

static Waiting for_reason(const WaitingFacts *f, Wait wait)
{
    switch (wait.kind) {
    case WAIT_NONE:
        return NOT_THIS;
    case WAIT_WINDOW:
        return for_window(f, !operation_request(app_operation_state(f->app)).automated);
    case WAIT_HEALTH:
    case WAIT_HOOK:
    case WAIT_HOOK_DELETION:
    case WAIT_DELETION:
        return for_object(f, wait);
    default: {
        AUTO_FREE char *what = wait_describe(wait);
        return say(f, wait_category(wait.kind), "waits for %s", what);
    }
    }
}

static Waiting for_pass(const WaitingFacts *f)
{
    return for_reason(f, wait_from_json(doc_get(f->answer, "wait")));
}

/* Where the shard gave no reason, the results still show what is running. */
static Waiting for_running_task(const WaitingFacts *f, const json_t *state)
{
    const json_t *first = NULL;
    size_t count = 0;
    DOC_EACH(result, doc_get(state, "syncResult.resources")) {
        if (operation_phase_parse(doc_str(result, "hookPhase")) != OPERATION_RUNNING)
            continue;
        if (count++ == 0 || (doc_get(result, "hookType") && !doc_get(first, "hookType")))
            first = result;
    }
    if (!first)
        return NOT_THIS;
    AUTO_FREE char *subject =
        text_printf("%s/%s/%s", doc_str(first, "group"), doc_str(first, "kind"), doc_str(first, "name"));
    return for_object(f, (Wait){doc_get(first, "hookType") ? WAIT_HOOK : WAIT_HEALTH, subject, count - 1});
}

static Waiting for_confirmation(const WaitingFacts *f, int64_t since_s, bool only_prunes)
{
    DOC_EACH(resource, deletion_approval_s(f->app) < since_s ? app_resources(f->app) : NULL)
        if (doc_bool(resource, "requiresDeletionConfirmation") &&
            (!only_prunes || doc_bool(resource, "requiresPruning")))
            return say(f, "person", "waits for the deletion of %s %s to be confirmed: run `flotilla confirm %s/%s`",
                       doc_str(resource, "kind"), doc_str(resource, "name"), app_namespace(f->app), app_name(f->app));
    return NOT_THIS;
}

static Waiting for_operation(const WaitingFacts *f)
{
    const json_t *state = app_operation_state(f->app);
    if (!app_operation(f->app))
        return NOT_THIS;
    if (operation_phase(state) == OPERATION_TERMINATING)
        return say(f, "sync", "waits for its sync to be terminated");
    if (operation_phase(state) != OPERATION_RUNNING)
        return say(f, "sync", "waits for its sync to start");
    if (operation_awaits_retry(state))
        return for_retry(f, state);
    SyncRequest request = operation_request(state);
    bool open = true;
    if (f->project)
        error_discard(window_allows_operation(f->project, f->app, !request.automated, operation_started_s(state),
                                              f->now_ms / SECOND_MS, &open));
    Waiting waiting = open ? for_running_task(f, state) : for_window(f, !request.automated);
    if (!waiting.kind && request.prune)
        waiting = for_confirmation(f, operation_started_s(state), true);
    const char *message = doc_str(state, "message");
    return waiting.kind ? waiting : say(f, "sync", "is syncing%s%s", *message ? ": " : "", message);
}

static Waiting for_deletion(const WaitingFacts *f)
{
    int64_t deleted_s = 0;
    if (!time_parse(doc_str(f->app, "metadata.deletionTimestamp"), &deleted_s))
        return NOT_THIS;
    if (app_condition(f->app, "DeletionError"))
        return say(f, "error", "cannot be deleted: %s", app_condition(f->app, "DeletionError"));
    Waiting waiting = for_confirmation(f, deleted_s, false);
    if (waiting.kind)
        return waiting;
    AUTO(strlist_drop) StrList finalizers = doc_to_strlist(doc_get(f->app, "metadata.finalizers"));
    AUTO_FREE char *names = strlist_join(&finalizers, ", ");
    return say(f, "deletion", "is being deleted, and waits for its finalizers: %s", names);
}

static Waiting for_comparison(const WaitingFacts *f)
{
    bool is_due = doc_annotation(f->app, REFRESH_ANNOTATION) || !app_compared_sources(f->app);
    if (is_due && doc_get(f->answer, "queued")) {
        AUTO_FREE char *place = ordinal(doc_int(f->answer, "queued"));
        return say(f, "comparison", "is %s in the queue of shard %s, to be compared", place, f->owner);
    }
    const char *error = app_comparison_error(f->app);
    if (error)
        return say(f, "error", "cannot be compared: %s", error);
    return is_due ? say(f, "comparison", "waits to be compared") : NOT_THIS;
}

static Waiting for_sync(const WaitingFacts *f)
{
    const json_t *status = doc_get(f->app, "status"), *heal = doc_get(f->answer, "selfHeal");
    if (app_sync_status(f->app) != SYNC_OUT_OF_SYNC)
        return NOT_THIS;
    if (f->hold && app_sync_policy(f->app).automated) {
        AUTO_FREE char *hold = hold_describe(f->hold);
        return for_reason(f, (Wait){hold_kind(f->hold) == HOLD_ROLLBACK ? WAIT_ROLLED_BACK : WAIT_PAUSED, hold});
    }
    AutoSyncInput input = {f->app,
                           f->project,
                           doc_get(status, "sync"),
                           doc_get(status, "resources"),
                           .backoff = SELF_HEAL_BACKOFF_DEFAULT,
                           .now_ms = f->now_ms};
    if (heal)
        input.backoff = (SelfHealBackoff){doc_int(heal, "initialMs"), doc_int(heal, "factor"), doc_int(heal, "capMs"),
                                          doc_int(heal, "fixedMs")};
    AUTO(auto_sync_drop) AutoSync decision = auto_sync_decide(&input);
    const char *shared = app_condition(f->app, "SharedResourceWarning");
    if (decision.verdict == AUTO_SYNC_BLOCKED && decision.wait_ms > 0)
        return for_window(f, false);
    if (decision.verdict == AUTO_SYNC_ERROR)
        return say(f, "error", "waits for a new commit or a manual sync: %s", decision.reason);
    if (app_condition(f->app, "SyncError"))
        return say(f, "person", "waits for a person: %s", app_condition(f->app, "SyncError"));
    if (decision.verdict == AUTO_SYNC_NOTHING || decision.verdict == AUTO_SYNC_BLOCKED)
        return say(f, "person", "is out of sync, and waits for a manual sync: %c%s", decision.reason[0] | ' ',
                   decision.reason + 1);
    if (shared)
        return say(f, "person", "is out of sync, and does not take an object back from another Application: %s",
                   shared);
    if (decision.verdict == AUTO_SYNC_WAIT)
        return say(f, "retry", "keeps drifting, and waits for its next self-heal at %s",
                   time_format((f->now_ms + decision.wait_ms) / SECOND_MS).text);
    return say(f, "sync", "is out of sync, and waits for its automated sync to start");
}

static Waiting for_health(const WaitingFacts *f)
{
    const char *health = doc_str(f->app, "status.health.status"), *sync = doc_str(f->app, "status.sync.status");
    if (text_is(health, "Healthy") && text_is(sync, "Synced"))
        return say(f, "nothing", "waits for nothing: it is Synced and Healthy");
    DOC_EACH(resource, text_is(health, "Healthy") ? NULL : doc_get(f->app, "status.resources")) {
        const char *message = doc_str(resource, "health.message");
        if (doc_is(resource, "health.status", health))
            return say(f, "health", "waits for %s %s, which is %s%s%s", doc_str(resource, "kind"),
                       doc_str(resource, "name"), health, *message ? ": " : "", message);
    }
    if (!text_is(sync, "Synced"))
        return say(f, "comparison", "waits to be compared");
    return say(f, "health", "is Synced, and waits to become healthy: it is %s", *health ? health : "Unknown");
}

Waiting waiting_find(const WaitingFacts *facts)
{
    static Waiting (*const rules[])(const WaitingFacts *) = {for_shard,    for_plugin,     for_pass, for_operation,
                                                             for_deletion, for_comparison, for_sync};
    for (size_t i = 0; i < COUNT(rules); i++) {
        Waiting waiting = rules[i](facts);
        if (waiting.kind)
            return waiting;
    }
    return for_health(facts);
}
