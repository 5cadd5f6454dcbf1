#include "unit/check.h"

#include "base/hash.h"
#include "diff/apply.h"
#include "diff/canonical.h"
#include "diff/merge.h"
#include "diff/patch.h"
#include "diff/unified.h"
#include "unit/sample_schema.h"

static void schema_knows_only_built_in_kinds(void **state)
{
    (void)state;
    AUTO(schema_drop) Schema *schema = sample_schema();
    assert_int_equal(schema_shape(schema_kind(schema, "Widget")), SCHEMA_STRUCT);
    assert_int_equal(schema_shape(schema_kind(schema, "Gadget")), SCHEMA_CUSTOM);
    assert_int_equal(schema_shape(schema_kind(schema, "Container")), SCHEMA_CUSTOM);
    assert_true(schema_is_required("v1") && schema_is_required("storage.k8s.io/v1"));
    assert_false(schema_is_required("snapshot.storage.k8s.io/v1"));
    assert_true(schema_is_wanted("v1") && schema_is_wanted("apps/v1") && schema_is_wanted("networking.k8s.io/v1"));
    assert_false(schema_is_wanted("argoproj.io/v1alpha1") || schema_is_wanted("apiextensions.k8s.io/v1"));
}

static void truncated_schema_is_refused(void **state)
{
    (void)state;
    AUTO_FREE char *text = sample_schema_text();
    for (size_t length = 0; length < strlen(text); length++) {
        AUTO(schema_drop) Schema *schema = NULL;
        assert_error(schema_compile((Str){text, length}, &schema), ERR_INVALID, "OpenAPI");
    }
}

typedef struct {
    const char *original, *target, *live;
    const char *merged; /* NULL: live as it is */
} MergeCase;

/* The verdict must agree with the merge before it, and find nothing after it. */
static void check_merges(const SchemaNode *type, const MergeCase *cases, size_t count)
{
    for (const MergeCase *c = cases; c < cases + count; c++) {
        json_auto_t *original = c->original ? test_json(c->original) : NULL, *target = test_json(c->target);
        json_auto_t *live = test_json(c->live);
        Versions versions = {original, target, live};
        json_auto_t *merged = merge_three_way(type, versions);
        assert_json(merged, c->merged ? c->merged : c->live);
        assert_json(live, c->live);
        if ((likeness_of(type, versions, false).likeness == LIKENESS_SAME) != !c->merged)
            fail_msg("wrong verdict on %s for %s", c->live, c->target);
        if (likeness_of(type, (Versions){target, target, merged}, false).likeness != LIKENESS_SAME)
            fail_msg("%s does not settle", c->target);
    }
}

static void built_in_kinds_merge_by_their_schema(void **state)
{
    (void)state;
    static const MergeCase cases[] = {
        {"{'a':1,'b':2}", "{'a':1}", "{'a':3,'b':2,'c':4}", "{'a':1,'c':4}"},
        {"{}", "{'a':null}", "{'a':3}", "{}"},
        {"{}", "{'containers':[{'name':'a'}]}", "{'containers':[{'name':'a','image':'x'}]}"},
        {"{'containers':[{'name':'a'},{'name':'b'}]}", "{'containers':[{'name':'b','image':'y'},{'name':'c'}]}",
         "{'containers':[{'name':'injected'},{'name':'a'},{'name':'b'}]}",
         "{'containers':[{'name':'injected'},{'name':'b','image':'y'},{'name':'c'}]}"},
        {"{}", "{'containers':[{'name':'b'},{'name':'a'}]}", "{'containers':[{'name':'a'},{'name':'b'}]}",
         "{'containers':[{'name':'b'},{'name':'a'}]}"},
        {"{}", "{'strategy':{'type':'Recreate'}}", "{'strategy':{'type':'Rolling','rolling':{}}}",
         "{'strategy':{'type':'Recreate'}}"},
        {"{}", "{'volumes':[{'name':'v','secret':{}}]}", "{'volumes':[{'name':'v','emptyDir':{}}]}",
         "{'volumes':[{'name':'v','secret':{}}]}"},
        {"{}", "{'selector':{'a':1}}", "{'selector':{'a':1,'b':2}}", "{'selector':{'a':1}}"},
        {"{}", "{'rules':[{'a':1}]}", "{'rules':[{'a':1},{'b':2}]}", "{'rules':[{'a':1}]}"},
        {"{}", "{'rules':[{'a':1}]}", "{'rules':[{'a':1,'b':2}]}", "{'rules':[{'a':1}]}"},
    };
    AUTO(schema_drop) Schema *schema = sample_schema();
    check_merges(schema_field(schema_kind(schema, "Widget"), "spec"), cases, COUNT(cases));
}

