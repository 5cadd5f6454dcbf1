#include "controller/autosync.h"

#include "base/clock.h"
#include "controller/claims.h"
#include "controller/manifests.h"
#include "model/app.h"
#include "sync/auto.h"

static bool is_self_heal(const AutoSync *decision)
{
    return decision->verdict == AUTO_SYNC_WAIT || doc_int(decision->operation, "sync.autoHealAttemptsCount") > 0;
}

/* Healing would take the object from another Application that wants it, which would then take it back. */
static bool is_contested(const Pass *pass, const Resource *resource)
{
    Str owner = resource->live ? tracking_object_owner(&pass->settings->tracking, resource->live) : STR("");
    bool held_by_other = owner.len > 0 && !str_is(owner, pass->instance);
    return (held_by_other || !resource->target) && claims_other(pass->entry, resource->key);
}

static void leave_out_contested(Pass *pass, const Comparison *comparison, AutoSyncInput *in)
{
    json_t *resources = arena_json_take(&pass->arena, json_deep_copy(in->resources));
    bool out_of_sync = app_namespace_metadata_changed(pass->app);
    for (size_t i = 0; i < comparison->count; i++) {
        if (is_contested(pass, &comparison->resources[i])) {
            doc_set_str(json_array_get(resources, i), "status", "Synced");
            doc_remove(json_array_get(resources, i), "requiresPruning");
        } else {
            out_of_sync |= verdict_counts(comparison, &comparison->resources[i]);
        }
    }
    json_t *sync = arena_json_take(&pass->arena, json_copy((json_t *)in->sync));
    doc_set_str(sync, "status", out_of_sync ? "OutOfSync" : "Synced");
    in->sync = sync;
    in->resources = resources;
}

static void decide_again(AutoSync *decision, const AutoSyncInput *in)
{
    auto_sync_drop(decision);
    *decision = auto_sync_decide(in);
}

void autosync_stage(Pass *pass, const Comparison *comparison, const Verdict *verdict)
{
    AutoSyncInput in = {pass->app,
                        pass->project,
                        verdict->sync,
                        verdict->resources,
                        .backoff = pass->options->self_heal,
                        .now_ms = clock_wall_ms()};
    AUTO(auto_sync_drop) AutoSync decision = auto_sync_decide(&in);
    if (decision.verdict == AUTO_SYNC_START && !is_self_heal(&decision) &&
        manifests_paths_unchanged(pass, comparison->sources, comparison->revisions)) {
        in.revision_unchanged = true;
        decide_again(&decision, &in);
    }
    if (is_self_heal(&decision)) {
        leave_out_contested(pass, comparison, &in);
        decide_again(&decision, &in);
    }

    if (decision.verdict != AUTO_SYNC_BLOCKED)
        app_set_condition(pass->app, "SyncError", decision.verdict == AUTO_SYNC_ERROR ? decision.reason : NULL,
                          clock_wall_s());
    if (decision.wait_ms > 0)
        pass_again_in(pass, decision.wait_ms);
    /* Clients wait to see an operation's end, so that is stored before the next one replaces it. */
    if (decision.verdict == AUTO_SYNC_START && pass->ended_operation) {
        pass_again_in(pass, 0);
    } else if (decision.verdict == AUTO_SYNC_START) {
        doc_set_take(pass->app, "operation", MOVE(decision.operation));
        doc_remove(pass->app, "status.operationState");
        pass_event(pass, "OperationStarted", false, "%s", decision.reason);
    }
}
