#include "base/str.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

Str str_of(const char *text)
{
    return text ? (Str){text, strlen(text)} : STR("");
}

bool str_eq(Str a, Str b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

bool str_is(Str s, const char *text)
{
    return str_eq(s, str_of(text));
}

bool str_starts(Str s, const char *prefix)
{
    Str want = str_of(prefix);
    return s.len >= want.len && str_eq((Str){s.ptr, want.len}, want);
}

bool str_ends(Str s, const char *suffix)
{
    Str want = str_of(suffix);
    return want.len == 0 || (s.len >= want.len && str_eq((Str){s.ptr + s.len - want.len, want.len}, want));
}

bool str_contains(Str s, const char *needle)
{
    return !*needle || (s.len > 0 && memmem(s.ptr, s.len, needle, strlen(needle)));
}

Str str_trim(Str s)
{
    while (s.len > 0 && isspace((unsigned char)s.ptr[0]))
        s = (Str){s.ptr + 1, s.len - 1};
    while (s.len > 0 && isspace((unsigned char)s.ptr[s.len - 1]))
        s.len--;
    return s;
}

bool str_cut(Str s, char separator, Str *before, Str *after)
{
    const char *at = s.len > 0 ? memchr(s.ptr, separator, s.len) : NULL;
    *before = at ? (Str){s.ptr, (size_t)(at - s.ptr)} : s;
    *after = at ? (Str){at + 1, s.len - (size_t)(at - s.ptr) - 1} : STR("");
    return at != NULL;
}

bool str_next(Str *rest, char separator, Str *field)
{
    if (rest->len == 0)
        return false;
    str_cut(*rest, separator, field, rest);
    return true;
}

bool str_to_int(Str s, int64_t *out)
{
    bool negative = str_starts(s, "-");
    size_t at = negative || str_starts(s, "+");
    if (at == s.len)
        return false;
    int64_t value = 0;
    for (; at < s.len; at++) {
        int digit = s.ptr[at] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, negative ? -digit : digit, &value))
            return false;
    }
    *out = value;
    return true;
}

bool str_to_bool(Str s, bool *out)
{
    static const char *const spellings[] = {"0",     "1",    "f",     "t",    "F",     "T",
                                            "false", "true", "False", "True", "FALSE", "TRUE"};
    for (size_t i = 0; i < COUNT(spellings); i++)
        if (str_is(s, spellings[i])) {
            *out = i % 2;
            return true;
        }
    return false;
}

char *str_dup(Str s)
{
    char *copy = mem_resize(NULL, s.len + 1, 1);
    if (s.len > 0)
        memcpy(copy, s.ptr, s.len);
    copy[s.len] = '\0';
    return copy;
}

bool text_is(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

bool text_starts(const char *text, const char *prefix)
{
    return text_empty(prefix) || (text && strncmp(text, prefix, strlen(prefix)) == 0);
}

bool text_ends(const char *text, const char *suffix)
{
    return str_ends(str_of(text), suffix);
}

char *text_dup(const char *text)
{
    return str_dup(str_of(text));
}

char *text_vprintf(const char *format, va_list args)
{
    char *text = NULL;
    if (vasprintf(&text, format, args) < 0)
        abort();
    return text;
}

char *text_printf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = text_vprintf(format, args);
    va_end(args);
    return text;
}

void text_set(char **place, const char *text)
{
    char *copy = text ? text_dup(text) : NULL;
    free(*place);
    *place = copy;
}

bool text_list_has(const char *list, const char *item)
{
    Str rest = str_of(list);
    for (Str field; str_next(&rest, ',', &field);)
        if (str_is(str_trim(field), item))
            return true;
    return false;
}

