/* Who wants which object, and whom a commit can have affected. */
#include "fleet/claims.h"
#include "fleet/reach.h"
#include "unit/check.h"

#define ENTRY(name, rest) "{'kind': 'ConfigMap', 'namespace': 'web', 'name': '" name "', 'status': 'Synced'" rest "}"

static void count_wakes(void *user, const void *claimant)
{
    buf_add(user, claimant);
}

static void claim(Claims *claims, ClaimSet **set, const char *claimant, const char *resources_text)
{
    json_auto_t *resources = test_json(resources_text);
    claims_replace(claims, set, claimant, 1, resources);
}

static void claims_follow_the_status(void **state)
{
    (void)state;
    static const char a[] = "a", b[] = "b";
    AUTO(buf_drop) Buf woken = {0};
    AUTO(claims_drop) Claims *claims = claims_new(count_wakes, &woken);
    ClaimSet *of_a = NULL, *of_b = NULL;
    LiveKey x = {"", "ConfigMap", "web", "x"}, y = {"", "ConfigMap", "web", "y"};
    claim(claims, &of_a, a, "[" ENTRY("x", "") "," ENTRY("y", ", 'requiresPruning': true") "]");
    assert_ptr_equal(claims_find(claims, 1, x, NULL), a);
    assert_null(claims_find(claims, 1, x, a));
    assert_null(claims_find(claims, 2, x, NULL));
    assert_null(claims_find(claims, 1, y, NULL));
    claim(claims, &of_b, b, "[" ENTRY("z", "") "]");
    assert_ptr_equal(claims_find_in(claims, 1, "web", a), b);
    assert_string_equal(buf_text(&woken), "");
    claim(claims, &of_b, b, "[" ENTRY("x", "") "]");
    claim(claims, &of_b, b, "[" ENTRY("x", "") "]");
    assert_ptr_equal(claims_find(claims, 1, x, a), b);
    assert_string_equal(buf_text(&woken), "a");
    claim(claims, &of_a, a, "[]");
    claim(claims, &of_b, b, "[]");
    assert_string_equal(buf_text(&woken), "ab");
    assert_null(claims_find_in(claims, 1, "web", NULL));

    /* What an Application lists while it cannot be rendered. */
    claim(claims, &of_a, a,
          "[{'group': 'a.io', 'kind': 'Db', 'namespace': 'web', 'name': 'x', 'status': 'Unknown', 'requiresPruning': "
          "true}]");
    assert_ptr_equal(claims_find_in(claims, 1, "web", NULL), a);
    assert_ptr_equal(claims_find_in(claims, 1, "a.io/Db", NULL), a);
    claim(claims, &of_a, a, "[]");
}

static void a_commit_reaches_those_that_may_read_it(void **state)
{
    (void)state;
    static const struct {
        const char *files;
        char *path;
        bool is_directory;
        Reach want;
    } cases[] = {
        {"ours/a.yaml", "theirs", false, REACH_NONE},
        {"ours/a.yaml,theirs/deep/a.yaml", "theirs", true, REACH_DIRECT},
        {"ours/sub/a.yaml", "ours/sub", true, REACH_DIRECT},
        {"ours/a.yaml,third/a.yaml", "theirs", true, REACH_NONE},
        {"ours/a.yaml,third/a.yaml", "theirs", false, REACH_POSSIBLE},
        {"ours/a.yaml,theirs2/a.yaml", "theirs", true, REACH_POSSIBLE},
        {"ours/a.yaml,values.yaml", NULL, false, REACH_POSSIBLE},
        {"ours/a.yaml", ".", true, REACH_POSSIBLE},
        {"a.yaml", ".", true, REACH_DIRECT},
    };
    AUTO(map_drop) Map own = {0};
    AUTO(map_drop) Map all = {0};
    map_put(&own, "ours", NULL);
    map_put(&all, "theirs", NULL);
    map_put(&all, "third", NULL);
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(strlist_drop) StrList files = strlist_split(str_of(cases[i].files), ',');
        AUTO(changes_drop) Changes changes = changes_of(&files, &own, &all);
        if (changes_reach(&changes, &(AppSource){.path = cases[i].path, .is_directory = cases[i].is_directory}) !=
            cases[i].want)
            fail_msg("row %zu", i);
    }
    assert_int_equal(changes_reach(&(Changes){0}, &(AppSource){.path = "theirs", .is_directory = true}),
                     REACH_POSSIBLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(claims_follow_the_status),
                                       cmocka_unit_test(a_commit_reaches_those_that_may_read_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
