#include "controller/autosync.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "controller/manifests.h"
#include "controller/review.h"
#include "sync/auto.h"

typedef struct {
    Pass *pass;
    const Comparison *comparison;
    const Verdict *verdict;
    Review review;
} Subject;

/* Whether a sync would do nothing about the resource at that place. */
typedef bool Exemption(const Subject *subject, size_t place);

static bool is_delayed(const Subject *subject, size_t place)
{
    DeletionAction action = deletion_action(review_verdict(&subject->review, place));
    return action == DELETION_WAIT || action == DELETION_HOLD;
}

static bool is_beyond_healing(const Subject *subject, size_t place)
{
    const Pass *pass = subject->pass;
    const Resource *resource = &subject->comparison->resources[place];
    if (!resource->target)
        return is_delayed(subject, place) ||
               (subject->review.by_resource && subject->review.by_resource[place] &&
                deletion_action(review_verdict(&subject->review, place)) == DELETION_KEEP);
    /* Healing would take the object from another Application that wants it, which would then take it back. */
    Str owner = resource->live ? tracking_object_owner(&pass->settings->tracking, resource->live) : STR("");
    return owner.len > 0 && !str_is(owner, pass->instance) &&
           apps_wanting(pass->services->apps, pass->owned->app->cluster, resource->key, pass->owned->app);
}

/* Sets the input's status as if the exempt resources were in sync. */
static void leave_out(const Subject *subject, Exemption *is_exempt, AutoSyncInput *in)
{
    Arena *arena = &subject->pass->arena;
    in->sync = subject->verdict->sync;
    in->resources = subject->verdict->resources;
    if (sync_status_of(in->sync) != SYNC_OUT_OF_SYNC)
        return;
    json_t *resources = arena_json_take(arena, json_copy(subject->verdict->resources));
    json_t *sync = arena_json_take(arena, json_copy(subject->verdict->sync));
    json_t *exempt = arena_json_take(arena, json_pack("{s:s}", "status", sync_status_name(SYNC_SYNCED)));
    bool out_of_sync = app_namespace_metadata_changed(subject->pass->app);
    for (size_t i = 0; i < subject->comparison->count; i++) {
        if (is_exempt(subject, i))
            json_array_set(resources, i, exempt);
        else
            out_of_sync |= verdict_counts(subject->comparison, &subject->comparison->resources[i]);
    }
    doc_set_str(sync, "status", sync_status_name(out_of_sync ? SYNC_OUT_OF_SYNC : SYNC_SYNCED));
    in->sync = sync;
    in->resources = resources;
}

static const json_t *owed_prunes(const Subject *subject)
{
    json_t *owed = arena_json_take(&subject->pass->arena, json_array());
    for (size_t i = 0;
         app_sync_policy(subject->pass->app).prune && subject->review.count > 0 && i < subject->comparison->count;
         i++) {
        const DeletionCandidate *c = subject->review.by_resource[i];
        if (c && (c->marks.postponed || c->marks.listed_s > 0) && !doc_get(c->live, "metadata.deletionTimestamp") &&
            (deletion_action(c->verdict) == DELETION_GO || deletion_action(c->verdict) == DELETION_BLOCK))
            json_array_append(owed, json_array_get(subject->verdict->resources, i));
    }
    return owed;
}

static const char *hash_text(Pass *pass, uint64_t seed, json_t *values_take)
{
    AUTO_FREE char *text = doc_dump(arena_json_take(&pass->arena, values_take));
    return arena_printf(&pass->arena, "%" PRIx64, hash_fast(str_of(text), seed));
}

static bool synced_all_of(const json_t *state, const Comparison *comparison)
{
    SyncRequest request = operation_request(state);
    json_auto_t *revisions = revisions_of(doc_get(state, "syncResult")),
                *sources = sources_of(doc_get(state, "syncResult"));
    /* An automated sync is partial only after a whole one. */
    return operation_phase(state) == OPERATION_SUCCEEDED && !request.dry_run &&
           (request.automated || !request.selection) && json_equal(revisions, comparison->revisions) &&
           doc_equal_ignoring_empty(sources, comparison->sources);
}

/* Without self-heal, only a change of the manifests may undo an edit by hand. So the record notes which manifests the
 * cluster was last brought to, and after which operation. Returns whether they are the present ones. */
