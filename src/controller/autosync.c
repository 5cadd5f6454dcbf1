#include "controller/autosync.h"

#include "base/clock.h"
#include "controller/comparison.h"
#include "controller/dependency_wait.h"
#include "controller/hold_check.h"
#include "controller/manifests.h"
#include "controller/overtaking.h"
#include "controller/review.h"
#include "controller/status.h"
#include "controller/synced_manifests.h"
#include "fleet/dependencies.h"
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

static AutoSyncInput input_for(Pass *pass, const json_t *app)
{
    return (AutoSyncInput){app, pass->project, .has_dependencies = pass->owned->app->depends_on != NULL,
                           .backoff = pass->options->self_heal, .now_ms = clock_wall_ms()};
}

static void decide_again(AutoSync *decision, const AutoSyncInput *in)
{
    auto_sync_drop(decision);
    *decision = auto_sync_decide(in);
}

/* Sets *manual if only a person's sync would do anything. */
static AutoSync decide(const Subject *subject, bool reviewed, Wait *manual)
{
    Pass *pass = subject->pass;
    AutoSyncInput in = input_for(pass, pass->app);
    in.owed_prunes = owed_prunes(subject);
    synced_manifests_note_failure(pass);
    in.failed_before = synced_manifests_failed(pass, subject->comparison);
    leave_out(subject, is_delayed, &in);
    /* A prune that only waits still needs this commit's sync, while one that is held has its mark. */
    bool in_sync = sync_status_of(in.sync) == SYNC_SYNCED &&
                   (subject->review.held || review_wait(&subject->review).kind == WAIT_NONE);
    if (reviewed)
        synced_manifests_note(pass, subject->comparison, in_sync);
    bool unchanged = reviewed && synced_manifests_are(pass, subject->comparison);
    in.manifests_unchanged = unchanged && !app_sync_policy(pass->app).self_heal;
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
        *manual = (Wait){WAIT_MANUAL_SYNC, "its manifests were synced already, and self-heal is off"};
    decision.is_repeat |= unchanged;
    return decision;
}

static bool is_no_drift(const Subject *subject, size_t place)
{
    return !subject->comparison->resources[place].target || is_beyond_healing(subject, place);
}

/* While new manifests wait for the dependencies, drift is healed to those that were last synced. */
static PassResult decide_on_earlier(Pass *pass, AutoSync *decision)
{
    Arena *arena = &pass->arena;
    const json_t *state = app_operation_state(pass->app), *result = doc_get(state, "syncResult");
    *decision = (AutoSync){AUTO_SYNC_NOTHING};
    if (!app_sync_policy(pass->app).self_heal || !doc_get(pass->record, "synced") || !result)
        return pass_result(NULL);
    const json_t *synced = operation_request(state).dry_run ? app_last_deployment(pass->app) : result;
    ManifestsRequest request = {.for_operation = true,
                                .sources = arena_json_take(arena, sources_of(synced)),
                                .revisions = arena_json_take(arena, revisions_of(synced)),
                                .prunes_nothing = true};
    if (json_array_size(request.sources) == 0)
        return pass_result(NULL);
    Comparison *earlier = NULL;
    /* The update of an object may matter now, although the status stays as it is. */
    status_stage_compared(pass, 0);
    PASS_TRY(comparison_make(pass, &request, &earlier));
    if (earlier->failed || !synced_manifests_are(pass, earlier))
        return pass_result(NULL);
    json_t *app = arena_json_take(arena, json_copy(pass->app));
    doc_set_take(app, "spec", json_deep_copy(doc_get(pass->app, "spec")));
    doc_set_copy(app, "spec.source", doc_get(synced, "source"));
    doc_set_copy(app, "spec.sources", doc_get(synced, "sources"));
    doc_remove(app, "spec.syncPolicy.automated.prune");
    Verdict verdict = verdict_reach(earlier, false);
    AutoSyncInput in = input_for(pass, app);
    leave_out(&(Subject){pass, earlier, &verdict}, is_no_drift, &in);
    AUTO(auto_sync_drop) AutoSync heal = auto_sync_decide(&in);
    if (heal.is_self_heal) {
        *decision = heal;
        heal = (AutoSync){0};
    }
    return pass_result(NULL);
}

