#include "controller/hold_check.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/log.h"
#include "controller/manifests.h"
#include "controller/render_requests.h"
#include "fleet/holds.h"
#include "io/task.h"
#include "sync/generated.h"

enum { RETRY_MS = 3000, RENDERS_APART_MS = 1100 };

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
static PassResult render_both(Pass *pass, const json_t *then, const json_t *now, bool *differ)
{
    if (!pass->may_render)
        return pass_wait(WAIT_SOURCE, NULL);
    Obtained later, earlier;
    PASS_TRY(manifests_read(pass, &(ManifestsRequest){.for_operation = true, .revisions = now}, &later));
    if (later.failure)
        return pass_result(error_copy(later.failure));
    PASS_TRY(manifests_read(pass, &(ManifestsRequest){.for_operation = true, .revisions = then}, &earlier));
    if (error_is(earlier.failure, ERR_UNAVAILABLE) || error_is(earlier.failure, ERR_TIMEOUT))
        return pass_result(error_copy(earlier.failure));
    /* The earlier commit never rendered, or a forced push has removed it. */
    *differ = earlier.failure != NULL;
    for (size_t i = 0; !*differ && i < later.rendered->count; i++)
        PASS_TRY(pass_result(source_differs(pass, &later.requests[i], earlier.rendered->results[i],
                                            later.rendered->results[i], differ)));
    return pass_result(NULL);
}

/* The record follows the commits that change nothing, so each is rendered beside the one before it at most. */
static PassResult review_rollback(Pass *pass, const Comparison *comparison, StoredHold *stored)
{
    AUTO_FREE char *text = doc_dump(stored->hold);
    AUTO_FREE char *sources = hold_sources_hash(pass->app);
    const char *id = arena_printf(&pass->arena, "%" PRIx64, hash_fast(str_of(text), 0));
    const json_t *note = doc_is(pass->record, "held.id", id) ? doc_get(pass->record, "held") : stored->hold;
    HeldManifests then = {doc_str(note, "sources"), doc_get(note, "revisions"), doc_str(note, "content")};
    HeldManifests now = {sources, comparison->revisions, arena_printf(&pass->arena, "%" PRIx64, comparison->content)};
    RollbackVerdict verdict = rollback_judge(then, now);
    if (verdict != ROLLBACK_STANDS && app_operation(pass->app))
        return pass_result(NULL);
    bool ends = verdict == ROLLBACK_ENDS;
    if (verdict == ROLLBACK_IN_DOUBT)
        PASS_TRY(render_both(pass, then.revisions, now.revisions, &ends));
    if (!ends) {
        doc_set_take(pass->record, "held",
                     json_pack("{s:s,s:s,s:o,s:s}", "id", id, "sources", now.sources, "revisions",
                               json_deep_copy(now.revisions), "content", now.content));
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
    bool rendered = !comparison->failed && json_array_size(comparison->revisions) > 0;
    return hold_kind(stored->hold) == HOLD_ROLLBACK && rendered ? review_rollback(pass, comparison, stored)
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

Error *hold_check_retry(Pass *pass, Wait *out)
{
    AUTO(stored_hold_drop) StoredHold stored = {0};
    Error *err = holds_read(pass->services->client, own_namespace(pass), pass->app, &stored);
    *out = hold_kind(stored.hold) == HOLD_PAUSE ? wait_of(pass, stored.hold) : (Wait){0};
    return wait_for_another_try(pass, err, out);
}
