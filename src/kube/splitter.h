/* Cuts a stream of JSON into whole objects as its chunks arrive, so that a list is never in memory at once. */
#pragma once

#include "base/error.h"
#include "base/str.h"

#define SPLITTER_MAX_OBJECT_BYTES (32 * MIB)

typedef Error *SplitterVisit(void *user, Str object);

/* Set the first three and zero the rest. */
typedef struct {
    bool list; /* the stream is one List, whose items are wanted; else it is a series of objects, as a watch is */
    SplitterVisit *visit;
    void *user;
    Buf envelope; /* of a List: all of it but the items */
    Buf partial;
    size_t depth;
    bool in_string, escaped, in_items, in_object;
} Splitter;

/* Visits each object that the chunk completes. The visitor may free the Splitter if it then returns an error. */
MUST_USE Error *splitter_feed(Splitter *splitter, Str chunk);
/* Whether the stream so far stops between objects, or for a List after its end. */
bool splitter_is_whole(const Splitter *splitter);
void splitter_drop(Splitter *splitter);
