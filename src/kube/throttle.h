/* How many requests one API server is given at once. Pure: the caller reports each reply, with the time.
 *
 * The limit grows by one for each limit's worth of quick replies while requests are queueing. It falls by a quarter
 * when most of such a round were slow, and by half on a 429. */
#pragma once

#include "base/memory.h"

enum { THROTTLE_MIN = 4, THROTTLE_START = 16, THROTTLE_MAX = 48, THROTTLE_SLOW_MS = 500 };

/* Valid when zeroed. */
typedef struct {
    size_t limit, replies, slow;
    int64_t cut_at_ms;
} Throttle;

typedef struct {
    int64_t sent_ms, answered_ms;
    bool rejected; /* 429 */
    bool queueing; /* other requests are waiting for a turn */
} ThrottleSample;

size_t throttle_limit(const Throttle *throttle);
void throttle_observe(Throttle *throttle, ThrottleSample sample);
