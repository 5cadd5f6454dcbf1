#include "model/trouble.h"

#include "base/clock.h"
#include "model/app_view.h"

/* SLOW_S is a Deployment's default progress deadline. */
enum { SLOW_S = 600, HEALS_OF_A_FIGHT = 2 };

static const char *const titles[] = {
    [TROUBLE_NONE] = "",
    [TROUBLE_DEGRADED] = "Degraded",
    [TROUBLE_SYNC_FAILED] = "Sync failed",
    [TROUBLE_SYNC_RETRYING] = "Sync is failing",
    [TROUBLE_INVALID] = "Invalid",
    [TROUBLE_UNCOMPARED] = "Cannot compare",
    [TROUBLE_UNDELETABLE] = "Cannot delete",
    [TROUBLE_SYNC_BLOCKED] = "Cannot sync",
    [TROUBLE_DELETION_HELD] = "Needs confirming",
    [TROUBLE_KEEPS_DRIFTING] = "Keeps drifting",
    [TROUBLE_SHARED] = "Shared object",
    [TROUBLE_SLOW_SYNC] = "Slow sync",
    [TROUBLE_SLOW_DELETION] = "Slow deletion",
    [TROUBLE_SLOW_ROLLOUT] = "Slow rollout",
    [TROUBLE_LAST_SYNC_FAILED] = "Last sync failed",
    [TROUBLE_OUT_OF_SYNC] = "Out of sync",
    [TROUBLE_HEALTH_UNKNOWN] = "Health unknown",
};

static Trouble since(TroubleKind kind, const json_t *holder, const char *path)
{
    int64_t time_s = 0;
    return (Trouble){kind, time_parse(doc_str(holder, path), &time_s) ? (uint32_t)MAX(time_s, 0) : 0};
}

static Trouble worse(Trouble a, Trouble b)
{
    return a.kind == TROUBLE_NONE || (b.kind != TROUBLE_NONE && b.kind < a.kind) ? b : a;
}

static bool has_failed(const json_t *state)
{
    return operation_phase(state) == OPERATION_FAILED || operation_phase(state) == OPERATION_ERROR;
}

static TroubleKind kind_of_condition(const json_t *condition)
{
    static const struct {
        const char *type, *opening;
        TroubleKind kind;
    } kinds[] = {
        {"InvalidSpecError", "", TROUBLE_INVALID},
        {"UnknownError", "", TROUBLE_INVALID},
        {"ComparisonError", "", TROUBLE_UNCOMPARED},
        {"DeletionError", "", TROUBLE_UNDELETABLE},
        {"SharedResourceWarning", "", TROUBLE_SHARED},
        {"SyncError", "Failed ", TROUBLE_NONE}, /* it repeats how the last operation ended */
        {"SyncError", "The deletion of ", TROUBLE_DELETION_HELD},
        {"SyncError", "", TROUBLE_SYNC_BLOCKED},
    };
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (doc_is(condition, "type", kinds[i].type) && text_starts(doc_str(condition, "message"), kinds[i].opening))
            return kinds[i].kind;
    return TROUBLE_NONE;
}

static Trouble of_conditions(const json_t *app)
{
    Trouble worst = {0};
    DOC_EACH(condition, doc_get(app, "status.conditions"))
        if (kind_of_condition(condition) != TROUBLE_NONE)
            worst = worse(worst, since(kind_of_condition(condition), condition, "lastTransitionTime"));
    return worst;
}

static Trouble of_operation(const json_t *app)
{
    const json_t *state = app_operation_state(app);
    bool synced = app_sync_status(app) == SYNC_SYNCED;
    if (app_operation(app) && operation_is_under_way(state)) {
        TroubleKind kind = TROUBLE_SLOW_SYNC;
        if (text_starts(doc_str(state, "message"), "waiting for pruning confirmation"))
            kind = TROUBLE_DELETION_HELD;
        else if (doc_int(state, "retryCount") > 0)
            kind = TROUBLE_SYNC_RETRYING;
        return since(kind, state, "startedAt");
    }
    if (app_operation(app) || !has_failed(state) || doc_bool(state, "operation.sync.dryRun"))
        return (Trouble){0};
    return since(synced ? TROUBLE_LAST_SYNC_FAILED : TROUBLE_SYNC_FAILED, state, "finishedAt");
}

static Trouble of_sync_status(const json_t *app)
{
    if (app_sync_status(app) != SYNC_OUT_OF_SYNC || app_operation(app) || app_is_deleted(app))
        return (Trouble){0};
    const json_t *state = app_operation_state(app);
    bool fights = doc_int(state, "operation.sync.autoHealAttemptsCount") >= HEALS_OF_A_FIGHT &&
                  doc_is(state, "syncResult.revision", doc_str(app, "status.sync.revision"));
    return (Trouble){fights ? TROUBLE_KEEPS_DRIFTING : TROUBLE_OUT_OF_SYNC};
}

static Trouble of_health(const json_t *app)
{
    const json_t *health = doc_get(app, "status.health");
    TroubleKind kind = TROUBLE_NONE;
    if (doc_is(health, "status", "Degraded"))
        kind = TROUBLE_DEGRADED;
    else if (doc_is(health, "status", "Unknown"))
        kind = TROUBLE_HEALTH_UNKNOWN;
    /* Until it has lasted, a rollout would hide that the Application is out of sync. */
    else if (doc_is(health, "status", "Progressing") && app_sync_status(app) == SYNC_SYNCED &&
             !has_failed(app_operation_state(app)))
        kind = TROUBLE_SLOW_ROLLOUT;
    return kind == TROUBLE_NONE ? (Trouble){0} : since(kind, health, "lastTransitionTime");
}

Trouble app_trouble(const json_t *app)
{
    Trouble worst = worse(worse(of_conditions(app), of_operation(app)), worse(of_sync_status(app), of_health(app)));
    return app_is_deleted(app) ? worse(worst, since(TROUBLE_SLOW_DELETION, app, "metadata.deletionTimestamp")) : worst;
}

TroubleKind trouble_at(Trouble trouble, int64_t now_s)
{
    bool is_slow = trouble.kind >= TROUBLE_SLOW_SYNC && trouble.kind <= TROUBLE_SLOW_ROLLOUT;
    return is_slow && (trouble.since_s == 0 || now_s - trouble.since_s < SLOW_S) ? TROUBLE_NONE : trouble.kind;
}

bool trouble_is_failure(TroubleKind kind)
{
    return kind != TROUBLE_NONE && kind <= TROUBLE_SYNC_BLOCKED;
}

const char *trouble_title(TroubleKind kind)
{
    return titles[kind];
}