static void stage_conditions(Pass *pass, const AutoSync *decision, const char *held, const char *fault)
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
    if (fault)
        condition_add(conditions, "SyncError", "%s", fault);
    /* A sync window leaves the error of the last sync on show. */
    bool keeps_error = decision->verdict == AUTO_SYNC_BLOCKED && !doc_get(pass->stored_record, "deletions") &&
                       !text_starts(app_condition(pass->app, "SyncError"), DEPENDENCY_FAULT);
    if (held || fault || !keeps_error)
        app_set_conditions(pass->app, "SyncError", conditions, clock_wall_s());
}

static void stage_operation(Pass *pass, AutoSync *decision)
{
    if (decision->wait_ms > 0)
        pass_again_in(pass, decision->wait_ms);
    /* Clients wait to see an operation's end, so that is stored before the next one replaces it. */
    if (decision->verdict == AUTO_SYNC_START && pass->ended_operation) {
        pass_again_in(pass, 0);
    } else if (decision->verdict == AUTO_SYNC_START) {
        doc_set_take(pass->app, "operation", MOVE(decision->operation));
        doc_remove(pass->app, "status.operationState");
        pass_event(pass, "OperationStarted", false, "%s", decision->reason);
        pass->outlook = (Wait){0};
    }
}

/* What stands between a wish to sync and the sync. */
typedef struct {
    Wait wait;
    const char *fault; /* of its dependencies */
} Obstacle;

static PassResult find_obstacle(Pass *pass, const Comparison *comparison, bool wants_sync, bool is_repeat,
                                Obstacle *out)
{
    *out = (Obstacle){0};
    if (app_sync_policy(pass->app).automated && !app_is_deleted(pass->app))
        PASS_TRY(hold_check(pass, comparison, wants_sync, &out->wait));
    bool held = out->wait.kind != WAIT_NONE;
    /* So that a poll, too, says that it is held. */
    if (held)
        known_synced_end(&pass->owned->known_synced);
    DependencyAnswer answer = dependency_wait_for_sync(pass, comparison, wants_sync && !is_repeat && !held);
    *out = (Obstacle){held ? out->wait : answer.wait, answer.fault};
    return pass_result(NULL);
}

PassResult autosync_stage(Pass *pass, const Comparison *comparison, const Verdict *verdict)
{
    Subject subject = {pass, comparison, verdict};
    bool operating = app_operation(pass->app) != NULL, deleted = app_is_deleted(pass->app);
    /* An operation or a cascade makes its own reviews, perhaps at another revision. */
    bool reviewed = !comparison->failed && !operating && !deleted;
    if (reviewed)
        PASS_TRY(pass_result(review_for_refresh(pass, comparison, &subject.review)));
    Wait manual = {0};
    AUTO(auto_sync_drop) AutoSync decision = decide(&subject, reviewed, &manual);
    OvertakeChance overtaking = OVERTAKE_NEVER;
    if (operating && !deleted && app_sync_policy(pass->app).automated && decision.verdict != AUTO_SYNC_BLOCKED)
        PASS_TRY(overtaking_consider(pass, comparison, &overtaking));
    Obstacle obstacle;
    PASS_TRY(find_obstacle(pass, comparison, decision.verdict == AUTO_SYNC_START || overtaking != OVERTAKE_NEVER,
                           decision.is_repeat, &obstacle));
    /* What is held stays on show while a later commit is synced. */
    if (reviewed || !doc_get(pass->record, "deletions") || deleted)
        stage_conditions(pass, &decision, subject.review.held, obstacle.fault);
    pass_expect(pass, obstacle.wait);
    pass_expect(pass, review_wait(&subject.review));
    pass_expect(pass, manual);
    if (obstacle.wait.kind == WAIT_DEPENDENCY && reviewed) {
        auto_sync_drop(&decision);
        PASS_TRY(decide_on_earlier(pass, &decision));
    } else if (obstacle.wait.kind != WAIT_NONE) {
        return pass_result(NULL);
    }
    if (overtaking != OVERTAKE_NEVER)
        overtaking_stage(pass, comparison, overtaking);
    stage_operation(pass, &decision);
    return pass_result(NULL);
}
