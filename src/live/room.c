#include "live/room.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "io/task.h"

#define SMALL_BYTES (16 * KIB)
#define BOUND_BYTES (1536 * KIB)

/* Exists while anyone is inside or waits. */
typedef struct Rooms {
    LIST_ENTRY(Rooms) siblings;
    const Live *live;
    size_t users, taken;
    Gate door; /* first come, first served, so that the largest are not passed over for ever */
    Signal freed;
} Rooms;

static LIST_HEAD(, Rooms) clusters;

static Rooms *rooms_of(const Live *live)
{
    Rooms *rooms = LIST_FIRST(&clusters);
    while (rooms && rooms->live != live)
        rooms = LIST_NEXT(rooms, siblings);
    if (!rooms) {
        rooms = NEW(Rooms);
        *rooms = (Rooms){.live = live, .door = {.limit = 1}};
        LIST_INSERT_HEAD(&clusters, rooms, siblings);
    }
    rooms->users++;
    return rooms;
}

Error *room_enter(const Live *live, size_t bytes, Room *room)
{
    if (bytes <= SMALL_BYTES)
        return NULL;
    Rooms *rooms = room->rooms = rooms_of(live);
    TRY(gate_enter(&rooms->door));
    AUTO(gate_release) Gate *held = &rooms->door;
    while (rooms->taken > 0 && rooms->taken + bytes > BOUND_BYTES)
        TRY(signal_wait(&rooms->freed, NO_TIMEOUT));
    rooms->taken += room->bytes = bytes;
    return NULL;
}

void room_leave(Room *room)
{
    Rooms *rooms = MOVE(room->rooms);
    if (!rooms)
        return;
    rooms->taken -= room->bytes;
    signal_wake_all(&rooms->freed);
    if (--rooms->users > 0)
        return;
    LIST_REMOVE(rooms, siblings);
    free(rooms);
}
