#include <stdlib.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/metrics.h"
#include "unit/check.h"

static void paths_are_cleaned_as_go_cleans_them(void **state)
{
    (void)state;
    static const struct {
        const char *path, *clean;
        bool escapes;
    } cases[] = {
        {"", ".", false},
        {"a//b/./c/", "a/b/c", false},
        {"a/../..", "..", true},
        {"/../a", "/a", true},
        {"../../a/..", "../..", true},
        {"a/b/../c", "a/c", false},
        {"..a", "..a", false},
        {"/", "/", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *clean = path_clean(cases[i].path);
        if (!text_is(clean, cases[i].clean) || path_escapes(cases[i].path) != cases[i].escapes)
            fail_msg("'%s' became '%s'", cases[i].path, clean);
    }
    assert_true(path_within("a", "a/b"));
    assert_false(path_within("a", "ab"));
}

static void durations_have_gos_syntax(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t ms; /* -1: refused */
    } cases[] = {{"0", 0},  {"1h30m", 5400000}, {"1.5s", 1500}, {"250ms", 250}, {".5m", 30000}, {"999us", 0},
                 {"5", -1}, {"", -1},           {"s", -1},      {"1d", -1},     {".s", -1},     {"9999999999h", -1}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        int64_t ms = -1;
        if (duration_parse(str_of(cases[i].text), &ms) != (cases[i].ms >= 0) || ms != cases[i].ms)
            fail_msg("'%s' gave %lld", cases[i].text, (long long)ms);
    }
}

static void times_and_durations_survive_a_round_trip(void **state)
{
    (void)state;
    Rng rng = {1};
    for (int i = 0; i < 2000; i++) {
        int64_t value = (int64_t)rng_below(&rng, UINT64_C(1) << rng_below(&rng, 35)), back = -1;
        assert_true(time_parse(time_format(value).text, &back));
        assert_int_equal(back, value);
        assert_true(duration_parse(str_of(duration_format(value).text), &back));
        assert_int_equal(back, value);
    }
    int64_t unix_s = 0;
    assert_true(time_parse("1970-01-01T02:00:01.75+02:00", &unix_s));
    assert_int_equal(unix_s, 1);
    assert_false(time_parse("1970-01-01T00:00:00", &unix_s));
}

static void json_is_written_as_go_writes_it(void **state)
{
    (void)state;
    static const struct {
        const char *in, *out;
    } cases[] = {
        {"{\"b\":1,\"a\":[true,null]}", "{\"a\":[true,null],\"b\":1}"},
        {"[0.1,1e3,-2.50,1e21,1e-7,123456789e12]", "[0.1,1000,-2.5,1e+21,1e-7,123456789000000000000]"},
        {"\"<a>&\\u2028\\u0001\\n\\\"é\"", "\"\\u003ca\\u003e\\u0026\\u2028\\u0001\\n\\\"é\""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *value = doc_load(str_of(cases[i].in));
        AUTO(buf_drop) Buf out = {0};
        doc_write_go(&out, value);
        assert_string_equal(buf_text(&out), cases[i].out);
    }
}

static void a_syntax_error_does_not_quote_the_text(void **state)
{
    (void)state;
    json_t *value = NULL;
    AUTO(error_drop) Error *err = doc_parse(STR("{\"password\":\n hunter2}"), &value);
    assert_non_null(strstr(err->message, "line 2"));
    assert_null(strstr(err->message, "hunter"));
}

static json_t *random_object(Rng *rng, int depth)
{
    static const char *const keys[] = {"a", "b", "c.d", ""};
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        uint64_t shape = rng_below(rng, 4);
        if (shape == 0 && depth > 0)
            json_object_set_new(object, keys[i], random_object(rng, depth - 1));
        else if (shape < 3)
            json_object_set_new(object, keys[i], json_pack(shape == 1 ? "[i]" : "i", (int)rng_below(rng, 2)));
    }
    return object;
}

static void a_merge_diff_turns_one_object_into_the_other(void **state)
{
    (void)state;
    Rng rng = {2};
    for (int i = 0; i < 2000; i++) {
        json_auto_t *from = random_object(&rng, 3), *to = random_object(&rng, 3), *patch = doc_merge_diff(from, to);
        doc_merge_apply(from, patch);
        assert_true(json_equal(from, to));
    }
}

static void base64_survives_a_round_trip_and_refuses_junk(void **state)
{
    (void)state;
    static const char bytes[] = "\0\xff\x10 any bytes";
    for (size_t len = 0; len < sizeof bytes; len++) {
        AUTO(buf_drop) Buf encoded = {0};
        AUTO(buf_drop) Buf decoded = {0};
        base64_encode(&encoded, (Str){bytes, len});
        assert_true(base64_decode(&decoded, buf_view(&encoded)));
        assert_true(str_eq(buf_view(&decoded), (Str){bytes, len}));
    }
    static const char *const junk[] = {"abc", "a=bc", "a===", "ab c", "ab-_"};
    for (size_t i = 0; i < COUNT(junk); i++) {
        AUTO(buf_drop) Buf decoded = {0};
        assert_false(base64_decode(&decoded, str_of(junk[i])));
    }
}

static void users_text_cannot_break_out_of_a_metric_label(void **state)
{
    (void)state;
    static Metric sizes = {"test_sizes", "Sizes.", METRIC_HISTOGRAM, .labels = {"name"}, .bounds = {1, 10}};
    metric_observe(&sizes, 5, LABELS("a\"} 1\n\\\xff"));
    AUTO(buf_drop) Buf out = {0};
    assert_ok(metrics_write(&out, NULL));
    assert_non_null(strstr(buf_text(&out), "test_sizes_bucket{name=\"a\\\"} 1\\n\\\\\xEF\xBF\xBD\",le=\"10\"} 1\n"));
    assert_non_null(strstr(buf_text(&out), ",le=\"1\"} 0\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_cleaned_as_go_cleans_them),
        cmocka_unit_test(durations_have_gos_syntax),
        cmocka_unit_test(times_and_durations_survive_a_round_trip),
        cmocka_unit_test(json_is_written_as_go_writes_it),
        cmocka_unit_test(a_syntax_error_does_not_quote_the_text),
        cmocka_unit_test(a_merge_diff_turns_one_object_into_the_other),
        cmocka_unit_test(base64_survives_a_round_trip_and_refuses_junk),
        cmocka_unit_test(users_text_cannot_break_out_of_a_metric_label),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
