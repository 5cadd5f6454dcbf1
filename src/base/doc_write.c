/* JSON output. jansson's own differs from Go's in numbers and escapes, and last-applied annotations must be equal to
 * kubectl's byte for byte. */
#include <stdio.h>
#include <stdlib.h>

#include "base/doc.h"

typedef struct {
    Buf *out;
    bool escape_html, pretty;
} Writer;

static const char *short_escape(unsigned char c)
{
    static const char *const escapes[] = {['\b'] = "\\b", ['\t'] = "\\t", ['\n'] = "\\n", ['\f'] = "\\f",
                                          ['\r'] = "\\r", ['"'] = "\\\"", ['\\'] = "\\\\"};
    return c < COUNT(escapes) ? escapes[c] : NULL;
}

static void write_string(const Writer *w, Str text)
{
    buf_add_char(w->out, '"');
    size_t start = 0;
    for (size_t at = 0; at < text.len; at++) {
        unsigned char c = (unsigned char)text.ptr[at];
        bool html = w->escape_html && (c == '<' || c == '>' || c == '&');
        bool separator = w->escape_html && c == 0xE2 && at + 2 < text.len && text.ptr[at + 1] == '\x80' &&
                         (text.ptr[at + 2] == '\xA8' || text.ptr[at + 2] == '\xA9');
        if (c >= 0x20 && c != '"' && c != '\\' && !html && !separator)
            continue;
        buf_append(w->out, (Str){text.ptr + start, at - start});
        if (separator) {
            at += 2;
            buf_add(w->out, text.ptr[at] == '\xA8' ? "\\u2028" : "\\u2029");
        } else if (short_escape(c)) {
            buf_add(w->out, short_escape(c));
        } else {
            buf_printf(w->out, "\\u%04x", c);
        }
        start = at + 1;
    }
    if (start < text.len)
        buf_append(w->out, (Str){text.ptr + start, text.len - start});
    buf_add_char(w->out, '"');
}

/* The fewest digits that read back the same, with an exponent only below 1e-6 and from 1e21. */
static void write_real(Buf *out, double value)
{
    char text[32];
    int decimals = 0;
    for (;; decimals++) {
        snprintf(text, sizeof text, "%.*e", decimals, value);
        if (decimals == 16 || strtod(text, NULL) == value)
            break;
    }
    char *mark = strchr(text, 'e');
    int exponent = (int)strtol(mark + 1, NULL, 10);
    *mark = '\0';
    if (exponent < -6 || exponent >= 21) {
        buf_printf(out, "%se%+d", text, exponent);
    } else if (exponent <= decimals) {
        buf_printf(out, "%.*f", decimals - exponent, value);
    } else {
        for (const char *digit = text; *digit; digit++)
            if (*digit != '.')
                buf_add_char(out, *digit);
        buf_printf(out, "%0*d", exponent - decimals, 0);
    }
}

static void write_break(const Writer *w, int depth)
{
    if (w->pretty)
        buf_printf(w->out, "\n%*s", 2 * depth, "");
}

typedef struct {
    Str key;
    json_t *value;
} Member;

static int compare_members(const void *left, const void *right)
{
    Str a = ((const Member *)left)->key, b = ((const Member *)right)->key;
    int order = memcmp(a.ptr, b.ptr, MIN(a.len, b.len));
    return order != 0 ? order : (a.len > b.len) - (a.len < b.len);
}

static void write_value(const Writer *w, const json_t *value, int depth);

static void write_object(const Writer *w, json_t *object, int depth)
{
    Member few[8];
    size_t count = 0;
    AUTO_FREE Member *many =
        json_object_size(object) > COUNT(few) ? mem_new(json_object_size(object), sizeof *many) : NULL;
    Member *members = many ? many : few;
    for (void *it = json_object_iter(object); it; it = json_object_iter_next(object, it))
        members[count++] =
            (Member){{json_object_iter_key(it), json_object_iter_key_len(it)}, json_object_iter_value(it)};
    mem_sort(members, count, sizeof *members, compare_members);

    buf_add_char(w->out, '{');
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buf_add_char(w->out, ',');
        write_break(w, depth + 1);
        write_string(w, members[i].key);
        buf_append(w->out, w->pretty ? STR(": ") : STR(":"));
        write_value(w, members[i].value, depth + 1);
    }
    if (count > 0)
        write_break(w, depth);
    buf_add_char(w->out, '}');
}

static void write_array(const Writer *w, const json_t *array, int depth)
{
    buf_add_char(w->out, '[');
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (i > 0)
            buf_add_char(w->out, ',');
        write_break(w, depth + 1);
        write_value(w, json_array_get(array, i), depth + 1);
    }
    if (json_array_size(array) > 0)
        write_break(w, depth);
    buf_add_char(w->out, ']');
}

static void write_value(const Writer *w, const json_t *value, int depth)
{
    if (json_is_object(value))
        write_object(w, (json_t *)value, depth);
    else if (json_is_array(value))
        write_array(w, value, depth);
    else if (json_is_string(value))
        write_string(w, (Str){json_string_value(value), json_string_length(value)});
    else if (json_is_integer(value))
        buf_printf(w->out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        write_real(w->out, json_real_value(value));
    else
        buf_add(w->out, json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
}

void doc_write(Buf *out, const json_t *value)
{
    write_value(&(Writer){.out = out}, value, 0);
}

void doc_write_go(Buf *out, const json_t *value)
{
    write_value(&(Writer){.out = out, .escape_html = true}, value, 0);
}

void doc_write_pretty(Buf *out, const json_t *value)
{
    write_value(&(Writer){.out = out, .pretty = true}, value, 0);
}

void doc_write_string(Buf *out, Str text)
{
    AUTO(buf_drop) Buf valid = {0};
    buf_add_utf8(&valid, text);
    write_string(&(Writer){.out = out}, buf_view(&valid));
}

char *doc_dump(const json_t *value)
{
    Buf out = {0};
    doc_write(&out, value);
    return buf_take(&out);
}
