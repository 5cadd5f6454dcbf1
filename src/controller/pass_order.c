#include "controller/pass_order.h"

static bool only_polls(const PassFacts *facts)
{
    return facts->known_synced && (facts->wanted & ~(unsigned)(WANT_POLL | WANT_PROBE)) == 0;
}

static PassStep first_work(const PassFacts *facts)
{
    if (facts->wanted == WANT_TREE && facts->comparable)
        return PASS_TREE;
    return facts->has_operation ? PASS_OPERATE : facts->deleted ? PASS_DELETE : PASS_REFRESH;
}

PassStep pass_order_next(PassStep last, const PassFacts *facts)
{
    bool idle = facts->comparable && !facts->has_operation && !facts->deleted;
    switch (last) {
    case PASS_BEGIN:
        return idle && ((facts->wanted & WANT_PROBE) || only_polls(facts)) ? PASS_PROBE : first_work(facts);
    case PASS_PROBE:
        if (facts->same_manifests && (facts->wanted & WANT_PROBE) && facts->may_yield)
            return PASS_YIELD;
        return facts->same_manifests && only_polls(facts) ? PASS_CONFIRM : first_work(facts);
    case PASS_CONFIRM:
        return facts->known_synced ? PASS_STORE : first_work(facts);
    case PASS_OPERATE:
        return !facts->has_operation && facts->deleted ? PASS_DELETE : PASS_REFRESH;
    case PASS_DELETE:
        return facts->gone ? PASS_END : PASS_REFRESH;
    case PASS_REFRESH:
        /* The operation's first step stores it together with the status. */
        return facts->sync_started ? PASS_OPERATE : PASS_STORE;
    case PASS_TREE:
        return PASS_STORE;
    default:
        return PASS_END;
    }
}