size_t text_distance(const char *a, const char *b)
{
    Str from = str_of(a), to = str_of(b);
    AUTO_FREE size_t *row = mem_new(to.len + 1, sizeof *row);
    for (size_t j = 0; j <= to.len; j++)
        row[j] = j;
    for (size_t i = 1; i <= from.len; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= to.len; j++) {
            size_t substituted = diagonal + (from.ptr[i - 1] != to.ptr[j - 1]);
            diagonal = row[j];
            row[j] = MIN(substituted, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[to.len];
}

char *buf_reserve(Buf *buf, size_t size)
{
    size_t needed = 0;
    if (__builtin_add_overflow(buf->len + 1, size, &needed))
        abort();
    if (!buf->data || needed > buf->cap) {
        buf->data = mem_grow(buf->data, &buf->cap, MAX(needed, 56), 1);
        buf->data[buf->len] = '\0';
    }
    return buf->data + buf->len;
}

void buf_resize(Buf *buf, size_t len)
{
    buf->len = len;
    if (buf->data)
        buf->data[len] = '\0';
}

void buf_append(Buf *buf, Str s)
{
    char *end = buf_reserve(buf, s.len);
    if (s.len > 0)
        memcpy(end, s.ptr, s.len);
    buf_resize(buf, buf->len + s.len);
}

void buf_add(Buf *buf, const char *text)
{
    buf_append(buf, str_of(text));
}

void buf_add_char(Buf *buf, char c)
{
    *buf_reserve(buf, 1) = c;
    buf_resize(buf, buf->len + 1);
}

void buf_printf(Buf *buf, const char *format, ...)
{
    for (size_t room = 48;;) {
        char *end = buf_reserve(buf, room);
        room = buf->cap - buf->len - 1;
        va_list args;
        va_start(args, format);
        int needed = vsnprintf(end, room + 1, format, args);
        va_end(args);
        if (needed < 0)
            abort();
        if ((size_t)needed <= room) {
            buf->len += (size_t)needed;
            return;
        }
        room = (size_t)needed;
    }
}

void buf_add_url_escaped(Buf *buf, Str s)
{
    buf_reserve(buf, s.len);
    for (size_t i = 0; i < s.len; i++) {
        unsigned char c = (unsigned char)s.ptr[i];
        if (isalnum(c) || (c && strchr("-._~", c)))
            buf_add_char(buf, (char)c);
        else
            buf_printf(buf, "%%%02X", c);
    }
}

/* The length of the well-formed UTF-8 sequence at the start, or 0. */
static size_t utf8_length(const unsigned char *p, size_t left)
{
    if (p[0] < 0x80)
        return 1;
    size_t len = p[0] < 0xC2 ? 0 : p[0] < 0xE0 ? 2 : p[0] < 0xF0 ? 3 : p[0] < 0xF5 ? 4 : 0;
    if (len == 0 || len > left)
        return 0;
    for (size_t i = 1; i < len; i++)
        if ((p[i] & 0xC0) != 0x80)
            return 0;
    bool overlong = (p[0] == 0xE0 && p[1] < 0xA0) || (p[0] == 0xF0 && p[1] < 0x90);
    bool no_character = (p[0] == 0xED && p[1] > 0x9F) || (p[0] == 0xF4 && p[1] > 0x8F);
    return overlong || no_character ? 0 : len;
}

void buf_add_utf8(Buf *buf, Str s)
{
    size_t start = 0;
    for (size_t at = 0; at < s.len;) {
        size_t len = utf8_length((const unsigned char *)s.ptr + at, s.len - at);
        if (len == 0) {
            buf_append(buf, (Str){s.ptr + start, at - start});
            buf_add(buf, "\xEF\xBF\xBD");
            start = at + 1;
        }
        at += MAX(len, 1);
    }
    buf_append(buf, start < s.len ? (Str){s.ptr + start, s.len - start} : STR(""));
}

void buf_consume(Buf *buf, size_t count)
{
    count = MIN(count, buf->len);
    if (count == 0)
        return;
    memmove(buf->data, buf->data + count, buf->len - count);
    buf_resize(buf, buf->len - count);
}

Str buf_view(const Buf *buf)
{
    return (Str){buf_text(buf), buf->len};
}

const char *buf_text(const Buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(Buf *buf)
{
    char *text = buf->data ? mem_resize(buf->data, buf->len + 1, 1) : text_dup("");
    *buf = (Buf){0};
    return text;
}

void buf_drop(Buf *buf)
{
    free(buf->data);
    *buf = (Buf){0};
}

StrList strlist_from(const char *const *null_terminated)
{
    StrList list = {0};
    for (; *null_terminated; null_terminated++)
        strlist_add(&list, *null_terminated);
    return list;
}

StrList strlist_split(Str s, char separator)
{
    StrList list = {0};
    for (Str field; str_next(&s, separator, &field);)
        if (str_trim(field).len > 0)
            strlist_add_take(&list, str_dup(str_trim(field)));
    return list;
}

void strlist_add_take(StrList *list, char *text)
{
    list->items = mem_grow(list->items, &list->cap, list->len + 2, sizeof(char *));
    list->items[list->len++] = text;
    list->items[list->len] = NULL;
}

void strlist_add(StrList *list, const char *text)
{
    strlist_add_take(list, text_dup(text));
}

void strlist_addf(StrList *list, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    strlist_add_take(list, text_vprintf(format, args));
    va_end(args);
}

void strlist_extend(StrList *list, const StrList *more)
{
    for (size_t i = 0; more && i < more->len; i++)
        strlist_add(list, more->items[i]);
}

bool strlist_has(const StrList *list, const char *text)
{
    for (size_t i = 0; i < list->len; i++)
        if (text_is(list->items[i], text))
            return true;
    return false;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strlist_sort_unique(StrList *list)
{
    if (list->len < 2)
        return;
    mem_sort(list->items, list->len, sizeof(char *), compare_texts);
    size_t kept = 1;
    for (size_t i = 1; i < list->len; i++) {
        if (text_is(list->items[i], list->items[kept - 1]))
            free(list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    list->len = kept;
    list->items[kept] = NULL;
}

char *strlist_join(const StrList *list, const char *separator)
{
    Buf joined = {0};
    for (size_t i = 0; i < list->len; i++) {
        buf_add(&joined, i > 0 ? separator : "");
        buf_add(&joined, list->items[i]);
    }
    return buf_take(&joined);
}

void strlist_drop(StrList *list)
{
    for (size_t i = 0; i < list->len; i++)
        free(list->items[i]);
    free(list->items);
    *list = (StrList){0};
}
