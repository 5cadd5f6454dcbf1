#include "unit/check.h"

#include "diff/apply.h"
#include "diff/diff.h"
#include "diff/fields.h"
#include "diff/ignore.h"
#include "diff/list.h"
#include "diff/mask.h"
#include "diff/restore.h"
#include "unit/sample_schema.h"

typedef struct {
    int schemas, dry_runs;
    const json_t *answer; /* NULL: the live object, as when a change is defaulted away */
    Error *refusal;
} Server;

static Error *give_schema(void *user, const char *api_version, Schema **out)
{
    (void)api_version;
    ((Server *)user)->schemas++;
    *out = sample_schema();
    return NULL;
}

static Error *give_answer(void *user, const json_t *target, const json_t *live, PatchType type, const json_t *body,
                          json_t **out)
{
    (void)target;
    (void)type;
    (void)body;
    Server *server = user;
    server->dry_runs++;
    if (!server->refusal)
        *out = json_deep_copy(server->answer ? server->answer : live);
    return MOVE(server->refusal);
}

static Differ *differ_for(Server *server, const char *application, DiffMemo *memo)
{
    AUTO(settings_drop) Settings *settings = settings_default();
    json_auto_t *app = test_json(application);
    DiffLookups lookups = {server, give_schema, give_answer, NULL, memo};
    return differ_new(settings, app, false, &lookups);
}

static json_t *object_with(const char *api_version, const char *kind, const char *spec)
{
    return json_pack("{sssss{ssss}so}", "apiVersion", api_version, "kind", kind, "metadata", "name", "w", "namespace",
                     "n", "spec", test_json(spec));
}

static json_t *widget(const char *spec)
{
    return object_with("apps/v1", "Widget", spec);
}

static json_t *applied_then_changed(const json_t *applied, const char *spec)
{
    json_t *live = apply_creation(applied);
    json_object_set_new(live, "spec", test_json(spec));
    return live;
}

static json_t *applied_server_side(const char *spec, const char *owned)
{
    json_t *live = widget(spec);
    doc_set_take(live, "metadata.managedFields",
                 json_pack("[{sssss{so}}]", "manager", FIELD_MANAGER, "operation", "Apply", "fieldsV1", "f:spec",
                           test_json(owned)));
    return live;
}

static bool is_modified(Differ *differ, const json_t *target, const json_t *live)
{
    json_auto_t *target_before = json_deep_copy(target), *live_before = json_deep_copy(live);
    AUTO(diff_drop) Diff diff = {0};
    assert_ok(diff_compare(differ, target, live, &diff));
    assert_true(json_equal(target, target_before) && json_equal(live, live_before));
    assert_int_equal(diff.modified, !json_equal(diff.normalized_live, diff.predicted_live));
    return diff.modified;
}

