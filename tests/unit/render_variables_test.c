#include "render/jsonnet.h"
#include "render/variables.h"
#include "unit/check.h"

static void variables_expand_as_in_go(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"$A-${A}x", "1-1x"}, {"$Ax", ""},   {"$$A", "$A"}, {"a$", "a$"},  {"$ b", "$ b"},
        {"$1x", "x"},         {"${}x", "x"}, {"${A", "A"},  {"$HOME", ""},
    };
    json_auto_t *variables = test_json("{'A': '1'}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *got = variables_expand(variables, cases[i][0]);
        assert_string_equal(got, cases[i][1]);
    }
}

static void kube_versions_keep_their_numbers(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""}, {"1.30", "1.30"}, {"v1.30.2-eks.1+a", "1.30.2"}, {"1.30+", "1.30"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(buf_drop) Buf got = {0};
        assert_ok(kube_version_numbers(cases[i][0], &got));
        assert_string_equal(buf_text(&got), cases[i][1]);
    }
    AUTO(buf_drop) Buf unused = {0};
    assert_error(kube_version_numbers("latest", &unused), ERR_INVALID, "latest");
}

static void declared_paths_start_at_the_root(void **state)
{
    (void)state;
    json_auto_t *paths = render_generate_paths(".; ../base/;/lib/*.txt;;/", "apps/shop");
    assert_json(paths, "['apps/shop', 'apps/base', 'lib/*.txt', '']");
}

static void jsonnet_imports_are_found_or_doubted(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"(import 'a') + importstr\n\"b\" + importbin@'c\\d'", "a,b,c\\d"},
        {"import ('a')", "a"},
        {"{important: 'a', reimport: 'b'}", ""},
        {"import /* why */ 'a'", NULL},
        {"import '\\u0061'", NULL},
        {"import @'a''b'", NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(strlist_drop) StrList found = {0};
        assert_int_equal(jsonnet_source_imports(cases[i][0], &found), cases[i][1] != NULL);
        AUTO_FREE char *joined = strlist_join(&found, ",");
        assert_string_equal(joined, cases[i][1] ? cases[i][1] : "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_expand_as_in_go),
        cmocka_unit_test(kube_versions_keep_their_numbers),
        cmocka_unit_test(declared_paths_start_at_the_root),
        cmocka_unit_test(jsonnet_imports_are_found_or_doubted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
