#include "kube/turns.h"

#include <stdlib.h>

#include "base/clock.h"

typedef struct Family {
    Turns *turns;
    uint64_t id;
    TAILQ_HEAD(, Turn) waiting, under_way; /* each with the oldest first */
    size_t under_way_count;
    LIST_ENTRY(Family) link;
} Family;

struct Turn {
    Family *family;
    uint64_t arrival;
    int64_t stalls_at_ms; /* 0 while it waits */
    Signal granted;
    TAILQ_ENTRY(Turn) link;
};

typedef struct {
    size_t all, fresh;
    int64_t next_stall_ms;
} Load;

static Load load_of(const Turns *turns, int64_t now)
{
    Load load = {.next_stall_ms = INT64_MAX};
    for (const Family *family = LIST_FIRST(&turns->families); family; family = LIST_NEXT(family, link))
        for (const Turn *turn = TAILQ_FIRST(&family->under_way); turn; turn = TAILQ_NEXT(turn, link)) {
            load.all++;
            if (turn->stalls_at_ms > now) {
                load.fresh++;
                load.next_stall_ms = MIN(load.next_stall_ms, turn->stalls_at_ms);
            }
        }
    return load;
}

static bool goes_before(const Family *a, const Family *b)
{
    if (a->under_way_count != b->under_way_count)
        return a->under_way_count < b->under_way_count;
    return TAILQ_FIRST(&a->waiting)->arrival < TAILQ_FIRST(&b->waiting)->arrival;
}

static Family *next_family(const Turns *turns, Load load, int64_t now)
{
    Family *best = NULL;
    for (Family *family = LIST_FIRST(&turns->families); family; family = LIST_NEXT(family, link)) {
        const Turn *oldest = TAILQ_FIRST(&family->under_way);
        size_t counted = oldest && oldest->stalls_at_ms <= now ? load.all : load.fresh;
        if (!TAILQ_EMPTY(&family->waiting) && counted < turns->limit && (!best || goes_before(family, best)))
            best = family;
    }
    return load.all < TURNS_MAX_UNDER_WAY ? best : NULL;
}

static void admit(void *user)
{
    Turns *turns = user;
    int64_t now = clock_ms();
    while (turns->waiting > 0) {
        Load load = load_of(turns, now);
        Family *family = next_family(turns, load, now);
        if (!family) {
            if (!turns->next_stall)
                turns->next_stall = timer_new(admit, turns);
            if (load.fresh > 0)
                timer_start_by(turns->next_stall, load.next_stall_ms - now);
            return;
        }
        Turn *turn = TAILQ_FIRST(&family->waiting);
        TAILQ_REMOVE(&family->waiting, turn, link);
        TAILQ_INSERT_TAIL(&family->under_way, turn, link);
        turns->waiting--;
        family->under_way_count++;
        turn->stalls_at_ms = now + turns->stall_ms;
        signal_wake_all(&turn->granted);
    }
}

static Family *family_of_task(Turns *turns)
{
    for (Family *family = LIST_FIRST(&turns->families); family; family = LIST_NEXT(family, link))
        if (family->id == task_family())
            return family;
    Family *family = NEW(Family);
    *family = (Family){turns, task_family()};
    TAILQ_INIT(&family->waiting);
    TAILQ_INIT(&family->under_way);
    LIST_INSERT_HEAD(&turns->families, family, link);
    return family;
}

Error *turn_take(Turns *turns, Turn **out)
{
    if (task_is_cancelled())
        return error_new(ERR_CANCELLED, "cancelled");
    AUTO(turn_drop) Turn *turn = NEW(Turn);
    *turn = (Turn){family_of_task(turns), ++turns->arrivals};
    TAILQ_INSERT_TAIL(&turn->family->waiting, turn, link);
    turns->waiting++;
    admit(turns);
    if (!turn->stalls_at_ms)
        TRY(signal_wait(&turn->granted, NO_TIMEOUT));
    *out = MOVE(turn);
    return NULL;
}

void turn_drop(Turn **turn)
{
    Turn *self = MOVE(*turn);
    if (!self)
        return;
    Family *family = self->family;
    Turns *turns = family->turns;
    if (self->stalls_at_ms) {
        TAILQ_REMOVE(&family->under_way, self, link);
        family->under_way_count--;
    } else {
        TAILQ_REMOVE(&family->waiting, self, link);
        turns->waiting--;
    }
    free(self);
    if (TAILQ_EMPTY(&family->waiting) && TAILQ_EMPTY(&family->under_way)) {
        LIST_REMOVE(family, link);
        free(family);
    }
    admit(turns);
}

void turns_set_limit(Turns *turns, size_t limit)
{
    turns->limit = limit;
    admit(turns);
}

void turns_drop(Turns *turns)
{
    timer_drop(&turns->next_stall);
}
