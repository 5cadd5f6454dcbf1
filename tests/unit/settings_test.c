#include "unit/check.h"

#include "model/leftovers.h"
#include "model/settings.h"

static Settings *settings_with(const char *key, const char *value)
{
    json_auto_t *data = json_pack("{ss}", key, value);
    Settings *settings = NULL;
    assert_ok(settings_parse(data, &settings));
    return settings;
}

static void malformed_keys_are_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"resource.exclusions", "- kinds: Pod", "resource.exclusions: item 1: kinds must be a list of strings"},
        {"resource.exclusions", "- apiGroups: ['[']", "\"[\" is not a valid pattern"},
        {"resource.inclusions", "kinds: [Pod]", "resource.inclusions: must be a list"},
        {"resource.inclusions", "- a\n b: [", "resource.inclusions: line 2"},
        {"resource.respectRBAC", "yes", "must be normal or strict"},
        {"resource.ignoreResourceUpdatesEnabled", "maybe", "must be true or false"},
        {"resource.compareoptions", "ignoreAggregatedRoles: sometimes", "ignoreAggregatedRoles must be true or false"},
        {"resource.customizations.helth.a_B", "", "type helth not supported"},
        {"resource.customizations.health.a_b_C", "", "must end in <group>_<Kind>"},
        {"resource.customizations.ignoreDifferences.all", "jsonPointers: /spec", "jsonPointers must be a list"},
        {"resource.customizations", "a/B:\n  ignoreDifferences: {}", "a/B: ignoreDifferences must be a string"},
        {"globalProjects", "- labelSelector: {}", "item 1 has no projectName"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *data = json_pack("{ss}", cases[i][0], cases[i][1]);
        Settings *settings = NULL;
        assert_error(settings_parse(data, &settings), ERR_INVALID, cases[i][2]);
    }
}

