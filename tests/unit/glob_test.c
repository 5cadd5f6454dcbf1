#include "base/glob.h"

#include <fnmatch.h>

#include "base/hash.h"
#include "unit/check.h"

static void dialects_match_as_documented(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *text;
        GlobDialect dialect;
        bool want;
    } cases[] = {
        {"", "", GLOB_TEXT, true},
        {"", "a", GLOB_TEXT, false},
        {"*", "", GLOB_TEXT, true},
        {"*.yaml", "a/b.yaml", GLOB_TEXT, true},
        {"*.yaml", "a.yaml.bak", GLOB_TEXT, false},
        {"{*.yml,*.yaml}", "a.yml", GLOB_TEXT, true},
        {"{a,b{c,d},}x", "bdx", GLOB_TEXT, true},
        {"{a,b{c,d},}x", "x", GLOB_TEXT, true},
        {"{a,b{c,d},}x", "bx", GLOB_TEXT, false},
        {"a,b}*", "a,b}", GLOB_TEXT, true},
        {"caf?", "café", GLOB_TEXT, true},
        {"[à-ü]", "é", GLOB_TEXT, true},
        {"[!a]", "b", GLOB_TEXT, true},
        {"[!a]", "a", GLOB_TEXT, false},
        {"[ab-d]", "c", GLOB_TEXT, false},
        {"[ab-d]", "-", GLOB_TEXT, true},
        {"\\*", "*", GLOB_TEXT, true},
        {"\\*", "a", GLOB_TEXT, false},
        {"https://h/*", "https://h/a/b", GLOB_SEPARATED, false},
        {"https://h/**", "https://h/a/b", GLOB_SEPARATED, true},
        {"a?b", "a/b", GLOB_SEPARATED, false},
        {"a/*", "a/b/c", GLOB_FILEPATH, false},
        {"a/**", "a/b/c", GLOB_FILEPATH, false},
        {"{a,b}", "a", GLOB_FILEPATH, false},
        {"{a,b}", "{a,b}", GLOB_FILEPATH, true},
        {"[^a-c0-9]", "5", GLOB_FILEPATH, false},
        {"[!a]", "!", GLOB_FILEPATH, true},
        {"**/v.yaml", "v.yaml", GLOB_DOUBLESTAR, true},
        {"**/v.yaml", "a/b/v.yaml", GLOB_DOUBLESTAR, true},
        {"**/v.yaml", "av.yaml", GLOB_DOUBLESTAR, false},
        {"a/**/b", "a/b", GLOB_DOUBLESTAR, true},
        {"a/**", "a", GLOB_DOUBLESTAR, true},
        {"a/**", "a/b/c", GLOB_DOUBLESTAR, true},
        {"a/**", "ab", GLOB_DOUBLESTAR, false},
        {"a**b", "a/b", GLOB_DOUBLESTAR, false},
        {"*.{yml,yaml}", "v.yml", GLOB_DOUBLESTAR, true},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        if (glob_match(cases[i].dialect, str_of(cases[i].pattern), str_of(cases[i].text)) != cases[i].want)
            fail_msg("row %zu: '%s' on '%s'", i, cases[i].pattern, cases[i].text);
}

static void malformed_patterns_match_nothing(void **state)
{
    (void)state;
    static const char *const patterns[] = {"[", "[]", "[a", "[z-a]", "[a-z0-9]", "{a,b", "a\\"};
    for (size_t i = 0; i < COUNT(patterns); i++) {
        Str pattern = str_of(patterns[i]);
        if (glob_is_valid(GLOB_TEXT, pattern) || glob_match(GLOB_TEXT, pattern, pattern) ||
            glob_match(GLOB_TEXT, pattern, STR("a")))
            fail_msg("'%s' was accepted", patterns[i]);
    }
}

static void patterns_that_defeat_backtracking_finish(void **state)
{
    (void)state;
    AUTO(buf_drop) Buf pattern = {0};
    AUTO(buf_drop) Buf text = {0};
    for (int i = 0; i < 100; i++) {
        buf_add(&pattern, "*{a,a}");
        buf_add(&text, "aaa");
    }
    assert_true(glob_match(GLOB_TEXT, buf_view(&pattern), buf_view(&text)));
    buf_add(&text, "b");
    assert_false(glob_match(GLOB_TEXT, buf_view(&pattern), buf_view(&text)));
    assert_false(regex_search(STR("^(a+)+$"), buf_view(&text)));
}

static void filepath_dialect_agrees_with_fnmatch(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a", "b", "/", "*", "?", "[a-b]", "\\a"};
    Rng rng = {1};
    for (int round = 0; round < 20000; round++) {
        AUTO(buf_drop) Buf pattern = {0};
        AUTO(buf_drop) Buf text = {0};
        for (uint64_t n = rng_below(&rng, 6); n > 0; n--)
            buf_add(&pattern, pieces[rng_below(&rng, COUNT(pieces))]);
        for (uint64_t n = rng_below(&rng, 6); n > 0; n--)
            buf_add(&text, pieces[rng_below(&rng, 3)]);
        bool want = fnmatch(buf_text(&pattern), buf_text(&text), FNM_PATHNAME) == 0;
        if (glob_match(GLOB_FILEPATH, buf_view(&pattern), buf_view(&text)) != want)
            fail_msg("'%s' on '%s'", buf_text(&pattern), buf_text(&text));
    }
}

static void slashes_make_a_regex(void **state)
{
    (void)state;
    assert_true(glob_or_regex_match(STR("/^((?!kube-).)*$/"), STR("team-a")));
    assert_false(glob_or_regex_match(STR("/^((?!kube-).)*$/"), STR("kube-system")));
    assert_true(glob_or_regex_match(STR("/am-/"), STR("team-a")));
    assert_false(glob_or_regex_match(STR("/(/"), STR("(")));
    assert_true(glob_or_regex_match(STR("team-*"), STR("team-a")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dialects_match_as_documented),
        cmocka_unit_test(malformed_patterns_match_nothing),
        cmocka_unit_test(patterns_that_defeat_backtracking_finish),
        cmocka_unit_test(filepath_dialect_agrees_with_fnmatch),
        cmocka_unit_test(slashes_make_a_regex),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
