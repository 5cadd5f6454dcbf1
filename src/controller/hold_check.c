#include "controller/hold_check.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "controller/manifests.h"
#include "controller/render_requests.h"
#include "fleet/holds.h"
#include "io/task.h"
#include "sync/generated.h"
#include "sync/overtake.h"

enum { RETRY_MS = 10000, RENDERS_APART_MS = 1100, OPERATION_FOLLOWS_S = 60 };

static const char *own_namespace(const Pass *pass)
{
    return kube_client_namespace(pass->services->client);
}

/* Consumes err. The status is still worth storing, so only a cancellation fails the pass. */
static Error *wait_for_another_try(Pass *pass, Error *err, Wait *out)
{
    if (!err || err->kind == ERR_CANCELLED)
        return err;
    log_app(LOG_WARN, pass->key, "not syncing by itself for now: %s", err->message);
    *out = (Wait){WAIT_RETRY, arena_text(&pass->arena, err->message)};
    pass_again_in(pass, RETRY_MS);
    error_drop(&err);
    return NULL;
}

static Wait wait_of(Pass *pass, const json_t *hold)
{
    AUTO_FREE char *text = hold_describe(hold);
    return (Wait){hold_kind(hold) == HOLD_ROLLBACK ? WAIT_ROLLED_BACK : WAIT_PAUSED, arena_text(&pass->arena, text)};
}

/* Whether one source's renders differ in more than the fields that differ each time. Waits. */
static Error *source_differs(Pass *pass, const RenderRequest *request, const RenderResult *then,
                             const RenderResult *now, bool *differs)
{
    Str manifests = buf_view(&now->manifests);
    *differs = !str_eq(buf_view(&then->manifests), manifests);
    if (!*differs || now->source_type == SOURCE_DIRECTORY)
        return NULL;
    /* So that a time in whole seconds differs too. */
    TRY(task_sleep(RENDERS_APART_MS));
    AUTO(render_result_drop) RenderResult *again = NULL;
    TRY(render_request_try(pass, request, now->revision, &again));
    json_auto_t *generated = generated_find(manifests, buf_view(&again->manifests));
    json_auto_t *changed = generated_find(manifests, buf_view(&then->manifests));
    *differs = !generated_covers(generated, changed);
    return NULL;
}

/* Settles ROLLBACK_IN_DOUBT. Both are rendered now, so that nothing but Git can make the difference. */
static PassResult render_both(Pass *pass, const json_t *note, const json_t *now, bool *differ)
{
    if (!pass->may_render)
        return pass_wait(WAIT_SOURCE, NULL);
    Obtained later, earlier;
    PASS_TRY(manifests_read(pass, &(ManifestsRequest){.for_operation = true, .revisions = now}, &later));
    if (later.failure)
        return pass_result(error_copy(later.failure));
    PASS_TRY(manifests_read(pass, &(ManifestsRequest){.for_operation = true, .revisions = doc_get(note, "revisions")},
                            &earlier));
    /* It did not render before either, or a forced push has removed it. Any other failure may pass. */
    *differ = earlier.failure && (doc_bool(note, "broken") || earlier.failure->kind == ERR_NOT_FOUND);
    if (earlier.failure && !*differ)
        return pass_result(error_wrap(error_copy(earlier.failure), "rendering the revision that was rolled back"));
    for (size_t i = 0; !*differ && i < later.rendered->count; i++)
        PASS_TRY(pass_result(source_differs(pass, &later.requests[i], earlier.rendered->results[i],
                                            later.rendered->results[i], differ)));
    return pass_result(NULL);
}

/* What the record knows of the manifests that this rollback went back from. It follows the commits that change nothing,
 * so each is rendered beside the one before it at most. */
static json_t *note_for(Pass *pass, const json_t *hold)
{
    AUTO_FREE char *text = doc_dump(hold);
    const char *id = arena_printf(&pass->arena, "%" PRIx64, hash_fast(str_of(text), 0));
    if (!doc_is(pass->record, "held.id", id))
        doc_set_take(pass->record, "held",
                     json_pack("{s:s,s:s,s:o*}", "id", id, "sources", doc_str(hold, "sources"), "revisions",
                               json_deep_copy(doc_get(hold, "revisions"))));
    return doc_get(pass->record, "held");
}

/* content is NULL if it is not known. */
static void note_manifests(Pass *pass, json_t *note, const json_t *revisions, const char *content)
{
    AUTO_FREE char *sources = hold_sources_hash(pass->app);
    doc_set_str(note, "sources", sources);
    doc_set_copy(note, "revisions", revisions);
    doc_set_nonempty(note, "content", content);
    doc_remove(note, "broken");
}

/* A rollback's hold is set before its operation, and knows what Git has only once that has begun. */
static bool awaits_operation(const json_t *hold, const json_t *note)
{
    int64_t set_s = 0;
    return !doc_bool(note, "started") && time_parse(doc_str(hold, "at"), &set_s) &&
           llabs(clock_wall_s() - set_s) < OPERATION_FOLLOWS_S;
}