static void the_server_is_asked_only_in_doubt(void **state)
{
    (void)state;
    enum { SAME, DIFFERENT, DOUBT };
    static const struct {
        const char *kind, *applied, *target, *live; /* a NULL target is what was applied */
        int verdict;
    } cases[] = {
        {"Widget", "{'a':1}", NULL, "{'a':1.0,'b':2}", SAME},
        {"Widget", "{'a':1}", NULL, "{'a':2}", DIFFERENT},
        {"Widget", "{'a':1}", NULL, "{}", DIFFERENT},
        {"Widget", "{'a':false}", NULL, "{}", DOUBT},
        {"Widget", "{'a':1,'b':1}", "{'a':1}", "{'a':1,'b':1}", DOUBT},
        {"Widget", "{'a':null,'rules':[],'containers':null}", NULL, "{}", SAME},
        {"Widget", "{'rules':[{'port':1}]}", NULL, "{'rules':[{'port':1,'protocol':'TCP'}]}", SAME},
        {"Widget", "{'rules':[{'port':1}]}", NULL, "{'rules':[{'port':1,'protocol':'UDP'}]}", DOUBT},
        {"Widget", "{'rules':[{'port':1}]}", NULL, "{'rules':[{'port':1},{'port':2}]}", DIFFERENT},
        {"Widget", "{'strategy':{'type':'R'}}", NULL, "{'strategy':{'type':'R','surge':1}}", DOUBT},
        {"Widget", "{'containers':[{'name':'a'}]}", NULL, "{'containers':[{'name':'proxy'},{'name':'a'}]}", SAME},
        {"Widget", "{'containers':[{'name':'a','limits':{'cpu':0.5,'memory':'1024Mi'}}]}", NULL,
         "{'containers':[{'name':'a','limits':{'cpu':'500m','memory':'1Gi'}}]}", SAME},
        {"Widget", "{'containers':[{'name':'a','limits':{'cpu':0.5}}]}", NULL,
         "{'containers':[{'name':'a','limits':{'cpu':'501m'}}]}", DIFFERENT},
        {"Widget", "{'containers':[{'name':'a','limits':{'cpu':'0'}}]}",
         "{'containers':[{'name':'a','limits':{'cpu':null}}]}", "{'containers':[{'name':'a','limits':{'cpu':'0'}}]}",
         SAME},
        {"Widget", "{'selector':{'a':1}}", NULL, "{'selector':{'a':1,'b':2}}", DOUBT},
        {"Widget", "{'bundle':'YWJj\\nZGVm\\n'}", NULL, "{'bundle':'YWJjZGVm'}", SAME},
        {"Gadget", "{'l':[{'a':1}]}", NULL, "{'l':[{'a':1,'added':2}],'b':1}", SAME},
        {"Gadget", "{'l':[{'a':1}]}", NULL, "{'l':[{'a':1},{'a':2}]}", DIFFERENT},
        {"Gadget", "{'cpu':'0.5'}", NULL, "{'cpu':'500m'}", DIFFERENT},
        {"Rollout", "{'template':{'spec':{'containers':[{'limits':{'cpu':0.5}}]}}}", NULL,
         "{'template':{'spec':{'containers':[{'limits':{'cpu':'500m'}}]}}}", SAME},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *kind = cases[i].kind, *version = text_is(kind, "Widget") ? "apps/v1" : "argoproj.io/v1";
        Server server = {0};
        AUTO(differ_drop) Differ *differ = differ_for(&server, "{}", NULL);
        json_auto_t *applied = object_with(version, kind, cases[i].applied);
        json_auto_t *target = object_with(version, kind, cases[i].target ? cases[i].target : cases[i].applied);
        json_auto_t *live = applied_then_changed(applied, cases[i].live);
        bool modified = is_modified(differ, target, live);
        if (modified != (cases[i].verdict == DIFFERENT) || server.dry_runs != (cases[i].verdict == DOUBT))
            fail_msg("case %zu: modified %d after %d dry runs", i, modified, server.dry_runs);
    }
}

static void a_settled_object_needs_no_schema(void **state)
{
    (void)state;
    Server server = {0};
    AUTO(differ_drop) Differ *differ = differ_for(&server, "{}", NULL);
    json_auto_t *target = widget("{'a':[1,2]}"), *live = applied_then_changed(target, "{'a':[1,2],'b':3}");
    assert_false(is_modified(differ, target, live));
    assert_int_equal(server.schemas + server.dry_runs, 0);
}

