/* Whose request goes to the API server next.
 *
 * Requests belong to the family of their task (io/task.h), which is in effect one Application's pass. The family with
 * the fewest requests under way goes first. A request that has had no reply for stall_ms is usually held by a webhook
 * and costs the server nothing, so it counts against the limit only for families that have such a request themselves.
 */
#pragma once

#include <sys/queue.h>

#include "io/loop.h"
#include "io/task.h"

/* Stalled requests included. */
enum { TURNS_MAX_UNDER_WAY = 128 };

/* Valid when zeroed but for the first two. Must not move while in use. */
typedef struct {
    size_t limit;
    int64_t stall_ms;
    size_t waiting;
    LIST_HEAD(, Family) families;
    uint64_t arrivals;
    Timer *next_stall;
} Turns;

typedef struct Turn Turn;
/* Waits. */
MUST_USE Error *turn_take(Turns *turns, Turn **out);
void turn_drop(Turn **turn);
void turns_set_limit(Turns *turns, size_t limit);
/* After the last turn has been dropped. */
void turns_drop(Turns *turns);
