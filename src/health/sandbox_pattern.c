/* A matcher for Lua's patterns that backtracks in the same order as the library's, and gives no result. Where a pattern
 * is malformed it stops, as the library will, which then words the error. */
#include <ctype.h>
#include <lauxlib.h>

#include "health/sandbox.h"

enum { MAX_CAPTURES = 32, MAX_DEPTH = 200, WORK_PER_CHECK = 4096 };

typedef struct {
    lua_State *lua;
    const char *start, *end;
    size_t work, depth, capture_count;
    struct {
        const char *from, *to; /* to is NULL while the capture is open */
        bool is_position;
    } captures[MAX_CAPTURES];
    bool malformed;
} Search;

static void spend(Search *search, size_t work)
{
    search->work += work;
    if (search->work >= WORK_PER_CHECK) {
        search->work = 0;
        sandbox_check_time(search->lua);
    }
}

/* Counts as a match, which ends the backtracking. */
static const char *give_up(Search *search)
{
    search->malformed = true;
    return search->end;
}

static bool in_class(int c, int letter)
{
    static const char letters[] = "acdlpsuwx";
    static int (*const tests[])(int) = {isalpha, iscntrl, isdigit, islower, ispunct,
                                        isspace, isupper, isalnum, isxdigit};
    const char *known = letter ? strchr(letters, tolower(letter)) : NULL;
    if (!known && tolower(letter) != 'z')
        return c == letter;
    bool inside = known ? tests[known - letters](c) != 0 : c == 0;
    return inside == (islower(letter) != 0);
}

/* Where the single-character item at pattern ends; NULL if it does not. */
static const char *item_end(const char *pattern)
{
    if (*pattern == '%')
        return pattern[1] ? pattern + 2 : NULL;
    if (*pattern++ != '[')
        return pattern;
    pattern += *pattern == '^';
    do {
        if (!*pattern)
            return NULL;
        pattern += *pattern == '%' && pattern[1] ? 2 : 1;
    } while (*pattern != ']');
    return pattern + 1;
}

static bool item_admits(Search *search, const char *item, const char *end, int c)
{
    spend(search, (size_t)(end - item));
    const unsigned char *at = (const unsigned char *)item, *last = (const unsigned char *)end - 1;
    if (*at != '[')
        return *at == '%' ? in_class(c, at[1]) : *at == '.' || *at == c;
    bool negated = *++at == '^';
    for (at += negated; at < last;) {
        size_t width = *at == '%' ? 2 : at[1] == '-' && at + 2 < last ? 3 : 1;
        if (width == 2 ? in_class(c, at[1]) : *at <= c && c <= at[width - 1])
            return !negated;
        at += width;
    }
    return negated;
}

static bool item_at(Search *search, const char *item, const char *end, const char *text)
{
    return text < search->end && item_admits(search, item, end, (unsigned char)*text);
}

static const char *descend(Search *search, const char *text, const char *pattern);

static const char *open_capture(Search *search, const char *text, const char *pattern)
{
    if (search->capture_count == MAX_CAPTURES)
        return give_up(search);
    bool is_position = *pattern == ')';
    size_t index = search->capture_count++;
    search->captures[index].from = text;
    search->captures[index].to = is_position ? text : NULL;
    search->captures[index].is_position = is_position;
    const char *end = descend(search, text, pattern + is_position);
    search->capture_count -= !end;
    return end;
}

static const char *close_capture(Search *search, const char *text, const char *pattern)
{
    size_t count = search->capture_count;
    while (count > 0 && search->captures[count - 1].to)
        count--;
    if (count == 0)
        return give_up(search);
    search->captures[count - 1].to = text;
    const char *end = descend(search, text, pattern);
    if (!end)
        search->captures[count - 1].to = NULL;
    return end;
}

static const char *skip_balanced(Search *search, const char *text, char open, char close)
{
    if (text == search->end || *text != open)
        return NULL;
    for (size_t level = 1; ++text < search->end; spend(search, 1)) {
        if (*text == close && --level == 0)
            return text + 1;
        level += *text == open && *text != close;
    }
    return NULL;
}

/* %b, %f and %1: moves *pattern past the escape, and returns where the text goes on. */
static const char *match_escape(Search *search, const char *text, const char **pattern)
{
    const char *operand = *pattern + 2;
    if (operand[-1] == 'b') {
        if (!operand[0] || !operand[1])
            return give_up(search);
        *pattern = operand + 2;
        return skip_balanced(search, text, operand[0], operand[1]);
    }
    if (operand[-1] == 'f') {
        const char *end = *operand == '[' ? item_end(operand) : NULL;
        if (!end)
            return give_up(search);
        *pattern = end;
        bool before = item_admits(search, operand, end, text == search->start ? 0 : (unsigned char)text[-1]);
        return !before && item_admits(search, operand, end, (unsigned char)*text) ? text : NULL;
    }
    size_t index = (size_t)(operand[-1] - '1');
    if (index >= search->capture_count || !search->captures[index].to)
        return give_up(search);
    *pattern = operand;
    size_t length = (size_t)(search->captures[index].to - search->captures[index].from);
    spend(search, length);
    bool repeats = !search->captures[index].is_position && length <= (size_t)(search->end - text) &&
                   memcmp(search->captures[index].from, text, length) == 0;
    return repeats ? text + length : NULL;
}

/* The item is followed by one of ? * + -, at end. */
static const char *match_repeated(Search *search, const char *text, const char *item, const char *end)
{
    const char *found = NULL;
    if (*end == '-') {
        while (!(found = descend(search, text, end + 1)) && item_at(search, item, end, text))
            text++;
        return found;
    }
    ptrdiff_t count = 0;
    while ((*end != '?' || count == 0) && item_at(search, item, end, text + count))
        count++;
    for (; !found && count >= (*end == '+'); count--)
        found = descend(search, text + count, end + 1);
    return found;
}

static const char *match_here(Search *search, const char *text, const char *pattern)
{
    while (text && *pattern && !search->malformed) {
        if (*pattern == '(')
            return open_capture(search, text, pattern + 1);
        if (*pattern == ')')
            return close_capture(search, text, pattern + 1);
        if (*pattern == '$' && !pattern[1])
            return text == search->end ? text : NULL;
        spend(search, 1);
        if (*pattern == '%' && pattern[1] && strchr("bf0123456789", pattern[1])) {
            text = match_escape(search, text, &pattern);
            continue;
        }
        const char *end = item_end(pattern);
        if (!end)
            return give_up(search);
        spend(search, (size_t)(end - pattern));
        if (*end && strchr("?*+-", *end))
            return match_repeated(search, text, pattern, end);
        text = item_at(search, pattern, end, text) ? text + 1 : NULL;
        pattern = end;
    }
    return text;
}

static const char *descend(Search *search, const char *text, const char *pattern)
{
    if (++search->depth > MAX_DEPTH)
        luaL_error(search->lua, "pattern is too complex");
    spend(search, 1);
    const char *end = match_here(search, text, pattern);
    search->depth--;
    return end;
}

void sandbox_rehearse_pattern(lua_State *lua, Str subject, size_t offset, const char *pattern, size_t max_matches)
{
    Search search = {.lua = lua, .start = subject.ptr, .end = subject.ptr + subject.len};
    bool anchored = *pattern == '^';
    while (offset <= subject.len && max_matches > 0 && !search.malformed) {
        search.capture_count = 0;
        const char *end = descend(&search, subject.ptr + offset, pattern + anchored);
        if (anchored)
            break;
        max_matches -= end != NULL;
        offset = end && end > subject.ptr + offset ? (size_t)(end - subject.ptr) : offset + 1;
    }
}
