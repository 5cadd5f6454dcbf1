#include "model/project.h"

#include "model/known_fields.h"
#include "unit/check.h"

static const ProjectCluster production = {.server = "https://prod", .name = "prod", .project = "team"};

static json_t *project_with(const char *spec)
{
    return json_pack("{s:{s:s,s:{s:s}},s:o}", "metadata", "name", "team", "labels", "tier", "gold", "spec",
                     test_json(spec));
}

static void sources_need_a_match_and_no_veto(void **state)
{
    (void)state;
    static const struct {
        const char *repos, *url;
        bool want;
    } cases[] = {
        {"[]", "https://host/a", false},
        {"['*']", "https://host/org/a", true},
        {"['https://host/org/*']", "HTTPS://Host/org/a.git", true},
        {"['https://host/*']", "https://host/org/a", false},
        {"['https://host/**']", "https://host/org/a", true},
        {"['ssh://git@host/org/a']", "git@host:org/a.git", true},
        {"['*', '!https://host/org/*']", "https://host/org/a", false},
        {"['!https://host/org/*']", "https://other/a", true},
        {"['*', '!https://host/[']", "https://other/a", false},
        {"['10.0.0.1:5000/team']", "10.0.0.1:5000/team", true},
        {"['10.0.0.1:5000/team']", "10.0.0.2:5000/team", false},
        {"['https://host/[']", "https://host/[", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *spec = text_printf("{'sourceRepos': %s}", cases[i].repos);
        json_auto_t *project = project_with(spec);
        if (project_permits_source(project, cases[i].url) != cases[i].want)
            fail_msg("%s against %s", cases[i].url, cases[i].repos);
    }
}

static void destinations_need_a_match_and_no_veto(void **state)
{
    (void)state;
    static const struct {
        const char *entries, *ns;
        bool want;
    } cases[] = {
        {"", "a", false},
        {"{'server': '*', 'namespace': 'team-*'}", "team-a", true},
        {"{'server': '*', 'namespace': 'team-*'}", "other", false},
        {"{'name': 'prod', 'namespace': '*'}", "a", true},
        {"{'name': 'dev', 'namespace': '*'}", "a", false},
        {"{'server': '*', 'namespace': '*'}, {'server': '*', 'namespace': '!kube-*'}", "kube-system", false},
        {"{'server': '*', 'namespace': '*'}, {'server': 'https://dev', 'namespace': '!kube-*'}", "kube-system", true},
        {"{'server': '*', 'namespace': '*'}, {'server': '!https://prod', 'namespace': 'a'}", "a", false},
        {"{'server': '*', 'namespace': '*'}, {'server': '!https://prod', 'namespace': 'a'}", "b", true},
        {"{'server': '*', 'namespace': '*'}, {'name': '!prod', 'namespace': 'a'}", "b", false},
        {"{'server': '*', 'namespace': '![kube'}", "a", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *spec = text_printf("{'destinations': [%s]}", cases[i].entries);
        json_auto_t *project = project_with(spec);
        if (project_permits_destination(project, &production, cases[i].ns) != cases[i].want)
            fail_msg("%s against %s", cases[i].ns, cases[i].entries);
    }
    json_auto_t *scoped =
        project_with("{'permitOnlyProjectScopedClusters': true, 'destinations': [{'server': '*', 'namespace': '*'}]}");
    assert_true(project_permits_destination(scoped, &production, "a"));
    assert_false(project_permits_destination(scoped, &(ProjectCluster){"https://prod", "prod", ""}, "a"));
}

static void kinds_follow_the_four_lists(void **state)
{
    (void)state;
    static const struct {
        const char *spec;
        bool namespaced, want;
    } cases[] = {
        {"{}", true, true},
        {"{}", false, false},
        {"{'namespaceResourceWhitelist': []}", true, false},
        {"{'namespaceResourceWhitelist': [{'group': '*.io', 'kind': 'Wid*'}]}", true, true},
        {"{'namespaceResourceWhitelist': [{'group': '', 'kind': '*'}]}", true, false},
        {"{'namespaceResourceBlacklist': [{'group': '*', 'kind': 'Widget'}]}", true, false},
        {"{'namespaceResourceBlacklist': [{'group': '*', 'kind': '[Wid'}]}", true, false},
        {"{'clusterResourceWhitelist': [{'group': '*', 'kind': '*', 'name': 'team-*'}]}", false, true},
        {"{'clusterResourceWhitelist': [{'group': '*', 'kind': '*', 'name': 'other'}]}", false, false},
        {"{'clusterResourceWhitelist': [{'group': '*', 'kind': '*'}],"
         " 'clusterResourceBlacklist': [{'group': '*', 'kind': '*', 'name': 'team-a'}]}",
         false, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *project = project_with(cases[i].spec);
        if (project_permits_kind(project, "example.io", "Widget", "team-a", cases[i].namespaced) != cases[i].want)
            fail_msg("%s", cases[i].spec);
    }
}

static json_t *find_global(void *user, const char *name)
{
    return text_is(name, "global") ? json_incref(user) : NULL;
}

static void scoped_secrets_and_global_projects_add_rules(void **state)
{
    (void)state;
    json_auto_t *project = project_with("{'sourceRepos': ['own']}");
    json_auto_t *global = project_with("{'sourceRepos': ['shared'], 'sourceNamespaces': ['*'],"
                                       " 'namespaceResourceBlacklist': [{'group': '', 'kind': 'Secret'}]}");
    json_auto_t *inputs = test_json(
        "{'repositories': [{'url': 'scoped', 'project': 'team'}, {'url': 'theirs', 'project': 'other'}],"
        " 'clusters': [{'server': 'a', 'project': 'team'}, {'server': 'b', 'project': 'team', 'namespaces': ['n']}],"
        " 'fitting': [{'projectName': 'global', 'labelSelector': {'matchLabels': {'tier': 'gold'}}},"
        "             {'projectName': 'absent', 'labelSelector': {'matchExpressions':"
        "                 [{'key': 'tier', 'operator': 'NotIn', 'values': ['gold']}]}}, {'projectName': 'team'}],"
        " 'missing': [{'projectName': 'absent'}],"
        " 'bad': [{'projectName': 'global', 'labelSelector': {'matchExpressions': [{'key': 'a', 'operator': "
        "'Is'}]}}]}");
    ProjectScope scope = {doc_get(inputs, "repositories"), doc_get(inputs, "clusters"), doc_get(inputs, "fitting"),
                          find_global, global};
    json_auto_t *effective = NULL;
    assert_ok(project_effective(project, &scope, &effective));
    assert_json(doc_get(effective, "spec"),
                "{'sourceRepos': ['own', 'scoped', 'shared'], 'namespaceResourceBlacklist': [{'group': '', 'kind': "
                "'Secret'}], 'destinations': [{'server': 'a', 'namespace': '*'}, {'server': 'b', 'namespace': 'n'}]}");
    assert_json(doc_get(project, "spec"), "{'sourceRepos': ['own']}");
    scope.globals = doc_get(inputs, "missing");
    assert_error(project_effective(project, &scope, &effective), ERR_INVALID, "absent does not exist");
    scope.globals = doc_get(inputs, "bad");
    assert_error(project_effective(project, &scope, &effective), ERR_INVALID, "'Is'");
}

static void the_first_fitting_service_account_is_impersonated(void **state)
{
    (void)state;
    json_auto_t *project = project_with("{'destinationServiceAccounts': ["
                                        "{'server': 'https://a', 'namespace': '*', 'defaultServiceAccount': 'ops:bot'},"
                                        "{'server': 'https://b', 'namespace': '*', 'defaultServiceAccount': 'b*'},"
                                        "{'server': 'https://*', 'namespace': 'w*', 'defaultServiceAccount': 'bot'}]}");
    json_auto_t *app = test_json("{'spec': {'destination': {'namespace': 'web'}}}");
    AUTO_FREE char *qualified = NULL;
    AUTO_FREE char *plain = NULL;
    assert_ok(project_impersonated_user(project, app, "https://a", true, &qualified));
    assert_string_equal(qualified, "system:serviceaccount:ops:bot");
    assert_ok(project_impersonated_user(project, app, "https://c", true, &plain));
    assert_string_equal(plain, "system:serviceaccount:web:bot");
    assert_error(project_impersonated_user(project, app, "https://b", true, &plain), ERR_INVALID, "invalid chars");
    assert_error(project_impersonated_user(project, app, "http://d", true, &plain), ERR_INVALID, "no matching");
    char *nobody = plain;
    assert_error(project_impersonated_user(project, app, "https://b", false, &nobody), ERR_INVALID, "invalid chars");
    assert_ok(project_impersonated_user(project, app, "http://d", false, &nobody));
    assert_null(nobody);
}

static json_t *the_one_project(void *project, const char *name)
{
    (void)name;
    return json_incref(project);
}

static void a_global_project_lends_its_service_accounts_after_the_projects_own(void **state)
{
    (void)state;
    json_auto_t *own =
        project_with("{'destinationServiceAccounts': [{'server': 'a', 'defaultServiceAccount': 'x:own'}]}");
    json_auto_t *global =
        project_with("{'destinationServiceAccounts': [{'server': '*', 'defaultServiceAccount': 'x:lent'}]}");
    json_auto_t *globals = test_json("[{'projectName': 'global', 'labelSelector': {}}]"), *effective = NULL;
    assert_ok(project_effective(own, &(ProjectScope){.globals = globals, .find = the_one_project, .user = global},
                                &effective));
    static const char *const cases[][2] = {{"a", "system:serviceaccount:x:own"}, {"b", "system:serviceaccount:x:lent"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *user = NULL;
        assert_ok(project_impersonated_user(effective, NULL, cases[i][0], true, &user));
        assert_string_equal(user, cases[i][1]);
    }
}

static void namespaces_orphans_and_keys(void **state)
{
    (void)state;
    json_auto_t *project = project_with(
        "{'sourceNamespaces': ['team-*', '/^dev-[0-9]+$/'], 'orphanedResources': {'ignore': [{'name': 'tmp-*'}]},"
        " 'signatureKeys': [{'keyID': '0123456789ABCDEF0123456789ABCDEF01234567'}]}");
    assert_true(project_permits_app_namespace(project, "argocd", "argocd"));
    assert_true(project_permits_app_namespace(project, "team-a", "argocd"));
    assert_true(project_permits_app_namespace(project, "dev-12", "argocd"));
    assert_false(project_permits_app_namespace(project, "dev-x", "argocd"));
    assert_true(project_ignores_orphan(project, "", "Secret", "a", "tmp-1"));
    assert_false(project_ignores_orphan(project, "apps", "Deployment", "a", "tmp-1"));
    assert_true(project_ignores_orphan(project, "", "ServiceAccount", "a", "default"));
    assert_true(project_requires_signature(project));
}

static void unknown_fields_are_named(void **state)
{
    (void)state;
    static const struct {
        const char *app, *want;
    } cases[] = {
        {"{'spec': {'source': {'helm': {'valuesObject': {'any': 1}}}, 'empty': null}, 'status': {'any': 1}}", NULL},
        {"{'spec': {'syncPolicy': {'automated': {'enable': false}}}}", "spec.syncPolicy.automated.enable"},
        {"{'spec': {'sources': [{'path': 'a'}, {'helm': {'valuesFiles': []}}]}}", "spec.sources[1].helm.valuesFiles"},
        {"{'spec': {'source': 'text'}, 'operation': {'sync': {'dryrun': true}}}", "operation.sync.dryrun"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *app = test_json(cases[i].app);
        AUTO_FREE char *found = app_unknown_field(app);
        assert_string_equal(found ? found : "none", cases[i].want ? cases[i].want : "none");
    }
    json_auto_t *project = project_with("{'syncWindows': [{'kind': 'deny', 'except': ['a']}]}"), *effective = NULL;
    assert_error(project_effective(project, &(ProjectScope){0}, &effective), ERR_INVALID, "spec.syncWindows[0].except");
}

static void a_refused_repository_is_named_without_its_password(void **state)
{
    (void)state;
    json_auto_t *project = test_json("{'metadata':{'name':'p'}}");
    json_auto_t *app = test_json("{'spec':{'source':{'repoURL':'https://me:hidden@git.example/r','path':'.'}}}");
    json_auto_t *messages = project_check_app(project, app, NULL);
    assert_string_equal(json_string_value(json_array_get(messages, 0)),
                        "application repo https://git.example/r is not permitted in project 'p'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sources_need_a_match_and_no_veto),
        cmocka_unit_test(destinations_need_a_match_and_no_veto),
        cmocka_unit_test(kinds_follow_the_four_lists),
        cmocka_unit_test(scoped_secrets_and_global_projects_add_rules),
        cmocka_unit_test(the_first_fitting_service_account_is_impersonated),
        cmocka_unit_test(namespaces_orphans_and_keys),
        cmocka_unit_test(unknown_fields_are_named),
        cmocka_unit_test(a_refused_repository_is_named_without_its_password),
        cmocka_unit_test(a_global_project_lends_its_service_accounts_after_the_projects_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
