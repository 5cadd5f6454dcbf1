#include "budget/parse_cost.h"

#include <ctype.h>

#include "base/doc.h"
#include "base/yaml.h"
#include "io/pool.h"

/* A value takes about two of the marks that are counted, and up to twice this much as a jansson object. */
enum { BYTES_A_MARK = 128, MOST_MARKS = 2 * DOC_MAX_VALUES, COPIES = 3 };

int64_t copy_cost(size_t size)
{
    return COPIES * (int64_t)size;
}

static bool ends_document(Str text, size_t newline)
{
    Str rest = {text.ptr + newline, text.len - newline};
    return str_starts(rest, "\n---") || (str_starts(rest, "\n{") && newline > 0 && text.ptr[newline - 1] == '}');
}

static bool is_mark(Str text, size_t at)
{
    char c = text.ptr[at];
    return c == '\n' || c == ',' || c == ':' || c == '[' || c == '{' || (c == ' ' && at > 0 && text.ptr[at - 1] == '-');
}

static bool is_alias(Str text, size_t at)
{
    return text.ptr[at] == '*' && at > 1 && at + 1 < text.len && isalnum((unsigned char)text.ptr[at + 1]) &&
           (is_mark(text, at - 1) || (text.ptr[at - 1] == ' ' && is_mark(text, at - 2)));
}

int64_t largest_document_cost(Str text)
{
    int64_t largest = 0, marks = 0, aliases = 0;
    for (size_t at = 0, start = 0; at < text.len; at++) {
        marks += is_mark(text, at);
        aliases += is_alias(text, at);
        if (at + 1 < text.len && (text.ptr[at] != '\n' || !ends_document(text, at)))
            continue;
        int64_t cost = MIN(marks, MOST_MARKS) * BYTES_A_MARK + (int64_t)(at - start);
        /* An alias at most doubles all that came before it. */
        int64_t expansion = MIN(cost * ((INT64_C(1) << MIN(aliases, 24)) - 1), (int64_t)YAML_MAX_ALIAS_BYTES);
        largest = MAX(largest, cost + expansion);
        marks = aliases = 0;
        start = at;
    }
    return largest;
}

typedef struct {
    Str text;
    int64_t *cost;
} Scan;

static Error *scan_text(void *user)
{
    const Scan *scan = user;
    *scan->cost = copy_cost(scan->text.len) + largest_document_cost(scan->text);
    return NULL;
}

Error *parse_cost(Str text, int64_t *out)
{
    Scan scan = {text, out};
    return text.len > 64 * KIB ? pool_run(scan_text, &scan) : scan_text(&scan);
}
