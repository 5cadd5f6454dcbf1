/* This program is its own jq worker, as flotilla is. */
#include "unit/check.h"

#include "diff/ignore.h"
#include "io/jq.h"

TASK_TEST(failures_leave_the_next_program_unharmed)
{
    static const struct {
        const char *program;
        ErrorKind kind;
        const char *fragment;
    } cases[] = {
        {"del(.a[", ERR_FAILED, "syntax error"},
        {".a[]", ERR_INVALID, "failed"},
        {"1, 2", ERR_INVALID, "exactly one output"},
        {"empty", ERR_INVALID, "exactly one output"},
        {"def f: f; f", ERR_TIMEOUT, "more than 1000 ms"},
        {"\"x\" | until(false; . + .)", ERR_TOO_LARGE, "MiB of memory"},
    };
    json_auto_t *input = test_json("{'a':'line\\nbreak','b':[1,2,3]}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *output = NULL;
        assert_error(filter_run(cases[i].program, input, &output), cases[i].kind, cases[i].fragment);
        assert_ok(filter_run("del(.b[] | select(. > 1)) + $ENV", input, &output));
        assert_json(output, "{'a':'line\\nbreak','b':[1]}");
    }
    filter_stop();
}

TASK_TEST(plain_paths_agree_with_jq)
{
    static const char *const steps[] = {".a", ".l", ".x", "[]", "[]?", "[1]", ".a?"};
    json_auto_t *input = test_json("{'a':{'a':1,'l':[]},'l':[{'a':{'x':1},'l':[1,2]},{'x':null},[3,4]]}");
    json_auto_t *paths = json_array();
    AUTO(buf_drop) Buf program = {0};
    buf_add(&program, "[");
    for (size_t i = 0; i < 3 * COUNT(steps) * COUNT(steps); i++) {
        AUTO_FREE char *path =
            text_printf("%s%s%s", steps[i % 3], steps[i / 3 % COUNT(steps)], steps[i / 3 / COUNT(steps)]);
        json_array_append_new(paths, json_string(path));
        buf_printf(&program, "%s(del(%s)? // .)", i ? "," : "", path);
    }
    buf_add(&program, "]");
    json_auto_t *expected = NULL;
    assert_ok(filter_run(buf_text(&program), input, &expected));
    DOC_EACH(path, paths) {
        json_auto_t *object = json_incref(input);
        assert_true(ignore_plain_path(&object, json_string_value(path)));
        if (!json_equal(object, json_array_get(expected, path_index)))
            fail_msg("%s gave %s", json_string_value(path), doc_dump(object));
    }
    filter_stop();
}

int main(int argc, char **argv)
{
    if (argc == 2 && text_is(argv[1], FILTER_WORKER_COMMAND))
        return filter_serve();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(failures_leave_the_next_program_unharmed),
        cmocka_unit_test(plain_paths_agree_with_jq),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
