#include "budget/parse_cost.h"

#include "base/doc.h"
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

typedef struct {
    Str text;
    int64_t *cost;
} Scan;

static Error *scan_text(void *user)
{
    const Scan *scan = user;
    Str text = scan->text;
    int64_t largest = 0, marks = 0;
    for (size_t at = 0, start = 0; at < text.len; at++) {
        char c = text.ptr[at];
        marks +=
            c == '\n' || c == ',' || c == ':' || c == '[' || c == '{' || (c == ' ' && at && text.ptr[at - 1] == '-');
        if (at + 1 == text.len || (c == '\n' && ends_document(text, at))) {
            largest = MAX(largest, MIN(marks, MOST_MARKS) * BYTES_A_MARK + (int64_t)(at - start));
            marks = 0;
            start = at;
        }
    }
    *scan->cost = copy_cost(text.len) + largest;
    return NULL;
}

Error *parse_cost(Str text, int64_t *out)
{
    Scan scan = {text, out};
    return text.len > 64 * KIB ? pool_run(scan_text, &scan) : scan_text(&scan);
}