static PassResult review_rollback(Pass *pass, const Comparison *comparison, StoredHold *stored)
{
    json_t *note = note_for(pass, stored->hold);
    AUTO_FREE char *sources = hold_sources_hash(pass->app);
    HeldManifests then = {doc_str(note, "sources"), doc_get(note, "revisions"), doc_str(note, "content")};
    HeldManifests now = {sources, comparison->revisions, arena_printf(&pass->arena, "%" PRIx64, comparison->content)};
    if (comparison->failed) {
        if (!*then.content && !comparison_met_outage(comparison) && json_equal(then.revisions, now.revisions))
            doc_set_take(note, "broken", json_true());
        return pass_result(NULL);
    }
    RollbackVerdict verdict = rollback_judge(then, now);
    if (verdict != ROLLBACK_STANDS && app_operation(pass->app))
        return pass_result(NULL);
    if (verdict != ROLLBACK_STANDS && awaits_operation(stored->hold, note)) {
        pass_again_in(pass, RETRY_MS);
        return pass_result(NULL);
    }
    bool ends = verdict == ROLLBACK_ENDS;
    if (verdict == ROLLBACK_IN_DOUBT)
        PASS_TRY(render_both(pass, note, now.revisions, &ends));
    if (!ends) {
        note_manifests(pass, note, now.revisions, now.content);
        return pass_result(NULL);
    }
    PASS_TRY(pass_result(
        holds_replace(pass->services->client, own_namespace(pass), pass->app, stored, NULL, pass_may_write, pass)));
    pass_event(pass, "HoldLifted", false, "Automated sync resumes: the manifests have changed since the rollback");
    return pass_result(NULL);
}

static PassResult find_hold(Pass *pass, const Comparison *comparison, StoredHold *stored)
{
    PASS_TRY(pass_result(holds_read(pass->services->client, own_namespace(pass), pass->app, stored)));
    bool resolved = json_array_size(comparison->revisions) > 0;
    return hold_kind(stored->hold) == HOLD_ROLLBACK && resolved ? review_rollback(pass, comparison, stored)
                                                                : pass_result(NULL);
}

/* A rollback's hold is set just before its operation, and the two come by different watches. */
static bool watch_may_lack_it(const Pass *pass)
{
    const json_t *last = app_operation_state(pass->app);
    return (last && !operation_request(last).automated) || records_watch_fails(pass->services->records);
}

PassResult hold_check(Pass *pass, const Comparison *comparison, bool about_to_sync, Wait *out)
{
    *out = (Wait){0};
    AUTO(stored_hold_drop) StoredHold stored = {0};
    if ((about_to_sync && watch_may_lack_it(pass)) || doc_get(pass->record, "held") ||
        records_has_hold(pass->services->records, pass->app)) {
        PassResult result = find_hold(pass, comparison, &stored);
        if (result.outcome == PASS_WAIT)
            return result;
        if (result.error)
            return pass_result(wait_for_another_try(pass, result.error, out));
    }
    if (hold_kind(stored.hold) != HOLD_ROLLBACK)
        doc_remove(pass->record, "held");
    if (stored.hold)
        *out = wait_of(pass, stored.hold);
    return pass_result(NULL);
}

/* The status, from which the hold has its revisions, may be a poll behind. A commit that was pushed before the rollback
 * must not count as its fix. Nothing is rendered for this, and if Git cannot be asked, those revisions must do. */
static PassResult note_start(Pass *pass, const json_t *hold)
{
    json_t *note = note_for(pass, hold);
    if (doc_bool(note, "started"))
        return pass_result(NULL);
    json_auto_t *sources = app_sources(pass->app), *revisions = json_array();
    DOC_EACH(source, sources) {
        RenderRequest request = {0};
        if (error_discard(render_request_describe(pass, source, &request)))
            break;
        RevisionName name = {request.repo, source, source_view(source).target};
        RevisionAnswer answer =
            revisions_ask(pass->services->revisions, name, pass->owned->freshness.wanted_ms, pass->key);
        if (!answer.revision && !answer.error)
            return pass_wait(WAIT_REFS, "its source");
        if (answer.revision)
            json_array_append_new(revisions, doc_string(str_of(answer.revision)));
    }
    if (json_array_size(revisions) == json_array_size(sources) && !json_equal(revisions, doc_get(note, "revisions")))
        note_manifests(pass, note, revisions, NULL);
    doc_set_take(note, "started", json_true());
    return pass_result(NULL);
}

PassResult hold_check_operation(Pass *pass)
{
    json_t *state = app_operation_state(pass->app);
    const json_t *operation = app_operation(pass->app);
    SyncRequest request = sync_request_of(operation);
    const Records *records = pass->services->records;
    bool may_be_paused = request.automated && operation_awaits_retry(state) &&
                         (records_has_hold(records, pass->app) || records_watch_fails(records));
    bool may_roll_back = !request.automated && !request.dry_run && !operation_is_under_way(state) && pass->record &&
                         (doc_get(operation, "sync.revision") || doc_get(operation, "sync.revisions"));
    if (!may_be_paused && !may_roll_back)
        return pass_result(NULL);
    AUTO(stored_hold_drop) StoredHold stored = {0};
    PASS_TRY(pass_result(holds_read(pass->services->client, own_namespace(pass), pass->app, &stored)));
    if (may_be_paused && hold_kind(stored.hold) == HOLD_PAUSE)
        overtake_mark_paused(state);
    return may_roll_back && hold_kind(stored.hold) == HOLD_ROLLBACK ? note_start(pass, stored.hold) : pass_result(NULL);
}