static void doubt_is_settled_by_the_answer_and_remembered(void **state)
{
    (void)state;
    static DiffMemo memo;
    json_auto_t *target = widget("{'a':false}"), *live = applied_then_changed(target, "{}");
    json_auto_t *kept = applied_then_changed(target, "{'a':false}");
    Server server = {.answer = kept};
    AUTO(differ_drop) Differ *differ = differ_for(&server, "{}", &memo);
    assert_true(is_modified(differ, target, live));

    server.refusal = error_new(ERR_UNAVAILABLE, "down");
    AUTO(diff_drop) Diff diff = {0};
    assert_ok(diff_compare(differ, target, live, &diff));
    assert_true(diff.modified && diff.provisional);

    server = (Server){0};
    assert_false(is_modified(differ, target, live));
    doc_set_str(live, "status.phase", "Later");
    doc_set_str(live, "metadata.resourceVersion", "2");
    assert_false(is_modified(differ, target, live));
    doc_set_str(live, "spec.b", "someone else's");
    assert_false(is_modified(differ, target, live));
    assert_int_equal(server.dry_runs, 1);
    doc_set_str(live, "spec.a", "changed");
    assert_false(is_modified(differ, target, live));
    assert_int_equal(server.dry_runs, 2);
}

static void pointers_and_plain_paths(void **state)
{
    (void)state;
    static const char subject[] = "{'a':{'b/c':1,'d.e':2},'l':[{'x':1},{'x':2,'y':{'z':3}}]}";
    static const char *const cases[][2] = {
        {"/a/b~1c", "{'a':{'d.e':2},'l':[{'x':1},{'x':2,'y':{'z':3}}]}"},
        {"/l/0", "{'a':{'b/c':1,'d.e':2},'l':[{'x':2,'y':{'z':3}}]}"},
        {"/l/1/y/z", "{'a':{'b/c':1,'d.e':2},'l':[{'x':1},{'x':2,'y':{}}]}"},
        {"/l/2", subject},
        {"/missing/x", subject},
        {".a.\"d.e\"", "{'a':{'b/c':1},'l':[{'x':1},{'x':2,'y':{'z':3}}]}"},
        {".a[\"b/c\"]", "{'a':{'d.e':2},'l':[{'x':1},{'x':2,'y':{'z':3}}]}"},
        {".l[].x", "{'a':{'b/c':1,'d.e':2},'l':[{},{'y':{'z':3}}]}"},
        {".l[-1]", "{'a':{'b/c':1,'d.e':2},'l':[{'x':1}]}"},
        {".l[]", "{'a':{'b/c':1,'d.e':2},'l':[]}"},
        {".l[].y[]", subject}, /* jq fails on the first item's null, so nothing is removed */
        {".l[].y[]?", "{'a':{'b/c':1,'d.e':2},'l':[{'x':1},{'x':2,'y':{}}]}"},
        {".missing.x[3].y", subject},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *before = test_json(subject), *object = json_incref(before);
        if (cases[i][0][0] == '/')
            ignore_pointer(&object, cases[i][0]);
        else
            assert_true(ignore_plain_path(&object, cases[i][0]));
        assert_json(object, cases[i][1]);
        assert_json(before, subject);
    }
    static const char *const programs[] = {".l[] | .x", ".a, .l", "..", ".", ".a.b-c", ".l[1:]", ".\"\\(1)\"", "a", ""};
    json_auto_t *object = test_json(subject);
    for (size_t i = 0; i < COUNT(programs); i++)
        assert_false(ignore_plain_path(&object, programs[i]));
}