static bool note_synced_manifests(const Subject *subject, bool in_sync)
{
    Pass *pass = subject->pass;
    SyncPolicy policy = app_sync_policy(pass->app);
    if (!policy.automated || policy.self_heal) {
        doc_remove(pass->record, "synced");
        return false;
    }
    const json_t *state = app_operation_state(pass->app);
    const char *manifests = hash_text(pass, subject->comparison->content,
                                      json_pack("[O?,O?,O?,b]", doc_get(pass->app, "spec.destination"),
                                                policy.namespace_metadata, policy.options, policy.prune));
    const char *operation = hash_text(pass, (uint64_t)operation_started_s(state),
                                      json_pack("[o,I]", revisions_of(doc_get(state, "syncResult")),
                                                (json_int_t)doc_int(app_last_deployment(pass->app), "id")));
    if (in_sync || (!doc_is(pass->record, "synced.after", operation) && synced_all_of(state, subject->comparison)))
        doc_set_take(pass->record, "synced", json_pack("{s:s,s:s}", "manifests", manifests, "after", operation));
    return doc_is(pass->record, "synced.manifests", manifests) && doc_is(pass->record, "synced.after", operation);
}

static void decide_again(AutoSync *decision, const AutoSyncInput *in)
{
    auto_sync_drop(decision);
    *decision = auto_sync_decide(in);
}

static AutoSync decide(const Subject *subject, bool reviewed)
{
    Pass *pass = subject->pass;
    AutoSyncInput in = {pass->app, pass->project, .owed_prunes = owed_prunes(subject),
                        .backoff = pass->options->self_heal, .now_ms = clock_wall_ms()};
    leave_out(subject, is_delayed, &in);
    /* A prune that only waits still needs this commit's sync, while one that is held has its mark. */
    bool in_sync = sync_status_of(in.sync) == SYNC_SYNCED &&
                   (subject->review.held || review_wait(&subject->review).kind == WAIT_NONE);
    in.manifests_unchanged = reviewed && note_synced_manifests(subject, in_sync);
    AutoSync decision = auto_sync_decide(&in);
    if (decision.verdict == AUTO_SYNC_START && !decision.is_self_heal &&
        manifests_paths_unchanged(pass, subject->comparison->sources, subject->comparison->revisions)) {
        in.revision_unchanged = true;
        decide_again(&decision, &in);
    }
    if (decision.is_self_heal) {
        leave_out(subject, is_beyond_healing, &in);
        decide_again(&decision, &in);
    }
    if (decision.verdict == AUTO_SYNC_NOTHING && in.manifests_unchanged && sync_status_of(in.sync) == SYNC_OUT_OF_SYNC)
        pass_expect(pass, (Wait){WAIT_MANUAL_SYNC, "its manifests were synced already, and self-heal is off"});
    return decision;
}

static void stage_conditions(Pass *pass, const AutoSync *decision, const char *held)
{
    json_auto_t *conditions = json_array();
    const json_t *before = doc_get(pass->app, "status.conditions");
    bool is_news = held != NULL;
    DOC_EACH(condition, before)
        is_news = is_news && !doc_is(condition, "message", held);
    if (is_news)
        pass_event(pass, "DeletionHeld", true, "%s", held);
    if (held)
        condition_add(conditions, "SyncError", "%s", held);
    if (decision->verdict == AUTO_SYNC_ERROR)
        condition_add(conditions, "SyncError", "%s", decision->reason);
    /* A sync window leaves the error of the last sync on show. */
    if (held || decision->verdict != AUTO_SYNC_BLOCKED || doc_get(pass->stored_record, "deletions"))
        app_set_conditions(pass->app, "SyncError", conditions, clock_wall_s());
}

Error *autosync_stage(Pass *pass, const Comparison *comparison, const Verdict *verdict)
{
    Subject subject = {pass, comparison, verdict};
    /* An operation or a cascade makes its own reviews, perhaps at another revision. */
    bool reviewed = !comparison->failed && !app_operation(pass->app) && !app_is_deleted(pass->app);
    if (reviewed)
        TRY(review_for_refresh(pass, comparison, &subject.review));
    pass_expect(pass, review_wait(&subject.review));
    AUTO(auto_sync_drop) AutoSync decision = decide(&subject, reviewed);
    /* What is held stays on show while a later commit is synced. */
    if (reviewed || !doc_get(pass->record, "deletions") || app_is_deleted(pass->app))
        stage_conditions(pass, &decision, subject.review.held);
    if (decision.wait_ms > 0)
        pass_again_in(pass, decision.wait_ms);
    /* Clients wait to see an operation's end, so that is stored before the next one replaces it. */
    if (decision.verdict == AUTO_SYNC_START && pass->ended_operation) {
        pass_again_in(pass, 0);
    } else if (decision.verdict == AUTO_SYNC_START) {
        doc_set_take(pass->app, "operation", MOVE(decision.operation));
        doc_remove(pass->app, "status.operationState");
        pass_event(pass, "OperationStarted", false, "%s", decision.reason);
        pass->outlook = (Wait){0};
    }
    return NULL;
}
