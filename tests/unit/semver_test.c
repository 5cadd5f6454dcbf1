#include "base/semver.h"

#include "unit/check.h"

static Semver version_of(const char *text)
{
    Semver version = {0};
    if (!semver_parse(str_of(text), &version))
        fail_msg("%s does not parse", text);
    return version;
}

static void versions_are_ordered(void **state)
{
    (void)state;
    static const char *const rising[] = {
        "0.9",        "1.0.0-2", "1.0.0-10",    "1.0.0-alpha", "1.0.0-alpha.1", "1.0.0-alpha.beta",
        "1.0.0-rc.1", "v1",      "1.0.1+build", "1.2",         "1.10.0",        "18446744073709551615"};
    for (size_t i = 0; i < COUNT(rising); i++) {
        for (size_t j = 0; j < COUNT(rising); j++) {
            Semver a = version_of(rising[i]), b = version_of(rising[j]);
            int order = semver_compare(&a, &b);
            if ((order < 0) != (i < j) || (order == 0) != (i == j))
                fail_msg("%s against %s: %d", rising[i], rising[j], order);
        }
    }
}

static void ranges_are_told_from_names(void **state)
{
    (void)state;
    static const char *const ranges[] = {"*", "1.x", "v1.2.*", ">=1", "^1.2", "~> 1", "1 - 2", ">1, <2 || 3", "=1.0.0"};
    static const char *const others[] = {"",        "1.2.3",   "v1",        "main",     "HEAD",
                                         "abc1234", "1.2.3.4", ">=",        ">1,",      "1 ||",
                                         "1.x-",    ">1<2",    "feature/x", "1.0.0-01", ">18446744073709551616"};
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (!semver_is_range(str_of(ranges[i])))
            fail_msg("%s is a range", ranges[i]);
    for (size_t i = 0; i < COUNT(others); i++)
        if (semver_is_range(str_of(others[i])))
            fail_msg("%s is no range", others[i]);
}

static void the_highest_match_wins(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"*", "2.1.0"},       {"1.x", "v1.10.0"},        {"~1.2", "1.2.9"},   {"^0.1", "0.1.5"},
        {"<2", "v1.10.0"},    {"<=1.2", "1.2.9"},        {">2.1", NULL},      {">=2.1.0-0", "3.0.0-rc.1"},
        {"1 - 1.2", "1.2.9"}, {"0.x || 1.2.3", "1.2.3"}, {">1, !=2.x", NULL}, {">=1 !=2.x", "v1.10.0"},
        {"^0.0.1", NULL},     {"nonsense", NULL},
    };
    AUTO(strlist_drop)
    StrList tags = strlist_of("latest", "0.1.5", "0.2.0", "1.2.3", "1.2.9", "v1.10.0", "2.1.0", "3.0.0-rc.1");
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *got = semver_highest(str_of(cases[i][0]), &tags);
        if (!text_is(got, cases[i][1]))
            fail_msg("%s: got %s", cases[i][0], got ? got : "nothing");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(versions_are_ordered),
                                       cmocka_unit_test(ranges_are_told_from_names),
                                       cmocka_unit_test(the_highest_match_wins)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
