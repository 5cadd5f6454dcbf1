#include "rpc/entry_draft.h"

#include <stdlib.h>
#include <zlib.h>

enum { GZIP_FRAMING = 16, WINDOW_BITS = 13, MEMORY_LEVEL = 6, SMALLEST_STEP = 256 };

void entry_draft_drop(EntryDraft *draft)
{
    if (draft->stream)
        deflateEnd(draft->stream);
    free(draft->stream);
    buf_drop(&draft->text);
    buf_drop(&draft->packed);
    *draft = (EntryDraft){0};
}

static void compress_text(EntryDraft *draft, int flush)
{
    if (!draft->stream) {
        draft->stream = NEW(z_stream);
        if (deflateInit2(draft->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_FRAMING + WINDOW_BITS, MEMORY_LEVEL,
                         Z_DEFAULT_STRATEGY))
            abort();
    }
    z_stream *stream = draft->stream;
    stream->next_in = (Bytef *)draft->text.data;
    stream->avail_in = (uInt)draft->text.len;
    do {
        stream->avail_out = stream->avail_in / 4 + SMALLEST_STEP;
        stream->next_out = (Bytef *)buf_reserve(&draft->packed, stream->avail_out);
        if (deflate(stream, flush) == Z_STREAM_ERROR)
            abort();
        buf_resize(&draft->packed, stream->total_out);
    } while (stream->avail_out == 0);
    draft->size += draft->text.len;
    buf_drop(&draft->text);
}

void entry_draft_pack(EntryDraft *draft)
{
    compress_text(draft, Z_NO_FLUSH);
}

Buf entry_draft_finish(EntryDraft *draft)
{
    compress_text(draft, Z_FINISH);
    Buf packed = draft->packed;
    draft->packed = (Buf){0};
    entry_draft_drop(draft);
    return packed;
}
