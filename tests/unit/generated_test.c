/* Finding the fields that differ between two renders, and setting them back. */
#include "sync/generated.h"

#include <stdlib.h>

#include "unit/check.h"

#define OBJECT(kind, name, rest) "{'kind': '" kind "', 'metadata': {'name': '" name "'}, " rest "}"
#define SECRET(name, password) OBJECT("Secret", name, "'stringData': {'user': 'app', 'password': '" password "'}")
#define POD(env) OBJECT("Pod", "web", "'env': [" env "]")

static Buf lines_of(const char *array)
{
    Buf lines = {0};
    json_auto_t *objects = test_json(array);
    DOC_EACH(object, objects) {
        doc_write(&lines, object);
        buf_add_char(&lines, '\n');
    }
    return lines;
}

static json_t *differing(const char *first, const char *second)
{
    AUTO(buf_drop) Buf a = lines_of(first);
    AUTO(buf_drop) Buf b = lines_of(second);
    return generated_find(buf_view(&a), buf_view(&b));
}

static json_t *find_live(void *user, const json_t *manifest, const char *name_prefix)
{
    DOC_EACH(live, user)
        if (name_prefix ? text_starts(doc_str(live, "metadata.name"), name_prefix)
                        : doc_is(live, "metadata.name", doc_str(manifest, "metadata.name")))
            return json_incref(live);
    return NULL;
}

static void generated_fields_get_the_clusters_values(void **state)
{
    (void)state;
    static const struct {
        const char *first, *second, *live, *kept, *described;
    } cases[] = {
        {"[" SECRET("db", "one") "]", "[" SECRET("db", "one") "]", "[" SECRET("db", "old") "]",
         "[" SECRET("db", "one") "]", ""},
        {"[" SECRET("db", "one") "]", "[" SECRET("db", "two") "]", "[" SECRET("db", "old") "]",
         "[" SECRET("db", "old") "]", "Secret db: stringData.password"},
        {"[" SECRET("db", "one") "]", "[" SECRET("db", "two") "]",
         "[" OBJECT("Secret", "db", "'data': {'user': 'eA==', 'password': 'b2xk'}") "]", "[" SECRET("db", "old") "]",
         "Secret db: stringData.password"},
        {"[" SECRET("db", "one") "]", "[" SECRET("db", "two") "]", "[]", "[" SECRET("db", "one") "]",
         "Secret db: stringData.password"},
        {"[" SECRET("copy", "first-value") "," SECRET("db", "first-value") "]",
         "[" SECRET("db", "second") "," SECRET("copy", "second") "]", "[" SECRET("db", "old") "]",
         "[" SECRET("copy", "old") "," SECRET("db", "old") "]",
         "Secret copy: stringData.password; Secret db: stringData.password"},
        {"[" POD("{'name': 'A', 'value': '1'}") "]", "[" POD("{'name': 'A', 'value': '2'}") "]",
         "[" POD("{'name': 'INJECTED', 'value': 'x'}, {'name': 'A', 'value': '0'}") "]",
         "[" POD("{'name': 'A', 'value': '0'}") "]", "Pod web: env[0].value"},
        {"[" SECRET("job-1701", "p") "]", "[" SECRET("job-1702", "p") "]", "[" SECRET("job-1600", "p") "]",
         "[" SECRET("job-1600", "p") "]", "Secret job-1701: metadata.name"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *fields = differing(cases[i].first, cases[i].second), *live = test_json(cases[i].live);
        AUTO(buf_drop) Buf first = lines_of(cases[i].first);
        AUTO(buf_drop) Buf wanted = lines_of(cases[i].kept);
        AUTO(buf_drop) Buf kept = {0};
        generated_keep(buf_view(&first), fields, find_live, live, &kept);
        assert_string_equal(buf_text(&kept), buf_text(&wanted));
        AUTO(strlist_drop) StrList texts = generated_describe(fields);
        AUTO_FREE char *described = strlist_join(&texts, "; ");
        assert_string_equal(described, cases[i].described);
    }
}

static void a_value_that_changed_once_is_not_generated(void **state)
{
    (void)state;
    json_auto_t *fields = differing("[" SECRET("vault", "old") "," SECRET("db", "1") "]",
                                    "[" SECRET("vault", "new") "," SECRET("db", "2") "]");
    json_auto_t *again = differing("[" SECRET("vault", "new") "," SECRET("db", "2") "]",
                                   "[" SECRET("vault", "new") "," SECRET("db", "3") "]");
    assert_false(generated_covers(again, fields));
    generated_confirm(fields, again);
    assert_int_equal(json_array_size(fields), 1);
    assert_string_equal(doc_str(json_array_get(fields, 0), "name"), "db");
    assert_true(generated_covers(again, fields));
    json_auto_t *grown = differing("[" SECRET("vault", "new") "," SECRET("db", "2") "]",
                                   "[" SECRET("vault", "new") "," SECRET("db", "3") "," POD("") "]");
    assert_false(generated_covers(again, grown));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(generated_fields_get_the_clusters_values),
                                       cmocka_unit_test(a_value_that_changed_once_is_not_generated)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
