/* An entry for Redis in the making. A large one is compressed piece by piece, so its text is never held whole.
 * Thread: any, one at a time. */
#pragma once

#include "base/str.h"

/* Valid when zeroed. */
typedef struct {
    Buf text;      /* append to it */
    Buf packed;    /* what came before text */
    size_t size;   /* of that, as text */
    uint64_t hash; /* of that, for whoever packs it */
    struct z_stream_s *stream;
} EntryDraft;
void entry_draft_drop(EntryDraft *draft);

/* Moves the text to the packed part. */
void entry_draft_pack(EntryDraft *draft);
/* All of it as gzip, which the caller owns. The draft is left empty. */
Buf entry_draft_finish(EntryDraft *draft);