#define TCP "{'port':53,'protocol':'TCP'}"
#define UDP "{'port':53,'protocol':'UDP'}"
#define ENV(value) "{'name':'A','value':" #value "}"

static void repeated_keys_end_as_in_git_and_others_items_stay(void **state)
{
    (void)state;
    static const MergeCase cases[] = {
        {"{'ports':[{'port':53}]}", "{'ports':[{'port':53}," UDP "]}", "{'ports':[" TCP "]}",
         "{'ports':[" TCP "," UDP "]}"},
        {"{'ports':[" TCP "," UDP "]}", "{'ports':[" UDP "]}", "{'ports':[" TCP "," UDP "]}", "{'ports':[" UDP "]}"},
        {"{'ports':[" TCP "," UDP "]}", "{'ports':[" UDP "," TCP "]}", "{'ports':[" TCP "," UDP "]}",
         "{'ports':[" UDP "," TCP "]}"},
        {"{'ports':[{'port':53}]}", "{'ports':[{'port':53}]}", "{'ports':[" UDP "," TCP "]}"},
        {"{'ports':[" TCP "]}", "{}", "{'ports':[" UDP "," TCP "]}", "{'ports':[" UDP "]}"},
        {"{'ports':[]}", "{'ports':[" TCP "]}", "{'ports':[" UDP "]}", "{'ports':[" TCP "," UDP "]}"},
        {"{'ports':[" TCP "]}", "{'ports':[" TCP "]}", "{'ports':[" UDP "]}", "{'ports':[" TCP "]}"},
        {NULL, "{'ports':[{'name':'web','port':80}]}", "{'ports':[{'name':'web','port':81,'target':81}]}",
         "{'ports':[{'name':'web','port':80}]}"},
        {"{'env':[" ENV(1) "," ENV(2) "]}", "{'env':[" ENV(1) "," ENV(3) "]}", "{'env':[" ENV(1) "," ENV(2) "]}",
         "{'env':[" ENV(1) "," ENV(3) "]}"},
        {"{'env':[" ENV(1) "," ENV(2) "]}", "{'env':[" ENV(2) "]}", "{'env':[" ENV(1) "," ENV(2) "]}",
         "{'env':[" ENV(2) "]}"},
        {"{'env':[" ENV(1) "," ENV(2) "]}", "{'env':[" ENV(2) "," ENV(1) "]}", "{'env':[" ENV(1) "," ENV(2) "]}",
         "{'env':[" ENV(2) "," ENV(1) "]}"},
        {"{'env':[" ENV(1) "]}", "{'env':[" ENV(1) "," ENV(1) "]}", "{'env':[" ENV(1) "]}",
         "{'env':[" ENV(1) "," ENV(1) "]}"},
        {"{'env':[" ENV(1) "]}", "{'env':[" ENV(5) "]}", "{'env':[" ENV(9) "," ENV(1) "]}",
         "{'env':[" ENV(9) "," ENV(5) "]}"},
        {"{'limits':{'a':1}}", "{}", "{'limits':{'a':1,'b':2}}", "{'limits':{'b':2}}"},
        {"{'limits':{'a':1}}", "{'limits':{'a':null}}", "{'limits':{'a':1}}", "{'limits':{}}"},
    };
    AUTO(schema_drop) Schema *schema = sample_schema();
    check_merges(schema_definition(schema, "io.k8s.api.core.v1.Container"), cases, COUNT(cases));
}

