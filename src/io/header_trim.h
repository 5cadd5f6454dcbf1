/* Shortens the very long header values in what an HTTP/2 server sends, before nghttp2 reads it. Pure.
 *
 * gRPC puts an error's whole text in one header, and a stock peer quotes all of a tool's output there. nghttp2 takes a
 * value over 64 KiB for a broken connection, which would fail every call on it. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* A peer that is told this limit resets the one stream whose headers would pass it. */
enum { HEADER_TRIM_MAX_BLOCK = 16 << 20, HEADER_TRIM_KEPT = 16 << 10 };

/* Valid when zeroed. */
typedef struct {
    Buf partial; /* of a frame */
    Buf block;   /* a HEADERS frame's own header, then the fragments so far */
} HeaderTrim;

/* Takes the next bytes of the connection, and appends to out what can be passed on. A value that is cut keeps its
 * start and its end, HEADER_TRIM_KEPT bytes in all. An error means that the connection cannot go on. */
MUST_USE Error *header_trim_feed(HeaderTrim *trim, Str bytes, Buf *out);
void header_trim_drop(HeaderTrim *trim);
