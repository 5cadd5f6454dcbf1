/* A damaged file is told from one that was meant to lose an object. */
#include "sync/damage.h"

#include "unit/check.h"

#define HEAD "apiVersion: v1\nkind: ConfigMap\n"
#define GOOD HEAD "metadata:\n  name: precious\n  namespace: web\ndata:\n  a: b\n"
#define OTHER HEAD "metadata:\n  name: other\n"

static Error *find(const char *old_path, const char *old_text, const char *path, const char *text, bool templates)
{
    json_auto_t *before = old_path ? json_pack("{s:s}", old_path, old_text) : NULL;
    json_auto_t *after = json_pack("{s:s}", path, text);
    return damage_find(&(DamageSearch){before, after, templates, &(LostObject){"ConfigMap", "precious"}, 1});
}

static void each_slip_is_named(void **state)
{
    (void)state;
    static const struct {
        const char *cause, *text, *path, *before;
    } cases[] = {
        {"\"Kind\" where kind should be", "apiVersion: v1\nKind: ConfigMap\nmetadata: {name: precious}\n"},
        {"\"knid\" where kind", "apiVersion: v1\nknid: ConfigMap\nmetadata: {name: precious}\n"},
        {"\"metdata\" where metadata", HEAD "metdata: {name: precious}\n"},
        {"\"nmae\" where metadata.name", HEAD "metadata: {nmae: precious}\n"},
        {"\"namspace\" where metadata.namespace", HEAD "metadata: {name: precious, namspace: web}\n"},
        {"line ", HEAD "metadata\n  name: precious\n"},
        {"kind is missing", "apiVersion: v1\n"},
        {"metadata is missing", HEAD},
        {"it is empty", ""},
        {"it is empty", " \n"},
        {"cut off", "apiVers"},
        {"cut off", HEAD "metadata:\n  name: prec"},
        {"--- is missing", GOOD OTHER, .before = GOOD "---\n" OTHER},
        {"document 2", OTHER "---\nKind: ConfigMap\n", .before = OTHER "---\n" GOOD},
        {"items[0]", "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [{\"Kind\": \"ConfigMap\"}]}"},
        {"in lower case", GOOD, "app/p.YAML"},
        {"in lower case", GOOD, "app/P.Yml"},
        {"in lower case", GOOD, "app/p.ymal"},
        {"in lower case", GOOD, "app/moved.YAML"},
        {"\"Kind\"", "apiVersion: v1\nKind: ConfigMap\nmetadata: {name: precious}\n", "app/moved.yaml"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *path = cases[i].path ? cases[i].path : "app/p.yaml";
        AUTO(error_drop)
        Error *err = find("app/p.yaml", cases[i].before ? cases[i].before : GOOD, path, cases[i].text, false);
        if (!err || !strstr(err->message, cases[i].cause) || !text_starts(err->message, path) ||
            !strstr(err->message, "ConfigMap precious"))
            fail_msg("row %zu: %s", i, err ? err->message : "nothing found");
    }
}

static void what_people_mean_is_no_damage(void **state)
{
    (void)state;
    static const struct {
        const char *text, *path, *before;
    } cases[] = {
        {OTHER},
        {OTHER, .before = OTHER "---\n" GOOD},
        {HEAD "metadata:\n  name: other", .before = OTHER "---\n" GOOD},
        {HEAD "metadata:\n  name: prec", .before = HEAD "metadata:\n  name: precious"},
        {"# apiVersion: v1\n# kind: ConfigMap\n"},
        {"# +argocd:skip-file-rendering\nKind: ConfigMap\n"},
        {GOOD, "app/p.yaml.bak"},
        {"replicas: 2\n", "app/values.yaml"},
        {"Kind: Thing\n", "app/notes.YAML"},
        {"kind: [", .before = "replicas: 1\n"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(error_drop)
        Error *err = find("app/p.yaml", cases[i].before ? cases[i].before : GOOD,
                          cases[i].path ? cases[i].path : "app/p.yaml", cases[i].text, false);
        if (err)
            fail_msg("row %zu: %s", i, err->message);
    }
}

static void tools_and_lost_commits_have_rules_of_their_own(void **state)
{
    (void)state;
    assert_ok(find("t/p.yaml", GOOD, "t/p.yaml", "{{ if .Values.on }}\n" GOOD "{{ end }}\n", true));
    assert_error(find("t/p.yaml", "{{ if .Values.on }}\n" GOOD "{{ end }}\n", "t/p.yaml", "", true), ERR_INVALID,
                 "empty");
    assert_error(find("a/kustomization.yaml", "x: y", "a/Kustomization.YAML", "x: y", false), ERR_INVALID,
                 "must be kustomization.yaml");
    assert_ok(find("a/kustomization.yaml", "x: y", "a/kustomization.yml", "x: y", true));
    assert_error(find(NULL, NULL, "a/p.YAML", GOOD, false), ERR_INVALID, "lower case");
    assert_ok(find(NULL, NULL, "a/values.yaml", "name: precious\n", false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_slip_is_named),
                                       cmocka_unit_test(what_people_mean_is_no_damage),
                                       cmocka_unit_test(tools_and_lost_commits_have_rules_of_their_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
