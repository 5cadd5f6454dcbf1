#include "base/yaml.h"

#include "base/doc.h"
#include "base/hash.h"
#include "unit/check.h"

static void expect_documents(Str text, const char *want)
{
    json_auto_t *documents = NULL;
    AUTO(error_drop) Error *err = yamldoc_parse_all(text, &documents);
    AUTO_FREE char *got = err ? text_dup(err->message) : doc_dump(documents);
    if (!text_is(got, want))
        fail_msg("'" STR_FMT "': got %s, want %s", STR_ARG(text), got, want);
}

static void scalars_resolve_as_in_kubernetes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"yes", "true"},
        {"N", "false"},
        {"Off", "false"},
        {"oFF", "\"oFF\""},
        {"'yes'", "\"yes\""},
        {"y Y", "\"y Y\""},
        {"~", "null"},
        {"", "null"},
        {"0644", "420"},
        {"0o17", "15"},
        {"089", "89"},
        {"0x1F", "31"},
        {"-0b11", "-3"},
        {"1_000", "1000"},
        {"+5", "5"},
        {"1e3", "1000"},
        {"1.0", "1"},
        {"0.1", "0.1"},
        {".5", "0.5"},
        {"1e", "\"1e\""},
        {"1e999", "\"1e999\""},
        {"1.2.3", "\"1.2.3\""},
        {"1:30", "\"1:30\""},
        {"100m", "\"100m\""},
        {"0x", "\"0x\""},
        {"2001-12-14", "\"2001-12-14\""},
        {"9223372036854775807", "9223372036854775807"},
        {"!!str 1", "\"1\""},
        {"!!int '1'", "1"},
        {"!!binary aGk=", "\"hi\""},
        {"!vault 12", "\"12\""},
        {"=", "\"=\""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *text = text_printf("v: %s\n", cases[i][0]);
        AUTO_FREE char *want = text_printf("[{\"v\":%s}]", cases[i][1]);
        expect_documents(str_of(text), want);
    }
}

static void streams_become_documents(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "[]"},
        {"# only a comment\n---\n---\nnull\n", "[]"},
        {"a: 1\n---\n\n--- # next\nb: 2\n...\n", "[{\"a\":1},{\"b\":2}]"},
        {"\xEF\xBB\xBFk: |\r\n  x\r\n  y\r\n---\r\n\xEF\xBB\xBFk: 2", "[{\"k\":\"x\\ny\\n\"},{\"k\":2}]"},
        {"a: 1\na: 2\n80: x\non: y\n", "[{\"80\":\"x\",\"a\":2,\"true\":true}]"},
        {"a: &a {p: 1, q: 1}\nb: {<<: *a, q: 2}", "[{\"a\":{\"p\":1,\"q\":1},\"b\":{\"p\":1,\"q\":2}}]"},
        {"{p: 0, <<: [{p: 1}, {p: 2, q: 2}], '<<': 3}", "[{\"<<\":3,\"p\":1,\"q\":2}]"},
        {"{\"a\":\t1.0}\n{\"b\": \"\\ud83d\\ude00\\/\"}", "[{\"a\":1},{\"b\":\"😀/\"}]"},
        {"{\"a\": 1}\n---\n{\"b\": 2}", "[{\"a\":1},{\"b\":2}]"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        expect_documents(str_of(cases[i][0]), cases[i][1]);
    expect_documents(STR("\xFF\xFEk\0:\0 \0\xE9\0\x3D\xD8\x00\xDE"), "[{\"k\":\"é😀\"}]");
    expect_documents(STR("\xFE\xFF\0k\0:\0 \0\xE9"), "[{\"k\":\"é\"}]");
}

static void expect_error(Str text, ErrorKind kind, const char *want)
{
    json_auto_t *document = NULL;
    AUTO(error_drop) Error *err = yamldoc_parse(text, &document);
    if (!error_is(err, kind) || !strstr(err->message, want))
        fail_msg("want '%s', got '%s'", want, err ? err->message : "success");
}

