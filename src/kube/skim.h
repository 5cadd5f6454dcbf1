/* Reads parts of JSON text without building a tree. A "value" is the raw text of one JSON value, quotes and braces
 * included, borrowed from the input; it is empty when absent. Malformed input gives absent or wrong values, never a
 * read out of bounds. */
#pragma once

#include <stdbool.h>

#include "base/str.h"

typedef struct {
    const char *at, *end;
    bool in_object;
} Skim;

/* Starts on an object or array. Anything else has no members. */
Skim skim_open(Str value);
/* The next member. key (which may be NULL) is its name without quotes, escapes left in; empty in an array. */
bool skim_next(Skim *skim, Str *key, Str *value);

/* The first member of an object with that name. */
Str skim_get(Str object, const char *name);
/* A string's text without its quotes, escapes left in; empty for any other value. Enough for uids and versions. */
Str skim_plain(Str value);
/* Appends a string's text with escapes undone; nothing for any other value. */
void skim_decode(Str value, Buf *out);
/* Appends a Kubernetes object without its metadata.managedFields. */
void skim_strip_managed_fields(Str object, Buf *out);
