/* Strings: Str is borrowed, Buf grows, StrList owns its items, and text_ functions take NUL-terminated text. */
#pragma once

#include <stdarg.h>
#include <string.h>

#include "base/memory.h"

/* A borrowed pointer and length, with no promise of a NUL. */
typedef struct {
    const char *ptr;
    size_t len;
} Str;

#define STR(literal) ((Str){"" literal, sizeof(literal) - 1})
#define STR_FMT "%.*s"
#define STR_ARG(s) (int)(s).len, (s).ptr ? (s).ptr : ""

Str str_of(const char *text); /* NULL gives "" */
bool str_eq(Str a, Str b);
bool str_is(Str s, const char *text);
bool str_starts(Str s, const char *prefix);
bool str_ends(Str s, const char *suffix);
bool str_contains(Str s, const char *needle);
Str str_trim(Str s);
/* Splits at the first separator. Without one: false, all of s is before, and after is empty. */
bool str_cut(Str s, char separator, Str *before, Str *after);
/* Takes the next field off rest:  for (Str field; str_next(&rest, ',', &field);)  An empty rest has no fields. */
bool str_next(Str *rest, char separator, Str *field);
/* A whole decimal number with an optional sign, and nothing else. */
bool str_to_int(Str s, int64_t *out);
/* Go's spellings: 1 t T true True TRUE, and their opposites. */
bool str_to_bool(Str s, bool *out);
__attribute__((returns_nonnull)) char *str_dup(Str s);

/* In all of these, NULL reads as "". Results are released with free(). */
bool text_is(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
static inline bool text_empty(const char *text)
{
    return !text || !*text;
}
__attribute__((returns_nonnull)) char *text_dup(const char *text);
__attribute__((returns_nonnull)) char *text_printf(const char *format, ...) PRINTF_LIKE(1, 2);
__attribute__((returns_nonnull)) char *text_vprintf(const char *format, va_list args) PRINTF_LIKE(1, 0);
/* Replaces *place with a copy of text, or with NULL if text is NULL. */
void text_set(char **place, const char *text);
/* Whether a comma-separated list has the item, spaces around items aside. */
bool text_list_has(const char *list, const char *item);
/* The Levenshtein distance, for suggestions. */
size_t text_distance(const char *a, const char *b);

/* Owns its bytes, and is valid when zeroed. Once anything was appended, data ends in a NUL that len leaves out. */
typedef struct {
    char *data;
    size_t len, cap;
} Buf;

void buf_append(Buf *buf, Str s);
void buf_add(Buf *buf, const char *text);
void buf_add_char(Buf *buf, char c);
void buf_printf(Buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends s with everything but RFC 3986's unreserved characters percent-encoded. */
void buf_add_url_escaped(Buf *buf, Str s);
/* Appends s with each byte that is not valid UTF-8 replaced by U+FFFD. */
void buf_add_utf8(Buf *buf, Str s);
/* Room for size more bytes: write there, then call buf_resize with the new length. */
char *buf_reserve(Buf *buf, size_t size);
/* Sets the length to at most what was appended or reserved. */
void buf_resize(Buf *buf, size_t len);
/* Removes the first count bytes. */
void buf_consume(Buf *buf, size_t count);
Str buf_view(const Buf *buf);
const char *buf_text(const Buf *buf); /* never NULL */
/* Hands over the text, trimmed to size, and leaves buf empty. */
__attribute__((returns_nonnull)) char *buf_take(Buf *buf);
void buf_drop(Buf *buf);

/* Owned strings, valid when zeroed. Once one was added, items ends in NULL, so it serves as an argv or envp. */
typedef struct {
    char **items;
    size_t len, cap;
} StrList;

#define strlist_of(...) strlist_from((const char *const[]){__VA_ARGS__, NULL})
StrList strlist_from(const char *const *null_terminated);
/* Fields are trimmed, and empty ones left out. */
StrList strlist_split(Str s, char separator);
void strlist_add(StrList *list, const char *text);
void strlist_add_take(StrList *list, char *text);
void strlist_addf(StrList *list, const char *format, ...) PRINTF_LIKE(2, 3);
void strlist_extend(StrList *list, const StrList *more);
bool strlist_has(const StrList *list, const char *text);
/* Sorts by bytes and removes repeats. */
void strlist_sort_unique(StrList *list);
char *strlist_join(const StrList *list, const char *separator);
void strlist_drop(StrList *list);