static void errors_name_the_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a: 1\nb: c: d\n", "line 2: mapping values"},
        {"a:\n\tb: 1\n", "line 2: found character that cannot start any token; indent with spaces"},
        {"```yaml\na: 1\n```\n", "line 1: found character that cannot start any token; remove the Markdown fence"},
        {"k:\xC2\xA0v\nl: w\n", "line 2: mapping values are not allowed in this context; look for a no-break space"},
        {"a: 1\nb: *x\n", "line 2: an alias names no anchor"},
        {"a: &x [*x]\n", "line 1: an alias names no anchor"},
        {"a: 1\nb: caf\xE9 x\n", "line 2: invalid trailing UTF-8"},
        {"a: .inf\n", "line 1: .inf is not a number"},
        {"a: {{ x }}\n", "line 1: a key is a mapping"},
        {"a: {<<: 1}\n", "line 1: the value of <<"},
        {"a: !!int x\n", "line 1: the value is not a valid !!int"},
        {"a: 1\n---\nb: 1\n", "line 3: a second document"},
        {"\xFF\xFEk", "line 1: invalid UTF-16"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        expect_error(str_of(cases[i][0]), ERR_INVALID, cases[i][1]);
}

static void bombs_are_refused(void **state)
{
    (void)state;
    AUTO(buf_drop) Buf wide = {0};
    AUTO(buf_drop) Buf tall = {0};
    AUTO(buf_drop) Buf deep = {0};
    buf_printf(&wide, "k0: &k0 %01000d\n", 9);
    buf_add(&tall, "k0: &k0 x\n");
    for (int i = 1; i <= YAML_MAX_DEPTH + 1; i++) {
        buf_printf(&wide, "k%d: &k%d [*k%d, *k%d]\n", i, i, i - 1, i - 1);
        buf_printf(&tall, "k%d: &k%d [*k%d]\n", i, i, i - 1);
        buf_add(&deep, "{\"a\":");
    }
    buf_add(&deep, "1");
    for (int i = 0; i <= YAML_MAX_DEPTH; i++)
        buf_add(&deep, "}");
    expect_error(buf_view(&wide), ERR_TOO_LARGE, "aliases exceeds the limit of 64 MiB");
    expect_error(buf_view(&tall), ERR_TOO_LARGE, "nesting exceeds");
    expect_error(buf_view(&deep), ERR_TOO_LARGE, "nesting exceeds");
}

static void an_alias_is_a_copy(void **state)
{
    (void)state;
    json_auto_t *document = NULL;
    assert_null(yamldoc_parse(STR("a: &x {k: v}\nb: *x\n"), &document));
    doc_set_str(document, "b.k", "other");
    assert_string_equal(doc_str(document, "a.k"), "v");
}

static void written_strings_read_back(void **state)
{
    (void)state;
    static const char *const pieces[] = {"yes", "0", "1",  ".", "e",  " ", "\n", "\r", ":", "#",  "-",   "---",
                                         "<<",  "~", "\"", "'", "\t", "é", "{",  "*",  "_", "0x", ".inf"};
    Rng rng = {7};
    for (int round = 0; round < 3000; round++) {
        AUTO(buf_drop) Buf word = {0};
        for (uint64_t n = rng_below(&rng, 4); n > 0; n--)
            buf_add(&word, pieces[rng_below(&rng, COUNT(pieces))]);
        const char *text = buf_text(&word);
        json_auto_t *value = json_pack("{s:[s,f,i,b,n,{},[]],s:s}", text, text, 0.1, round, 1, "z", text);
        AUTO(buf_drop) Buf written = {0};
        yamldoc_write(&written, value);
        json_auto_t *expected = json_pack("[O]", value);
        AUTO_FREE char *want = doc_dump(expected);
        expect_documents(buf_view(&written), want);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalars_resolve_as_in_kubernetes),
        cmocka_unit_test(streams_become_documents),
        cmocka_unit_test(errors_name_the_line),
        cmocka_unit_test(bombs_are_refused),
        cmocka_unit_test(an_alias_is_a_copy),
        cmocka_unit_test(written_strings_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
