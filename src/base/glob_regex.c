/* Apart from glob.c so that a program that only needs globs does not link PCRE2. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/glob.h"

enum { REGEX_MAX_STEPS = 100000, REGEX_MAX_HEAP_KIB = 4096 };

static PCRE2_SPTR units_of(Str text)
{
    return (PCRE2_SPTR)(text.len > 0 ? text.ptr : "");
}

bool regex_search(Str expression, Str text)
{
    if (expression.len > GLOB_MAX_LENGTH)
        return false;
    int problem = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *code = pcre2_compile(units_of(expression), expression.len, PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C,
                                     &problem, &offset, NULL);
    if (!code)
        return false;
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    pcre2_set_match_limit(limits, REGEX_MAX_STEPS);
    pcre2_set_heap_limit(limits, REGEX_MAX_HEAP_KIB);
    bool found = pcre2_match(code, units_of(text), text.len, 0, 0, match, limits) >= 0;
    pcre2_match_data_free(match);
    pcre2_match_context_free(limits);
    pcre2_code_free(code);
    return found;
}

bool glob_or_regex_match(Str pattern, Str text)
{
    if (pattern.len >= 2 && pattern.ptr[0] == '/' && pattern.ptr[pattern.len - 1] == '/')
        return regex_search((Str){pattern.ptr + 1, pattern.len - 2}, text);
    return glob_match(GLOB_TEXT, pattern, text);
}
