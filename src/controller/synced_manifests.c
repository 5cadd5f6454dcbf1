#include "controller/synced_manifests.h"

#include <inttypes.h>

#include "base/hash.h"
#include "sync/failure.h"
#include "sync/state.h"

static const char *hash_text(Pass *pass, uint64_t seed, json_t *values_take)
{
    AUTO_FREE char *text = doc_dump(arena_json_take(&pass->arena, values_take));
    return arena_printf(&pass->arena, "%" PRIx64, hash_fast(str_of(text), seed));
}

static const char *manifests_hash(Pass *pass, const Comparison *comparison)
{
    SyncPolicy policy = app_sync_policy(pass->app);
    return hash_text(pass, comparison->content,
                     json_pack("[O?,O?,O?,b]", doc_get(pass->app, "spec.destination"), policy.namespace_metadata,
                               policy.options, policy.prune));
}

static bool synced_all_of(const json_t *state, const Comparison *comparison)
{
    return operation_phase(state) == OPERATION_SUCCEEDED && request_is_whole(operation_request(state)) &&
           operation_is_of(state, comparison->sources, comparison->revisions);
}

/* Whether the operation cannot have brought other manifests than the cluster had. */
static bool left_them_alone(Pass *pass, const json_t *state, const Comparison *comparison)
{
    SyncRequest request = operation_request(state);
    return request.dry_run || request.heal_count > 0 ||
           (request.selection && operation_is_of(state, comparison->sources, comparison->revisions) &&
            synced_manifests_are(pass, comparison));
}

void synced_manifests_note(Pass *pass, const Comparison *comparison, bool in_sync)
{
    SyncPolicy policy = app_sync_policy(pass->app);
    if (!policy.automated || (policy.self_heal && !pass->owned->app->depends_on)) {
        doc_remove(pass->record, "synced");
        return;
    }
    const json_t *state = app_operation_state(pass->app);
    const char *operation = hash_text(pass, (uint64_t)operation_started_s(state),
                                      json_pack("[o,I]", revisions_of(doc_get(state, "syncResult")),
                                                (json_int_t)doc_int(app_last_deployment(pass->app), "id")));
    bool is_new = !doc_is(pass->record, "synced.after", operation);
    if (in_sync || (is_new && synced_all_of(state, comparison)))
        doc_set_take(pass->record, "synced",
                     json_pack("{s:s,s:s}", "manifests", manifests_hash(pass, comparison), "after", operation));
    else if (is_new && doc_get(pass->record, "synced") && left_them_alone(pass, state, comparison))
        doc_set_str(pass->record, "synced.after", operation);
    else if (is_new)
        doc_remove(pass->record, "synced");
}

bool synced_manifests_are(Pass *pass, const Comparison *comparison)
{
    return doc_get(pass->record, "synced") &&
           doc_is(pass->record, "synced.manifests", manifests_hash(pass, comparison));
}

void synced_manifests_note_failure(Pass *pass)
{
    if (!pass->record || app_operation(pass->app))
        return;
    const json_t *state = app_operation_state(pass->app);
    json_auto_t *failure = failure_standing(state);
    if (!app_sync_policy(pass->app).automated || (!failure && request_is_whole(operation_request(state)))) {
        doc_remove(pass->record, "failed");
    } else if (failure) {
        /* It may quote a manifest. */
        doc_remove(failure, "message");
        doc_set_take(pass->record, "failed", MOVE(failure));
    }
}

bool synced_manifests_failed(const Pass *pass, const Comparison *comparison)
{
    const json_t *failure = doc_get(pass->record, "failed");
    return json_equal(doc_get(failure, "revisions"), comparison->revisions) &&
           failure_is_of(failure, doc_get(pass->app, "spec"));
}
