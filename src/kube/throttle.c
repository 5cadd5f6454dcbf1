#include "kube/throttle.h"

size_t throttle_limit(const Throttle *throttle)
{
    return throttle->limit ? throttle->limit : THROTTLE_START;
}

void throttle_observe(Throttle *throttle, ThrottleSample sample)
{
    /* What was sent before a cut says nothing about the new limit. */
    if (sample.sent_ms < throttle->cut_at_ms)
        return;
    size_t limit = throttle_limit(throttle);
    throttle->replies++;
    throttle->slow += sample.answered_ms - sample.sent_ms > THROTTLE_SLOW_MS;
    if (!sample.rejected && throttle->replies < limit)
        return;
    if (sample.rejected || throttle->slow * 2 > throttle->replies) {
        limit = sample.rejected ? limit / 2 : limit - limit / 4;
        throttle->cut_at_ms = sample.answered_ms;
    } else if (sample.queueing) {
        limit++;
    }
    throttle->limit = MIN(MAX(limit, (size_t)THROTTLE_MIN), (size_t)THROTTLE_MAX);
    throttle->replies = throttle->slow = 0;
}