static void exclusions_and_inclusions(void **state)
{
    (void)state;
    static const struct {
        const char *key, *filters, *group, *kind;
        bool excluded;
    } cases[] = {
        {"resource.exclusions", "", "", "Event", true},
        {"resource.exclusions", "# none yet", "apps", "Deployment", false},
        {"resource.exclusions", "- {apiGroups: ['*.io'], kinds: ['*']}", "cilium.io", "Identity", true},
        {"resource.exclusions", "- {apiGroups: ['']}", "apps", "Deployment", false},
        {"resource.exclusions", "- {kinds: [Pod], clusters: ['https://other']}", "", "Pod", false},
        {"resource.inclusions", "- {kinds: [Pod]}", "", "Pod", false},
        {"resource.inclusions", "- {kinds: [Pod]}", "", "Secret", true},
        {"resource.inclusions", "- {kinds: [Pod], clusters: ['https://other']}", "", "Secret", false},
        {"resource.inclusions", "- {kinds: [Lease]}", "coordination.k8s.io", "Lease", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(settings_drop) Settings *settings = settings_with(cases[i].key, cases[i].filters);
        if (settings_excludes(settings, cases[i].group, cases[i].kind, "https://here") != cases[i].excluded)
            fail_msg("%s: %s", cases[i].key, cases[i].filters);
    }
}

static void customizations_become_rules(void **state)
{
    (void)state;
    json_auto_t *data =
        test_json("{'resource.customizations':'a/B:\\n  health.lua: old\\n  health.lua.useOpenLibs: true',"
                  "'resource.customizations.health.a_B':'new',"
                  "'resource.customizations.ignoreDifferences.Service':'jsonPointers: [/spec]',"
                  "'resource.compareoptions':'ignoreResourceStatusField: off',"
                  "'kustomize.path.v5':'/k5','kustomize.buildOptions.v5':'--x','helm.enable':'no'}");
    AUTO(settings_drop) Settings *settings = NULL;
    assert_ok(settings_parse(data, &settings));
    assert_json(settings->health_scripts, "{'a/B':{'script':'new','useOpenLibs':true}}");
    assert_json(settings->ignore_differences, "[{'group':'','kind':'Service','jsonPointers':['/spec']}]");
    assert_json(settings->kustomize_options,
                "{'buildOptions':'','versions':[{'name':'v5','path':'/k5','buildOptions':'--x'}]}");
    assert_json(settings->enabled_source_types, "{'Kustomize':true,'Helm':false,'Directory':true,'Plugin':true}");
}

static void only_keys_that_matter_change_the_hashes(void **state)
{
    (void)state;
    AUTO(settings_drop) Settings *plain = settings_default();
    AUTO(settings_drop) Settings *banner = settings_with("ui.bannercontent", "hello");
    AUTO(settings_drop) Settings *helm = settings_with("helm.valuesFileSchemes", "");
    AUTO(settings_drop) Settings *tracked = settings_with("installationID", "one");
    assert_true(banner->hash == plain->hash);
    assert_true(helm->hash != plain->hash && helm->index_hash == plain->index_hash);
    assert_true(tracked->hash != plain->hash && tracked->index_hash != plain->index_hash);
    assert_json(helm->helm_options, "{'valuesFileSchemes':[]}");
}

static void stamps_are_read_back(void **state)
{
    (void)state;
    static const char instance[] = "team_aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-long";
    for (TrackingMethod method = TRACK_ANNOTATION; method <= TRACK_LABEL; method++) {
        Tracking tracking = {method, "owner", "one"}, other = {method, "owner", ""};
        json_auto_t *object = test_json("{'apiVersion':'v1','kind':'A','metadata':{'name':'x:y','labels':null}}");
        assert_ok(tracking_stamp(&tracking, object, instance, "dest"));
        assert_true(str_is(tracking_object_owner(&tracking, object), instance));
        assert_int_equal(tracking_object_owner(&other, object).len > 0, method == TRACK_LABEL);
        assert_int_equal(text_ends(doc_annotation(object, TRACKING_ID_ANNOTATION), ":/A:dest/x:y"),
                         method != TRACK_LABEL);
        assert_int_equal(str_of(doc_label(object, "owner")).len, ((size_t[]){0, 62, strlen(instance)})[method]);
        assert_true(tracking_is_self_reference(&tracking, object));
        doc_set_str(object, "metadata.namespace", "copied-here");
        assert_int_equal(tracking_is_self_reference(&tracking, object), method == TRACK_LABEL);
    }
}

static void odd_objects_and_ids(void **state)
{
    (void)state;
    static const char *const malformed[] = {"", "a", "a:/K", "a:K:n/x", "a:g/v/K:n/x", "a:/K:x", "a:/K:n/x/y"};
    TrackingId id;
    for (size_t i = 0; i < COUNT(malformed); i++)
        assert_false(tracking_id_parse(str_of(malformed[i]), &id));
    Tracking tracking = {TRACK_ANNOTATION, "owner", ""};
    json_auto_t *crd = test_json("{'apiVersion':'apiextensions.k8s.io/v1','kind':'CustomResourceDefinition'}");
    assert_ok(tracking_stamp(&tracking, crd, "a", ""));
    assert_null(doc_get(crd, "metadata"));
    json_auto_t *numeric = test_json("{'kind':'A','metadata':{'annotations':{'port':80}}}");
    assert_error(tracking_stamp(&tracking, numeric, "a", ""), ERR_INVALID, "\"port\" must be a string");
}

static json_t *effects_of(const Settings *s)
{
    return json_pack("[OOOOOOOb]", s->exclusions, s->inclusions, s->global_projects, s->ignore_differences,
                     s->ignore_updates, s->known_type_fields, s->health_scripts, s->ignore_aggregated_roles);
}

static void keys_match_in_any_case(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"resource.exclusions", "- {apiGroups: [a], kinds: [B], clusters: [c]}",
         "- {apigroups: [a], Kinds: [B], CLUSTERS: [c]}"},
        {"resource.compareoptions", "{ignoreAggregatedRoles: true, ignoreResourceStatusField: none}",
         "{IgnoreAggregatedRoles: true, ignoreresourcestatusfield: none}"},
        {"resource.customizations.ignoreDifferences.a_B", "{jsonPointers: [/a], jqPathExpressions: [.b]}",
         "{JSONPointers: [/a], JQPathExpressions: [.b]}"},
        {"resource.customizations.knownTypeFields.a_B", "- {field: a, type: b}", "- {Field: a, Type: b}"},
        {"resource.customizations", "a/B: {health.lua: x, health.lua.useOpenLibs: true}",
         "a/B: {Health.Lua: x, health.lua.useopenlibs: true}"},
        {"globalProjects", "- {projectName: g, labelSelector: {matchLabels: {Key: V}, matchExpressions: [{key: K}]}}",
         "- {ProjectName: g, labelselector: {MatchLabels: {Key: V}, matchexpressions: [{Key: K}]}}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(settings_drop) Settings *usual = settings_with(cases[i][0], cases[i][1]);
        AUTO(settings_drop) Settings *odd = settings_with(cases[i][0], cases[i][2]);
        json_auto_t *expected = effects_of(usual), *actual = effects_of(odd);
        if (!json_equal(expected, actual))
            fail_msg("%s", cases[i][2]);
    }
}

