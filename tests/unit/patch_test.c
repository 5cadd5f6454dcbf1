#include "unit/check.h"

#include "base/hash.h"
#include "diff/apply.h"
#include "diff/canonical.h"
#include "diff/unified.h"
#include "unit/sample_schema.h"

static void schema_knows_only_built_in_kinds(void **state)
{
    (void)state;
    AUTO(schema_drop) Schema *schema = sample_schema();
    assert_non_null(schema_kind(schema, "Widget"));
    assert_null(schema_kind(schema, "Gadget"));
    assert_null(schema_kind(schema, "Container"));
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

static void strategic_patches(void **state)
{
    (void)state;
    static const struct {
        const char *original, *modified, *current, *patch, *result;
    } cases[] = {
        {"{'a':1,'b':2}", "{'a':1}", "{'a':3,'b':2,'c':4}", "{'a':1,'b':null}", "{'a':1,'c':4}"},
        {"{}", "{'containers':[{'name':'a'}]}", "{'containers':[{'name':'a','image':'x'}]}", "{}",
         "{'containers':[{'name':'a','image':'x'}]}"},
        {"{'containers':[{'name':'a'},{'name':'b'}]}", "{'containers':[{'name':'b','image':'y'},{'name':'c'}]}",
         "{'containers':[{'name':'injected'},{'name':'a'},{'name':'b'}]}",
         "{'$setElementOrder/containers':[{'name':'b'},{'name':'c'}],"
         "'containers':[{'name':'b','image':'y'},{'name':'c'},{'name':'a','$patch':'delete'}]}",
         "{'containers':[{'name':'injected'},{'name':'b','image':'y'},{'name':'c'}]}"},
        {"{}", "{'containers':[{'name':'b'},{'name':'a'}]}", "{'containers':[{'name':'a'},{'name':'b'}]}",
         "{'$setElementOrder/containers':[{'name':'b'},{'name':'a'}]}", "{'containers':[{'name':'b'},{'name':'a'}]}"},
        {"{}", "{'strategy':{'type':'Recreate'}}", "{'strategy':{'type':'Rolling','rolling':{}}}",
         "{'strategy':{'$retainKeys':['type'],'type':'Recreate'}}", "{'strategy':{'type':'Recreate'}}"},
        {"{}", "{'volumes':[{'name':'v','secret':{}}]}", "{'volumes':[{'name':'v','emptyDir':{}}]}",
         "{'$setElementOrder/"
         "volumes':[{'name':'v'}],'volumes':[{'$retainKeys':['name','secret'],'name':'v','secret':{}}]}",
         "{'volumes':[{'name':'v','secret':{}}]}"},
        {"{}", "{'selector':{'a':1}}", "{'selector':{'b':2}}", "{'selector':{'a':1}}", "{'selector':{'a':1}}"},
        {"{}", "{'rules':[{'a':1}]}", "{'rules':[{'a':1},{'b':2}]}", "{'rules':[{'a':1}]}", "{'rules':[{'a':1}]}"},
        {"{}", "{'containers':[{'name':'a','ports':[{'port':53,'p':'TCP'},{'port':53,'p':'UDP'}]}]}",
         "{'containers':[{'name':'a','ports':[{'port':53,'p':'TCP'},{'port':53,'p':'UDP'}]}]}", "{}",
         "{'containers':[{'name':'a','ports':[{'port':53,'p':'TCP'},{'port':53,'p':'UDP'}]}]}"},
    };
    AUTO(schema_drop) Schema *schema = sample_schema();
    const SchemaNode *type = schema_field(schema_kind(schema, "Widget"), "spec");
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *original = test_json(cases[i].original), *modified = test_json(cases[i].modified);
        json_auto_t *current = test_json(cases[i].current), *patch = NULL, *result = NULL;
        assert_ok(strategic_patch_three_way(type, original, modified, current, &patch));
        assert_json(patch, cases[i].patch);
        assert_ok(strategic_patch_apply(type, current, patch, &result));
        assert_json(result, cases[i].result);
        assert_json(current, cases[i].current);
    }
}

static void missing_merge_key_names_its_place(void **state)
{
    (void)state;
    AUTO(schema_drop) Schema *schema = sample_schema();
    json_auto_t *target = test_json("{'kind':'Widget','spec':{'containers':[{'name':'a'},{'image':'x'}]}}");
    json_auto_t *live = test_json("{'kind':'Widget','spec':{'containers':[{'name':'a'}]}}"), *patch = NULL;
    PatchType type;
    assert_error(apply_patch(schema, target, live, &type, &patch), ERR_INVALID,
                 "spec: containers: item 2 does not contain the merge key \"name\"");
}

static json_t *random_subset(Rng *rng, json_t *(*make)(Rng *rng, const char *name))
{
    static const char *const names[] = {"a", "b", "c", "d"};
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT(names); i++)
        if (rng_below(rng, 3))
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
        json_auto_t *live = apply_creation(first), *wanted = apply_creation(second);
        json_auto_t *patch = NULL, *result = NULL, *again = NULL;
        PatchType type;
        assert_ok(apply_patch(schema, second, live, &type, &patch));
        assert_int_equal(type, round % 3 ? PATCH_STRATEGIC : PATCH_MERGE);
        if (type == PATCH_STRATEGIC)
            assert_ok(strategic_patch_apply(schema_kind(schema, kind), live, patch, &result));
        else
            result = merge_patch_apply(live, patch);
        if (!json_equal(result, wanted))
            fail_msg("round %d: got %s, wanted %s", round, doc_dump(result), doc_dump(wanted));
        assert_ok(apply_patch(schema, second, result, &type, &again));
        assert_null(again);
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
    json_auto_t *patch = apply_migration_patch(live, "old");
    assert_json(patch, "[{'op':'replace','path':'/metadata/managedFields','value':["
                       "{'manager':'old','operation':'Update','subresource':'status'},"
                       "{'manager':'argocd-controller','operation':'Apply','fieldsV1':{'f:d':{'f:a':{},'f:b':{}}}}]},"
                       "{'op':'replace','path':'/metadata/resourceVersion','value':'7'}]");
    assert_null(apply_migration_patch(live, "another"));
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
        cmocka_unit_test(strategic_patches),
        cmocka_unit_test(missing_merge_key_names_its_place),
        cmocka_unit_test(applying_takes_one_manifest_to_the_next),
        cmocka_unit_test(last_applied_is_written_as_go_writes_it),
        cmocka_unit_test(migration_hands_fields_over),
        cmocka_unit_test(quantities_have_one_spelling),
        cmocka_unit_test(unified_diff_shows_changes_in_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