static void rules_cover_by_kind_name_and_manager(void **state)
{
    (void)state;
    static const struct {
        const char *rule;
        bool hides;
    } cases[] = {
        {"{'group':'apps','kind':'Widget','jsonPointers':['/spec/containers/0/n']}", true},
        {"{'group':'*','kind':'Wid*','name':'w','namespace':'n','jqPathExpressions':['.spec.containers[].n']}", true},
        {"{'kind':'Widget','jsonPointers':['/spec']}", false},
        {"{'group':'apps','kind':'Widget','name':'other','jsonPointers':['/spec']}", false},
        {"{'group':'apps','kind':'Widget','managedFieldsManagers':['scaler']}", true},
        {"{'group':'apps','kind':'Widget','managedFieldsManagers':['us']}", false},
    };
    json_auto_t *target = widget("{'containers':[{'name':'a','n':1,'image':'x'}]}");
    json_auto_t *live = applied_then_changed(target, "{'containers':[{'name':'a','n':5,'image':'x'}]}");
    json_auto_t *next = widget("{'containers':[{'name':'a','n':1,'image':'y'}]}");
    doc_set_take(live, "metadata.managedFields",
                 json_pack("[{sss{s{s{s{s{}}}}}}]", "manager", "scaler", "fieldsV1", "f:spec", "f:containers",
                           "k:{\"name\":\"a\"}", "f:n"));
    for (size_t i = 0; i < COUNT(cases); i++) {
        Server server = {0};
        AUTO_FREE char *application = text_printf("{'spec':{'ignoreDifferences':[%s]}}", cases[i].rule);
        AUTO(differ_drop) Differ *differ = differ_for(&server, application, NULL);
        if (is_modified(differ, target, live) == cases[i].hides || !is_modified(differ, next, live))
            fail_msg("rule %s", cases[i].rule);
        json_auto_t *to_apply = NULL;
        assert_ok(diff_keep_ignored(differ, next, live, &to_apply));
        assert_json(doc_get(to_apply, "spec"), cases[i].hides ? "{'containers':[{'name':'a','n':5,'image':'y'}]}"
                                                              : "{'containers':[{'name':'a','n':1,'image':'y'}]}");
    }
}

static void keeping_ignored_fields_loses_no_change(void **state)
{
    (void)state;
    Server server = {0};
    AUTO(differ_drop)
    Differ *differ = differ_for(
        &server,
        "{'spec':{'ignoreDifferences':[{'group':'*','kind':'*',"
        "'jqPathExpressions':['.spec.containers[].n','.spec.strategy.n','.spec.volumes[0]','.spec.added.n']}]}}",
        NULL);
    json_auto_t *live =
        widget("{'containers':[{'name':'a','n':5},{'name':'gone','n':6},{'name':'b'}],'selector':{'a':1},"
               "'strategy':{'n':7,'old':1},'volumes':[{'name':'injected'}],'added':{'n':8,'other':1}}");
    json_auto_t *target =
        widget("{'containers':[{'name':'b'},{'name':'a','n':1}],'selector':{'b':2},'strategy':{'new':1}}");
    json_auto_t *to_apply = NULL;
    assert_ok(diff_keep_ignored(differ, target, live, &to_apply));
    assert_json(doc_get(to_apply, "spec"),
                "{'containers':[{'name':'b'},{'name':'a','n':5}],'selector':{'b':2},"
                "'strategy':{'n':7,'new':1},'volumes':[{'name':'injected'}],'added':{'n':8}}");
}

static void webhook_changes_are_taken_out_of_an_answer(void **state)
{
    (void)state;
    json_auto_t *live = test_json("{'a':1,'stamp':1,'gone':1,'l':[{'k':1,'v':1,'hook':1}]}");
    json_auto_t *answer = test_json("{'a':2,'stamp':2,'extra':1,'l':[{'k':1,'v':2,'hook':2},{'k':2},{'k':3}]}");
    doc_set_take(answer, "metadata.managedFields",
                 json_pack("[{sss{s{}s{s{s{}s{}}s{s{}}}}}]", "manager", "us", "fieldsV1", "f:a", "f:l", "k:{\"k\":1}",
                           "f:k", "f:v", "k:{\"k\":2}", "f:k"));
    json_auto_t *reverted = fields_revert_foreign(answer, live, "us");
    assert_json(reverted, "{'a':2,'stamp':1,'l':[{'k':1,'v':2,'hook':1},{'k':2}]}");
}