static void repositories_left_in_argocd_cm_are_named(void **state)
{
    (void)state;
    static const char listed[] = "- {url: 'https://host/a.git', passwordSecret: {name: s}}\n- url: https://host/open";
    static const struct {
        const char *key, *value, *repository;
        ErrorKind kind;
        bool named;
    } cases[] = {
        {"repositories", listed, "{'repo': 'https://host/a'}", ERR_FAILED, true},
        {"repositories", listed, "{'repo': 'https://host/a', 'password': 'p'}", ERR_DENIED, false},
        {"repositories", listed, "{'repo': 'https://host/ab'}", ERR_DENIED, false},
        {"repositories", listed, "{'repo': 'https://host/open'}", ERR_INVALID, false},
        {"repositories", listed, "{'repo': 'https://host/open'}", ERR_DENIED, true},
        {"repository.credentials", listed, "{'repo': 'https://host/ab'}", ERR_DENIED, true},
        {"repositories", "not: [a list", "{'repo': 'https://host/a'}", ERR_DENIED, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(settings_drop) Settings *settings = settings_with(cases[i].key, cases[i].value);
        AUTO_FREE char *warning = leftovers_settings_warning(settings);
        assert_true(str_contains(str_of(warning), cases[i].key));
        json_auto_t *repository = test_json(cases[i].repository);
        AUTO(error_drop)
        Error *err = leftovers_explain_repository(settings, repository, error_new(cases[i].kind, "no"));
        if (err->kind != cases[i].kind || str_contains(str_of(err->message), "argocd-cm") != cases[i].named)
            fail_msg("case %zu: %s", i, err->message);
    }
    AUTO(settings_drop) Settings *emptied = settings_with("repositories", "[]");
    assert_null(leftovers_settings_warning(emptied));
}

static void an_object_with_only_the_tracking_label_gets_a_warning(void **state)
{
    (void)state;
    static const struct {
        const char *metadata;
        TrackingMethod method;
        bool warned;
    } cases[] = {
        {"{'labels': {'i': 'app'}}", TRACK_ANNOTATION, true},
        {"{'labels': {'i': 'app'}}", TRACK_ANNOTATION_AND_LABEL, true},
        {"{'labels': {'i': 'app'}}", TRACK_LABEL, false},
        {"{'labels': {'i': 'other'}}", TRACK_ANNOTATION, false},
        {"{}", TRACK_ANNOTATION, false},
        {"{'labels': {'i': 'app'}, 'annotations': {'" TRACKING_ID_ANNOTATION "': 'x'}}", TRACK_ANNOTATION, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *live = json_pack("{s:o}", "metadata", test_json(cases[i].metadata));
        AUTO_FREE char *warning = leftovers_tracking_warning(&(Tracking){cases[i].method, "i", ""}, "app", live);
        if (str_contains(str_of(warning), "resourceTrackingMethod") != cases[i].warned)
            fail_msg("case %zu", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_keys_are_named),
        cmocka_unit_test(exclusions_and_inclusions),
        cmocka_unit_test(customizations_become_rules),
        cmocka_unit_test(only_keys_that_matter_change_the_hashes),
        cmocka_unit_test(stamps_are_read_back),
        cmocka_unit_test(odd_objects_and_ids),
        cmocka_unit_test(keys_match_in_any_case),
        cmocka_unit_test(repositories_left_in_argocd_cm_are_named),
        cmocka_unit_test(an_object_with_only_the_tracking_label_gets_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
