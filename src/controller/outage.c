#include "controller/outage.h"

#include "base/memory.h"

enum {
    FIRST_RETRY_MS = 1000,
    LONGEST_RETRY_MS = 30000,
    CLUSTER_GRACE_MS = 30000,
    REQUEST_GRACE_MS = 7000, /* outlasts the longest pause between tries at discovery or a watch */
};

/* A cluster that failed its last try may be back, so a refresh request sits out the next. */
static bool request_waits(Outage *outage, const OutageFacts *facts)
{
    if (facts->kind != OUTAGE_CLUSTER || !facts->request_may_wait) {
        outage->request_since_ms = 0;
        return false;
    }
    if (outage->request_since_ms == 0)
        outage->request_since_ms = facts->now_ms;
    return facts->now_ms - outage->request_since_ms < REQUEST_GRACE_MS;
}

OutageDecision outage_note(Outage *outage, const OutageFacts *facts)
{
    bool waits = request_waits(outage, facts);
    if (facts->kind == OUTAGE_NONE) {
        /* Manifests from before the outage do not show that it is over. */
        if (facts->asked_ms >= outage->since_ms)
            outage->since_ms = 0;
        return (OutageDecision){0};
    }
    bool is_new = outage->since_ms == 0;
    if (is_new)
        outage->since_ms = facts->now_ms;
    int64_t lasted_ms = facts->now_ms - outage->since_ms;
    int64_t grace_ms = facts->kind == OUTAGE_SOURCE ? facts->source_grace_ms : CLUSTER_GRACE_MS;
    return (OutageDecision){
        .keep_status = waits || (!facts->demanded && lasted_ms < grace_ms),
        .is_new = is_new,
        .retry_ms = waits ? FIRST_RETRY_MS : MIN(MAX(lasted_ms / 2, FIRST_RETRY_MS), LONGEST_RETRY_MS),
    };
}
