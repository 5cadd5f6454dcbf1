#include "cli/readiness.h"

#include "model/app_view.h"
#include "model/repository.h"
#include "sync/failure.h"
#include "sync/overtake.h"

static bool is_at(const json_t *app, const char *wanted)
{
    json_auto_t *revisions = revisions_of(doc_get(app, "status.sync"));
    DOC_EACH(item, revisions) {
        const char *revision = doc_str(item, "");
        if (text_is(revision, wanted) || (revision_is_commit_prefix(wanted) && text_starts(revision, wanted)))
            return true;
    }
    return !*wanted;
}

static bool awaits_only_operation(const Awaited *awaited)
{
    return !awaited->sync && !awaited->health && !*awaited->revision;
}

Error *readiness_failure(const json_t *app, const Awaited *awaited)
{
    const json_t *state = app_operation_state(app);
    OperationPhase phase = operation_phase(state);
    bool failed = operation_phase_is_final(phase) && phase != OPERATION_SUCCEEDED;
    json_auto_t *failure = failure_of_present(app);
    if (awaited->operation && failed && (awaits_only_operation(awaited) || overtake_is_marked(state)))
        return error_new(ERR_FAILED, "its last sync failed: %s", doc_str(state, "message"));
    if (awaited->operation && failure)
        return error_new(ERR_FAILED, "its last sync failed%s%s", doc_get(failure, "message") ? ": " : "",
                         doc_str(failure, "message"));
    if (awaited->health && app_sync_status(app) == SYNC_SYNCED && doc_is(app, "status.health.status", "Degraded"))
        return error_new(ERR_FAILED, "it is Synced but Degraded");
    return NULL;
}

const char *readiness_missing(const json_t *app, const Awaited *awaited)
{
    if (app_operation(app))
        return "its operation to end";
    if (overtake_is_marked(app_operation_state(app)) && app_sync_policy(app).automated)
        return "the sync that takes over from the last one";
    if (awaits_only_operation(awaited))
        return NULL;
    if (!app_compared_sources(app) || !app_compared_destination(app) || app_sync_status(app) == SYNC_UNKNOWN ||
        app_comparison_error(app))
        return "it to be compared";
    if (!is_at(app, awaited->revision))
        return "the revision";
    if (error_discard(readiness_failure(app, awaited)))
        return NULL;
    if (awaited->sync && app_sync_status(app) != SYNC_SYNCED)
        return "it to be Synced";
    return awaited->health && !doc_is(app, "status.health.status", "Healthy") ? "it to be Healthy" : NULL;
}
