/* Argo CD's three glob dialects, and its /regex/ patterns.
 *
 * A pattern must match the whole text, by Unicode code point. Time is bounded by the product of
 * the two lengths. A malformed pattern, or one past the limits, matches nothing: a rule that denies
 * must therefore ask glob_is_valid first.
 * Thread: any. */
#pragma once

#include <stdbool.h>

#include "base/str.h"

enum { GLOB_MAX_LENGTH = 16384, GLOB_MAX_NESTING = 32 };

typedef enum {
    GLOB_TEXT,       /* gobwas: * ** ? [a-z] [!a] {a,b} \x; every wildcard crosses '/' */
    GLOB_SEPARATED,  /* the same, but * and ? stop at '/' */
    GLOB_FILEPATH,   /* Go's filepath.Match: * ? [a-z] [^a] \x; no braces; * and ? stop at '/' */
    GLOB_DOUBLESTAR, /* as GLOB_FILEPATH with braces and [!a]; a ** segment is any directories */
} GlobDialect;

bool glob_match(GlobDialect dialect, Str pattern, Str text);
bool glob_is_valid(GlobDialect dialect, Str pattern);

/* An unanchored search with a Perl-style expression. One that is malformed, or backtracks past a
 * fixed budget, matches nothing. */
bool regex_search(Str expression, Str text);

/* regex_search if the pattern is written /like this/, else GLOB_TEXT. */
bool glob_or_regex_match(Str pattern, Str text);
