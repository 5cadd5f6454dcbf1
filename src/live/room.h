/* Bounds the large objects of one cluster that are parsed at a time. A tree takes many times the memory of its text,
 * and is held for as long as the API server takes to answer. Small objects never wait. Thread: the loop's only. */
#pragma once

#include "base/error.h"
#include "live/live.h"

/* AUTO(room_leave) Room room = {0};  TRY(room_enter(live, bytes, &room)); */
typedef struct {
    struct Rooms *rooms;
    size_t bytes;
} Room;

/* bytes is the size of the object's text. One that is larger than the bound goes alone. Waits. */
MUST_USE Error *room_enter(const Live *live, size_t bytes, Room *room);
void room_leave(Room *room);