static void custom_objects_keep_nulls_and_take_no_directives(void **state)
{
    (void)state;
    static const MergeCase cases[] = {
        {"{'a':{}}", "{'a':{'b':null}}", "{'a':{}}", "{'a':{'b':null}}"},
        {"{'a':1}", "{'a':null}", "{'a':1}", "{'a':null}"},
        {"{'a':null}", "{}", "{'a':null}", "{}"},
        {"{'a':null}", "{}", "{'a':'filled'}"},
        {"{'a':{'b':1}}", "{'a':[1]}", "{'a':{'b':1}}", "{'a':[1]}"},
        {"{'a':[1]}", "{'a':{}}", "{'a':[1]}", "{'a':{}}"},
        {"{'a':{'b':1}}", "{'a':{}}", "{'a':{'b':1,'c':2}}", "{'a':{'c':2}}"},
        {"{'a':[{'b':1,'c':1}]}", "{'a':[{'b':1}]}", "{'a':[{'b':1,'c':1}]}", "{'a':[{'b':1}]}"},
        {"{}", "{'a':{'$patch':'delete'}}", "{'a':{'b':1}}", "{'a':{'$patch':'delete','b':1}}"},
        {"{}", "{'metadata':{'finalizers':['a']}}", "{'metadata':{'finalizers':['other','a']}}"},
        {"{'metadata':{'labels':{'a':'1'}}}", "{'metadata':{}}", "{'metadata':{'labels':{'a':'1','b':'2'}}}",
         "{'metadata':{'labels':{'b':'2'}}}"},
    };
    check_merges(schema_kind(NULL, "Gadget"), cases, COUNT(cases));
}

static void a_filled_null_stays_filled_unless_the_server_stores_it(void **state)
{
    (void)state;
    json_auto_t *git = test_json("{'s':{'stored':null,'pruned':null}}"), *answer = test_json("{'s':{'stored':null}}");
    json_auto_t *live = test_json("{'s':{'stored':1,'pruned':2}}");
    json_auto_t *kept = merge_keep_filled_nulls(schema_kind(NULL, "Gadget"), (Versions){git, git, live}, answer, git);
    assert_json(kept, "{'s':{'stored':null,'pruned':2}}");
}

static void a_patch_requires_as_much_as_it_is_told(void **state)
{
    (void)state;
    json_auto_t *live = test_json("{'metadata':{'uid':'u','resourceVersion':'7'},'d':{'a/b':1,'gone':2,'same':3}}");
    json_auto_t *wanted = test_json("{'metadata':{'uid':'u','resourceVersion':'1'},'d':{'a/b':null,'same':3}}");
    json_auto_t *pinned = patch_between(live, wanted, REQUIRE_VERSION);
    assert_json(pinned, "[{'op':'add','path':'/metadata/resourceVersion','value':'7'},"
                        "{'op':'add','path':'/d/a~1b','value':null},{'op':'remove','path':'/d/gone'}]");
    json_auto_t *guarded = patch_between(live, wanted, REQUIRE_VALUES);
    assert_json(guarded, "[{'op':'test','path':'/metadata/uid','value':'u'},"
                         "{'op':'test','path':'/d/a~1b','value':1},{'op':'add','path':'/d/a~1b','value':null},"
                         "{'op':'test','path':'/d/gone','value':2},{'op':'remove','path':'/d/gone'}]");
    assert_null(patch_between(live, live, REQUIRE_VERSION));

    for (int i = 0; i < 10001; i++) {
        AUTO_FREE char *key = text_printf("%d", i);
        json_object_set_new(doc_get(wanted, "d"), key, json_true());
    }
    json_auto_t *coarse = patch_between(live, wanted, REQUIRE_VERSION);
    assert_int_equal(json_array_size(coarse), 2);
    assert_true(json_equal(doc_get(json_array_get(coarse, 1), "value"), doc_get(wanted, "d")));
}