static void a_refused_apply_is_an_error_only_for_server_side_diff(void **state)
{
    (void)state;
    json_auto_t *target = widget("{'a':2}"), *live = applied_server_side("{'a':1}", "{'f:a':{}}");
    Server server = {.refusal = error_new(ERR_INVALID, "immutable")};
    AUTO(differ_drop)
    Differ *applying = differ_for(&server, "{'spec':{'syncPolicy':{'syncOptions':['ServerSideApply=true']}}}", NULL);
    assert_true(is_modified(applying, target, live));
    assert_int_equal(server.dry_runs, 1);
    AUTO(differ_drop)
    Differ *diffing = differ_for(
        &server, "{'metadata':{'annotations':{'argocd.argoproj.io/compare-options':'ServerSideDiff=true'}}}", NULL);
    server.refusal = error_new(ERR_INVALID, "immutable");
    Diff diff = {0};
    assert_error(diff_compare(diffing, target, live, &diff), ERR_INVALID, "server-side diff of Widget w: immutable");
    assert_int_not_equal(differ_hash(applying), differ_hash(diffing));
}

static void secrets_are_masked_in_every_state(void **state)
{
    (void)state;
    json_auto_t *data = json_pack("{ss}", "resource.sensitive.mask.annotations", "token");
    AUTO(settings_drop) Settings *settings = NULL;
    assert_ok(settings_parse(data, &settings));
    json_auto_t *applied = test_json("{'apiVersion':'v1','kind':'Secret','stringData':{'a':'hidden1','b':'hidden2'}}");
    json_auto_t *target = test_json("{'apiVersion':'v1','kind':'Secret','stringData':{'a':'hidden3','b':'hidden2'},"
                                    "'metadata':{'annotations':{'token':'hidden4'}}}");
    json_auto_t *live = apply_creation(applied);
    doc_remove(live, "stringData");
    doc_set_take(live, "data", test_json("{'a':'aGlkZGVuNQ==','b':'aGlkZGVuMg=='}"));
    AUTO(differ_drop) Differ *differ = differ_new(settings, NULL, false, NULL);
    AUTO(diff_drop) Diff diff = {0};
    assert_ok(diff_compare(differ, target, live, &diff));
    mask_secret(settings, &target, &live, &diff);
    json_auto_t *original = apply_last_applied(live);
    assert_json(doc_get(target, "data"), "{'a':'++++++++','b':'++++++++'}");
    assert_json(doc_get(live, "data"), "{'a':'++++++++++++','b':'++++++++'}");
    assert_json(doc_get(original, "data"), "{'a':'++++++++++++++++','b':'++++++++'}");
    assert_true(json_equal(doc_get(diff.predicted_live, "data"), doc_get(target, "data")));
    json_auto_t *all = json_pack("[OOOO]", target, live, diff.normalized_live, diff.predicted_live);
    AUTO_FREE char *text = doc_dump(all);
    assert_null(strstr(text, "hidden"));
    assert_null(strstr(text, "aGlkZGVu"));
}

static void update_hash_ignores_status_and_bookkeeping(void **state)
{
    (void)state;
    AUTO(settings_drop) Settings *settings = settings_default();
    json_auto_t *live = widget("{'a':1}");
    uint64_t before = diff_update_hash(settings, live);
    doc_set_str(live, "status.phase", "Later");
    doc_set_str(live, "metadata.resourceVersion", "2");
    assert_int_equal(diff_update_hash(settings, live), before);
    doc_set_str(live, "spec.a", "2");
    assert_int_not_equal(diff_update_hash(settings, live), before);
}

static void items_are_found_by_all_keys_or_else_by_some(void **state)
{
    (void)state;
    static const struct {
        const char *keys;
        size_t at;
    } cases[] = {
        {"{'port':53,'protocol':'UDP'}", 2},
        {"{'protocol':'UDP','port':53.0}", 2},
        {"{'port':53,'protocol':'TCP'}", 1},
        {"{'port':80,'protocol':'TCP'}", 4},
        {"{'port':80,'protocol':'UDP'}", 7},
        {"{'port':53}", 1},
        {"{'port':'53'}", 7},
        {"{'name':'a'}", 0},
        {"{'absent':1}", 7},
        {"{}", 7},
    };
    json_auto_t *list = test_json("[{'name':'a'},{'port':53},{'port':53,'protocol':'UDP'},{'port':53},"
                                  "{'port':80,'protocol':'TCP'},{'port':80,'protocol':'TCP'},7]");
    json_auto_t *cache = NULL;
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *keys = test_json(cases[i].keys);
        size_t at = list_find_by_keys(&cache, list, keys);
        if (at != cases[i].at)
            fail_msg("%s gave %zu", cases[i].keys, at);
    }
}

