#include "base/semver.h"

#include <ctype.h>

static bool skip(Str *rest, const char *prefix)
{
    if (!str_starts(*rest, prefix))
        return false;
    *rest = (Str){rest->ptr + strlen(prefix), rest->len - strlen(prefix)};
    return true;
}

static Str take_while(Str *rest, int (*accepts)(int))
{
    Str taken = {rest->ptr, 0};
    while (taken.len < rest->len && accepts((unsigned char)rest->ptr[taken.len]))
        taken.len++;
    if (taken.len > 0)
        *rest = (Str){rest->ptr + taken.len, rest->len - taken.len};
    return taken;
}

static int is_identifier_char(int c)
{
    return isalnum(c) || c == '-';
}

static bool is_numeric(Str text)
{
    return take_while(&text, isdigit).len > 0 && text.len == 0;
}

static bool take_number(Str *rest, uint64_t *out)
{
    Str digits = take_while(rest, isdigit);
    *out = 0;
    for (size_t i = 0; i < digits.len; i++)
        if (__builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, digits.ptr[i] - '0', out))
            return false;
    return digits.len > 0;
}

static bool take_identifiers(Str *rest, bool allow_leading_zero, Str *out)
{
    Str start = *rest;
    do {
        Str identifier = take_while(rest, is_identifier_char);
        if (identifier.len == 0)
            return false;
        if (!allow_leading_zero && identifier.len > 1 && identifier.ptr[0] == '0' && is_numeric(identifier))
            return false;
    } while (skip(rest, "."));
    *out = (Str){start.ptr, start.len - rest->len};
    return true;
}

/* A version as a range writes it. `given` counts the numbers before the first wildcard or gap; the others are zero. */
typedef struct {
    Semver version;
    int given;
} Pattern;

static bool take_pattern(Str *rest, bool allow_wildcards, Pattern *out)
{
    uint64_t numbers[3] = {0};
    *out = (Pattern){0};
    skip(rest, "v");
    for (int i = 0; i < 3 && (i == 0 || skip(rest, ".")); i++) {
        uint64_t number;
        if (allow_wildcards && (skip(rest, "x") || skip(rest, "X") || skip(rest, "*")))
            continue;
        if (!take_number(rest, &number))
            return false;
        if (out->given == i)
            numbers[out->given++] = number;
    }
    out->version = (Semver){numbers[0], numbers[1], numbers[2]};
    Str build;
    if (skip(rest, "-") && !take_identifiers(rest, false, &out->version.prerelease))
        return false;
    return !skip(rest, "+") || take_identifiers(rest, true, &build);
}