static json_t *random_subset(Rng *rng, json_t *(*make)(Rng *rng, const char *name))
{
    static const char *const names[] = {"a", "b", "c", "d"};
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT(names); i++)
        for (uint64_t copies = (rng_below(rng, 6) + 2) / 3; copies > 0; copies--)
            json_array_insert_new(list, rng_below(rng, json_array_size(list) + 1), make(rng, names[i]));
    return list;
}

static json_t *just_the_name(Rng *rng, const char *name)
{
    (void)rng;
    return json_string(name);
}

static json_t *random_port(Rng *rng, const char *name)
{
    return json_pack("{sisi}", "port", (int)*name, rng_below(rng, 2) ? "x" : "y", (int)rng_below(rng, 2));
}

static json_t *random_container(Rng *rng, const char *name)
{
    json_t *container = json_pack("{ss}", "name", name);
    if (rng_below(rng, 3))
        json_object_set_new(container, "ports", random_subset(rng, random_port));
    if (rng_below(rng, 3))
        json_object_set_new(container, rng_below(rng, 2) ? "args" : "other", random_subset(rng, just_the_name));
    return container;
}

static json_t *random_widget(Rng *rng, const char *kind)
{
    json_t *widget = json_pack("{ss}", "kind", kind);
    doc_set_take(widget, "metadata.finalizers", random_subset(rng, just_the_name));
    doc_set_take(widget, "spec.containers", random_subset(rng, random_container));
    doc_set_take(widget, "spec.volumes", random_subset(rng, random_container));
    if (rng_below(rng, 2))
        doc_set_take(widget, "spec.strategy", random_port(rng, "s"));
    return widget;
}

static void applying_takes_one_manifest_to_the_next(void **state)
{
    (void)state;
    AUTO(schema_drop) Schema *schema = sample_schema();
    Rng rng = {7};
    for (int round = 0; round < 600; round++) {
        const char *kind = round % 3 ? "Widget" : "Gadget";
        json_auto_t *first = random_widget(&rng, kind), *second = random_widget(&rng, kind);
        const SchemaNode *type = schema_kind(schema, kind);
        json_auto_t *result = merge_three_way(type, (Versions){first, second, first});
        if (!doc_equal_ignoring_empty(result, second))
            fail_msg("round %d: got %s, wanted %s", round, doc_dump(result), doc_dump(second));
        assert_int_equal(likeness_of(type, (Versions){second, second, result}, false).likeness, LIKENESS_SAME);
        assert_int_not_equal(likeness_of(type, (Versions){first, second, first}, false).likeness, LIKENESS_SAME);
    }
}

static void last_applied_is_written_as_go_writes_it(void **state)
{
    (void)state;
    json_auto_t *target = test_json("{'metadata':{'name':'a'},'data':{'z':'<&>','a':1.5}}");
    json_auto_t *created = apply_creation(target), *twice = apply_creation(created);
    assert_string_equal(doc_annotation(created, LAST_APPLIED_ANNOTATION),
                        "{\"data\":{\"a\":1.5,\"z\":\"\\u003c\\u0026\\u003e\"},"
                        "\"metadata\":{\"annotations\":{},\"name\":\"a\"}}\n");
    assert_true(json_equal(created, twice));
    assert_null(doc_get(target, "metadata.annotations"));
}

static void migration_hands_fields_over(void **state)
{
    (void)state;
    json_auto_t *live =
        test_json("{'metadata':{'resourceVersion':'7','managedFields':["
                  "{'manager':'old','operation':'Update','fieldsV1':{'f:d':{'f:a':{}}}},"
                  "{'manager':'old','operation':'Update','subresource':'status'},"
                  "{'manager':'argocd-controller','operation':'Apply','fieldsV1':{'f:d':{'f:b':{}}}}]}}");
    json_auto_t *migrated = apply_migrated(live, "old"), *unchanged = apply_migrated(live, "another");
    assert_json(doc_get(migrated, "metadata.managedFields"),
                "[{'manager':'old','operation':'Update','subresource':'status'},"
                "{'manager':'argocd-controller','operation':'Apply','fieldsV1':{'f:d':{'f:a':{},'f:b':{}}}}]");
    assert_true(json_equal(unchanged, live));
}