static void a_set_loses_only_what_a_webhook_added(void **state)
{
    (void)state;
    json_auto_t *live = test_json("{'s':['old','gone']}"), *answer = test_json("{'s':['hook','old','new']}");
    doc_set_take(answer, "metadata.managedFields",
                 json_pack("[{sss{s{s{}}}}]", "manager", "us", "fieldsV1", "f:s", "v:\"new\""));
    json_auto_t *reverted = fields_revert_foreign(answer, live, "us");
    assert_json(reverted, "{'s':['old','new']}");
}

static void ignored_items_keep_their_places(void **state)
{
    (void)state;
    json_auto_t *live = test_json("[{'name':'x'},{'name':'a'},{'name':'y'},{'name':'b'},{'name':'c'},{'name':'z'}]");
    json_auto_t *stripped = test_json("[{'name':'a'},{'name':'b'},{'name':'c'}]");
    json_auto_t *target = test_json("[{'name':'a'},{'name':'new'}]");
    AUTO(schema_drop) Schema *schema = sample_schema();
    const SchemaNode *type = schema_field(schema_definition(schema, "io.k8s.api.core.v1.PodSpec"), "containers");
    json_auto_t *restored = restore_ignored(type, (Filtered){target, target}, (Filtered){live, stripped});
    assert_json(restored, "[{'name':'x'},{'name':'a'},{'name':'y'},{'name':'new'},{'name':'z'}]");
}

static void an_ignored_field_follows_its_item_in_any_list(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        /* target, live, what is applied */
        {"[{'name':'a','n':1,'size':2}]", "[{'name':'a','n':5,'size':1}]", "[{'name':'a','n':5,'size':2}]"},
        {"[{'name':'new','n':1},{'name':'a','n':1}]", "[{'name':'gone','n':4},{'name':'a','n':5}]",
         "[{'name':'new','n':1},{'name':'a','n':5}]"},
        {"[{'host':'b','n':1},{'host':'a','n':1}]", "[{'host':'a','n':5},{'host':'b','n':6}]",
         "[{'host':'b','n':6},{'host':'a','n':5}]"},
        {"[{'host':'b','size':2,'n':1}]", "[{'host':'a','size':1,'n':5},{'host':'b','size':1,'n':6}]",
         "[{'host':'b','size':2,'n':6}]"},
        {"[{'host':'c','n':1}]", "[{'host':'a','n':5}]", "[{'host':'c','n':5}]"},
        {"[{'in':[{'n':1,'x':2}]}]", "[{'in':[{'n':5,'x':1}]}]", "[{'in':[{'n':5,'x':2}]}]"},
        {"[{'name':'a','n':1}]", "[{'name':'a'}]", "[{'name':'a'}]"},
    };
    Server server = {0};
    AUTO(differ_drop)
    Differ *differ = differ_for(&server,
                                "{'spec':{'ignoreDifferences':[{'group':'*','kind':'*',"
                                "'jqPathExpressions':['.spec[].n','.spec[].in[]?.n']}]}}",
                                NULL);
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *target = object_with("example.com/v1", "Gadget", cases[i][0]), *to_apply = NULL;
        json_auto_t *live = object_with("example.com/v1", "Gadget", cases[i][1]);
        assert_ok(diff_keep_ignored(differ, target, live, &to_apply));
        assert_json(doc_get(to_apply, "spec"), cases[i][2]);
    }
}