bool semver_parse(Str text, Semver *out)
{
    Pattern pattern;
    if (text.len > SEMVER_MAX_LENGTH || !take_pattern(&text, false, &pattern) || text.len > 0)
        return false;
    *out = pattern.version;
    return true;
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_identifiers(Str a, Str b)
{
    if (is_numeric(a) != is_numeric(b))
        return is_numeric(a) ? -1 : 1;
    if (is_numeric(a) && a.len != b.len)
        return compare_numbers(a.len, b.len);
    int order = memcmp(a.ptr, b.ptr, MIN(a.len, b.len));
    return order ? order : compare_numbers(a.len, b.len);
}

static int compare_prereleases(Str a, Str b)
{
    if (a.len == 0 || b.len == 0)
        return compare_numbers(a.len == 0, b.len == 0);
    for (;;) {
        Str left, right;
        bool has_left = str_next(&a, '.', &left), has_right = str_next(&b, '.', &right);
        if (!has_left || !has_right)
            return compare_numbers(has_left, has_right);
        int order = compare_identifiers(left, right);
        if (order)
            return order;
    }
}

/* By the first `count` numbers alone. */
static int compare_leading(const Semver *a, const Semver *b, int count)
{
    int order = count > 0 ? compare_numbers(a->major, b->major) : 0;
    if (!order && count > 1)
        order = compare_numbers(a->minor, b->minor);
    if (!order && count > 2)
        order = compare_numbers(a->patch, b->patch);
    return order;
}

int semver_compare(const Semver *a, const Semver *b)
{
    int order = compare_leading(a, b, 3);
    return order ? order : compare_prereleases(a->prerelease, b->prerelease);
}

typedef enum { OP_EQUAL, OP_NOT, OP_ABOVE, OP_BELOW, OP_AT_LEAST, OP_AT_MOST, OP_TILDE, OP_CARET } Operator;

static Operator take_operator(Str *rest)
{
    static const struct {
        const char *text;
        Operator op;
    } spellings[] = {
        {"!=", OP_NOT},     {">=", OP_AT_LEAST}, {"=>", OP_AT_LEAST}, {"<=", OP_AT_MOST},
        {"=<", OP_AT_MOST}, {"~>", OP_TILDE},    {">", OP_ABOVE},     {"<", OP_BELOW},
        {"~", OP_TILDE},    {"^", OP_CARET},     {"=", OP_EQUAL},
    };
    for (size_t i = 0; i < COUNT(spellings); i++)
        if (skip(rest, spellings[i].text))
            return spellings[i].op;
    return OP_EQUAL;
}

static bool differs(const Pattern *pattern, const Semver *version)
{
    const Semver *base = &pattern->version;
    if (pattern->given == 0 || pattern->given == 3)
        return semver_compare(version, base) != 0;
    return compare_leading(version, base, pattern->given) != 0 ||
           (pattern->given == 2 && compare_prereleases(version->prerelease, base->prerelease) != 0);
}

/* A lone wildcard under an operator gives what Helm gives, however odd: ">*" is ">0.0.0" and "^*" is "0.0.0". */
static bool satisfies(Operator op, const Pattern *pattern, const Semver *version)
{
    const Semver *base = &pattern->version;
    int order = semver_compare(version, base), given = pattern->given;
    bool is_partial = given == 1 || given == 2;
    switch (op) {
    case OP_EQUAL:
        return given == 3 ? order == 0 : order >= 0 && compare_leading(version, base, given) == 0;
    case OP_NOT:
        return differs(pattern, version);
    case OP_ABOVE:
        return (is_partial ? compare_leading(version, base, given) : order) > 0;
    case OP_BELOW:
        return order < 0;
    case OP_AT_LEAST:
        return order >= 0;
    case OP_AT_MOST:
        return (given == 3 ? order : compare_leading(version, base, given == 1 ? 1 : 2)) <= 0;
    case OP_TILDE:
        if (!is_partial && base->major == 0 && base->minor == 0 && base->patch == 0)
            return order >= 0;
        return order >= 0 && compare_leading(version, base, MIN(given, 2)) == 0;
    case OP_CARET:
        if (base->major > 0 || given == 1)
            return order >= 0 && compare_leading(version, base, 1) == 0;
        return order >= 0 && compare_leading(version, base, base->minor > 0 || given == 2 ? 2 : 3) == 0;
    }
    return false;
}

/* Takes " - " if that comes next. */
static bool take_hyphen(Str *rest)
{
    Str ahead = *rest;
    if (take_while(&ahead, isspace).len == 0 || !skip(&ahead, "-") || take_while(&ahead, isspace).len == 0)
        return false;
    *rest = ahead;
    return true;
}

/* Takes the comparisons up to the next "||". False if they are malformed. */
static bool take_alternative(Str *rest, const Semver *version, bool *matches)
{
    bool all = true, names_prerelease = false;
    for (;;) {
        Pattern pattern;
        take_while(rest, isspace);
        Operator op = take_operator(rest);
        take_while(rest, isspace);
        if (!take_pattern(rest, true, &pattern))
            return false;
        names_prerelease |= pattern.version.prerelease.len > 0;
        if (op == OP_EQUAL && take_hyphen(rest)) {
            all &= satisfies(OP_AT_LEAST, &pattern, version);
            if (!take_pattern(rest, true, &pattern))
                return false;
            names_prerelease |= pattern.version.prerelease.len > 0;
            op = OP_AT_MOST;
        }
        all &= satisfies(op, &pattern, version);
        bool spaced = take_while(rest, isspace).len > 0;
        if (rest->len == 0 || str_starts(*rest, "||"))
            break;
        if (!skip(rest, ",") && !spaced)
            return false;
    }
    *matches = all && (names_prerelease || version->prerelease.len == 0);
    return true;
}

static bool evaluate(Str range, const Semver *version, bool *any)
{
    if (range.len > SEMVER_MAX_LENGTH)
        return false;
    *any = false;
    do {
        bool matches;
        if (!take_alternative(&range, version, &matches))
            return false;
        *any |= matches;
    } while (skip(&range, "||"));
    return true;
}

bool semver_is_range(Str text)
{
    Semver version = {0};
    bool matches;
    return !semver_parse(text, &version) && evaluate(text, &version, &matches);
}

bool semver_matches(Str range, const Semver *version)
{
    bool matches = false;
    return evaluate(range, version, &matches) && matches;
}

const char *semver_highest(Str range, const StrList *candidates)
{
    const char *best_text = NULL;
    Semver best = {0};
    for (size_t i = 0; i < candidates->len; i++) {
        Semver version;
        if (semver_parse(str_of(candidates->items[i]), &version) && semver_matches(range, &version) &&
            (!best_text || semver_compare(&version, &best) > 0)) {
            best = version;
            best_text = candidates->items[i];
        }
    }
    return best_text;
}