static void keys_applied_as_string_data_are_known_to_be_ours(void **state)
{
    (void)state;
    json_auto_t *live = test_json("{'apiVersion':'v1','kind':'Secret','data':{'ours':'','theirs':''},'metadata':{"
                                  "'managedFields':[{'manager':'argocd-controller','operation':'Apply',"
                                  "'fieldsV1':{'f:stringData':{'f:ours':{}}}}]}}");
    AUTO(original_drop) Original original = apply_original(live, true);
    assert_json(original.object, "{'data':{'ours':''}}");
    json_auto_t *migrated = apply_migrated(live, NULL);
    assert_json(doc_get(json_array_get(doc_get(migrated, "metadata.managedFields"), 0), "fieldsV1"),
                "{'f:data':{'f:ours':{}}}");
}

static void quantities_have_one_spelling(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"0.5", "500m"},
        {"1000m", "1"},
        {"1024Mi", "1Gi"},
        {"1.5Gi", "1536Mi"},
        {"0.5Ki", "512"},
        {"2000", "2k"},
        {"1500", "1500"},
        {"0Gi", "0"},
        {"1e3", "1e3"},
        {"12e4", "120e3"},
        {"1e-10", "1e-9"},
        {"+1", "1"},
        {"-.25", "-250m"},
        {"1E", "1E"},
        {"0.1Gi", "107374182400m"},
        {"", NULL},
        {"Mi", NULL},
        {"1 Gi", NULL},
        {"1mi", NULL},
        {"1e999", NULL},
        {" 1000m ", "1"},
        {"8Ei", "9223372036854775807"},
    };
    AUTO(schema_drop) Schema *schema = sample_schema();
    const SchemaNode *type = schema_definition(schema, "io.k8s.apimachinery.pkg.api.resource.Quantity");
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *written = json_string(cases[i][0]), *stored = canonical_value(type, written);
        assert_string_equal(json_string_value(stored), cases[i][1] ? cases[i][1] : cases[i][0]);
    }
}

static void unified_diff_shows_changes_in_context(void **state)
{
    (void)state;
    AUTO(buf_drop) Buf text = {0};
    unified_diff(&text, STR("a\n"), STR("a\n"));
    assert_int_equal(text.len, 0);
    unified_diff(&text, STR("1\n2\n3\n4\n5\n6\n"), STR("1\n2\n3\n4\nfive\n6\n"));
    unified_diff(&text, (Str){0}, STR("new\n"));
    assert_string_equal(buf_text(&text), "@@ -2,5 +2,5 @@\n 2\n 3\n 4\n-5\n+five\n 6\n@@ -0,0 +1,1 @@\n+new\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schema_knows_only_built_in_kinds),
        cmocka_unit_test(truncated_schema_is_refused),
        cmocka_unit_test(built_in_kinds_merge_by_their_schema),
        cmocka_unit_test(repeated_keys_end_as_in_git_and_others_items_stay),
        cmocka_unit_test(custom_objects_keep_nulls_and_take_no_directives),
        cmocka_unit_test(a_filled_null_stays_filled_unless_the_server_stores_it),
        cmocka_unit_test(a_patch_requires_as_much_as_it_is_told),
        cmocka_unit_test(keys_applied_as_string_data_are_known_to_be_ours),
        cmocka_unit_test(applying_takes_one_manifest_to_the_next),
        cmocka_unit_test(last_applied_is_written_as_go_writes_it),
        cmocka_unit_test(migration_hands_fields_over),
        cmocka_unit_test(quantities_have_one_spelling),
        cmocka_unit_test(unified_diff_shows_changes_in_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