static void a_write_answers_doubts_but_never_excuses_a_difference(void **state)
{
    (void)state;
    static DiffMemo memo;
    Server server = {0};
    AUTO(differ_drop) Differ *differ = differ_for(&server, "{}", &memo);
    json_auto_t *target = widget("{'a':false,'b':1}");
    json_auto_t *defaulted = applied_then_changed(target, "{'b':1}"), *wrong = applied_then_changed(target, "{'b':2}");
    assert_ok(diff_note_written(differ, target, defaulted, false));
    assert_false(is_modified(differ, target, defaulted));
    assert_ok(diff_note_written(differ, target, wrong, false));
    assert_true(is_modified(differ, target, wrong));
    assert_int_equal(server.dry_runs, 0);
}

static void a_server_side_apply_is_compared_without_the_server(void **state)
{
    (void)state;
    static DiffMemo memo;
    Server server = {0};
    AUTO(differ_drop)
    Differ *differ = differ_for(&server, "{'spec':{'syncPolicy':{'syncOptions':['ServerSideApply=true']}}}", &memo);
    json_auto_t *live = applied_server_side("{'a':1,'b':2,'theirs':3}", "{'f:a':{},'f:b':{}}");
    json_auto_t *same = widget("{'a':1,'b':2}"), *changed = widget("{'a':5,'b':2}"), *shrunk = widget("{'a':1}");
    assert_false(is_modified(differ, same, live));
    assert_true(is_modified(differ, changed, live));
    assert_int_equal(server.dry_runs, 0);
    /* Only the server knows whether b would come back as a default. */
    json_auto_t *without_b = applied_server_side("{'a':1,'theirs':3}", "{'f:a':{}}");
    server.answer = without_b;
    assert_true(is_modified(differ, shrunk, live));
    assert_int_equal(server.dry_runs, 1);
}

static void an_object_marked_for_another_application_differs(void **state)
{
    (void)state;
    Server server = {0};
    AUTO(differ_drop) Differ *differ = differ_for(&server, "{}", NULL);
    json_auto_t *target = widget("{}");
    json_object_set_new(doc_ensure(target, "metadata.labels"), DEFAULT_INSTANCE_LABEL, json_string("release"));
    json_auto_t *live = json_deep_copy(target);
    json_object_set_new(doc_ensure(target, "metadata.annotations"), TRACKING_ID_ANNOTATION,
                        json_string("ours:apps/Widget:n/w"));
    assert_false(is_modified(differ, target, live));
    json_object_set_new(doc_ensure(live, "metadata.annotations"), TRACKING_ID_ANNOTATION,
                        json_string("other:apps/Widget:n/w"));
    assert_true(is_modified(differ, target, live));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_server_is_asked_only_in_doubt),
        cmocka_unit_test(a_settled_object_needs_no_schema),
        cmocka_unit_test(doubt_is_settled_by_the_answer_and_remembered),
        cmocka_unit_test(pointers_and_plain_paths),
        cmocka_unit_test(rules_cover_by_kind_name_and_manager),
        cmocka_unit_test(keeping_ignored_fields_loses_no_change),
        cmocka_unit_test(webhook_changes_are_taken_out_of_an_answer),
        cmocka_unit_test(a_refused_apply_is_an_error_only_for_server_side_diff),
        cmocka_unit_test(secrets_are_masked_in_every_state),
        cmocka_unit_test(update_hash_ignores_status_and_bookkeeping),
        cmocka_unit_test(items_are_found_by_all_keys_or_else_by_some),
        cmocka_unit_test(an_ignored_field_follows_its_item_in_any_list),
        cmocka_unit_test(a_write_answers_doubts_but_never_excuses_a_difference),
        cmocka_unit_test(a_server_side_apply_is_compared_without_the_server),
        cmocka_unit_test(an_object_marked_for_another_application_differs),
        cmocka_unit_test(a_set_loses_only_what_a_webhook_added),
        cmocka_unit_test(ignored_items_keep_their_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
