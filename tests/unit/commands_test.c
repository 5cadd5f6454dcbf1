/* The decisions behind `flotilla wait`, `confirm` and `sync`. */
#include "cli/readiness.h"
#include "cli/sync_scope.h"
#include "cli/unconfirmed.h"
#include "model/app.h"
#include "sync/deletion_marks.h"
#include "unit/check.h"

#define COMMIT "4f1c2aa000000000000000000000000000000000"
#define SETTLED                                                                                                    \
    "{'metadata': {'name': 'web', 'namespace': 'cd'}, 'spec': {'source': {'path': 'p'}}, 'status': {'health': "    \
    "{'status': 'Healthy'}, 'sync': {'status': 'Synced', 'revision': '" COMMIT "', 'comparedTo': {'source': "      \
    "{'path': 'p'}}}, 'resources': [{'kind': 'Pod', 'name': 'wanted', 'namespace': 'n'}, {'kind': 'Pod', 'name': " \
    "'a', 'namespace': 'n', 'requiresPruning': true}, {'group': 'apps', 'kind': 'Deployment', 'name': 'b', "       \
    "'namespace': 'm', 'requiresPruning': true}]}}"
#define RESULT(revision) "'syncResult': {'revision': '" revision "', 'source': {'path': 'p'}}"
#define FAILED(revision, sync) \
    "{'status': {'operationState': {'phase': 'Failed', 'operation': {'sync': {" sync "}}, " RESULT(revision) "}}}"
#define FAILED_AFTER(results)                                                                                        \
    "{'status': {'operationState': {'phase': 'Failed', 'syncResult': {'revision': 'earlier', 'resources': [" results \
    "]}}}}"
#define OVERTAKEN(automated)                                                                                   \
    "{'spec': {'syncPolicy': {'automated': " automated "}}, 'status': {'operationState': {'phase': 'Failed', " \
    "'operation': {'info': [{'name': 'Overtaken by'}]}}}}"
#define STATE(sync, health) "{'status': {'sync': {'status': '" sync "'}, 'health': {'status': '" health "'}}}"

static json_t *settled_but(const char *change)
{
    json_auto_t *patch = test_json(change);
    json_t *app = test_json(SETTLED);
    doc_merge_apply(app, patch);
    return app;
}

static void a_wait_ends_with_the_truth(void **state)
{
    (void)state;
    static const struct {
        const char *change, *conditions, *revision, *outcome;
    } cases[] = {
        {"{}", "sync,health,operation", "", "ready"},
        {"{'operation': {'sync': {}}}", "health", "", "operation to end"},
        {"{'spec': {'source': {'path': 'q'}}}", "health", "", "compared"},
        {"{'spec': {'destination': {'namespace': 'x'}}}", "sync", "", "compared"},
        {"{'status': {'conditions': [{'type': 'ComparisonError', 'message': 'x'}]}}", "health", "", "compared"},
        {STATE("Unknown", "Healthy"), "health", "", "compared"},
        {STATE("OutOfSync", "Healthy"), "health", "", "ready"},
        {STATE("OutOfSync", "Degraded"), "sync,health", "", "to be Synced"},
        {STATE("Synced", "Progressing"), "sync,health", "", "to be Healthy"},
        {STATE("Synced", "Degraded"), "sync,health", "", "but Degraded"},
        {STATE("Synced", "Degraded"), "sync", "", "ready"},
        {STATE("Synced", "Degraded"), "sync,health", "9999999", "the revision"},
        {"{}", "sync", "4f1c2aa", "ready"},
        {"{}", "sync", "4", "the revision"},
        {FAILED(COMMIT, ""), "sync,health,operation", "", "sync failed"},
        {FAILED(COMMIT, ""), "sync,health", "", "ready"},
        {FAILED(COMMIT, "'dryRun': true"), "sync,operation", "", "ready"},
        {FAILED("earlier", ""), "sync,operation", "", "ready"},
        {FAILED("earlier", ""), "operation", "", "sync failed"},
        {FAILED_AFTER("{'status': 'Synced'}"), "sync,operation", "", "sync failed"},
        {FAILED_AFTER("{'status': 'Synced'}, {'status': 'SyncFailed'}"), "sync,operation", "", "ready"},
        {FAILED_AFTER("{'status': 'Synced', 'hookType': 'PreSync'}"), "sync,operation", "", "ready"},
        {OVERTAKEN("{}"), "sync", "", "takes over"},
        {OVERTAKEN("null"), "sync,operation", "", "sync failed"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *app = settled_but(cases[i].change);
        const char *list = cases[i].conditions;
        Awaited awaited = {text_list_has(list, "sync"), text_list_has(list, "health"), text_list_has(list, "operation"),
                           cases[i].revision};
        const char *missing = readiness_missing(app, &awaited);
        AUTO(error_drop) Error *err = readiness_failure(app, &awaited);
        const char *got = missing ? missing : err ? err->message : "ready";
        if (!strstr(got, cases[i].outcome))
            fail_msg("%s for %s: %s", cases[i].change, list, got);
    }
}

#define AT(second) "'1970-01-01T00:00:" #second "Z'"
#define APPROVED(second) "{'metadata': {'annotations': {'" DELETION_APPROVED_ANNOTATION "': " AT(second) "}}}"
#define SYNCING(second, message, automated, revision)                                                 \
    "{'operation': {'sync': {}}, 'status': {'operationState': {'phase': 'Running', 'startedAt': " AT( \
        second) ", "                                                                                  \
                "'message': '" message                                                                \
                "', 'operation': {'sync': {'prune': true}, 'initiatedBy': {'automated': " #automated  \
                "}}, " RESULT(revision) "}}}"
#define BLOCKED "waiting for pruning confirmation of /Pod/a"

/* Holds Pod a at second 20, in the controller's own words. */
static void hold_deletions(json_t *app, size_t count)
{
    json_auto_t *live = test_json("{'kind': 'Pod', 'metadata': {'name': 'a'}}");
    AUTO_FREE DeletionCandidate *held = mem_new(count, sizeof *held);
    for (size_t i = 0; i < count; i++)
        held[i] = (DeletionCandidate){live, .marks.listed_s = 20, .verdict = {REASON_MASS}};
    AUTO_FREE char *message = deletion_held_message(app, held, count);
    app_set_condition(app, app_is_deleted(app) ? "DeletionError" : "SyncError", message, 20);
}

static void a_confirmation_lists_all_that_it_releases(void **state)
{
    (void)state;
    static const struct {
        const char *change;
        size_t held;
        int64_t approval_s;
        const char *names;
    } cases[] = {
        {"{}", 0, 0, ""},
        {"{}", 1, 20, "a"},
        {"{}", 1000, 20, "a b"},
        {APPROVED(19), 1, 20, "a"},
        {APPROVED(20), 1, 0, ""},
        {"{'status': {'resources': null}}", 1, 20, "a"},
        {SYNCING(30, "", true, COMMIT), 0, 0, ""},
        {SYNCING(30, "", true, COMMIT), 1, 20, "a"},
        {SYNCING(10, "", true, COMMIT), 1, 20, "a b"},
        {SYNCING(30, BLOCKED, true, COMMIT), 1, 30, "a b"},
        {SYNCING(30, BLOCKED, true, "earlier"), 0, 30, "a b"},
        {SYNCING(30, BLOCKED, false, COMMIT), 0, 30, "a b"},
        {SYNCING(30, BLOCKED, false, "earlier"), 0, 30, "wanted a b"},
        {"{'metadata': {'deletionTimestamp': " AT(10) "}}", 0, 0, ""},
        {"{'metadata': {'deletionTimestamp': " AT(10) "}}", 1, 20, "wanted a b"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *app = settled_but(cases[i].change);
        if (cases[i].held > 0)
            hold_deletions(app, cases[i].held);
        AUTO(unconfirmed_drop) Unconfirmed found = unconfirmed_find(app);
        AUTO(buf_drop) Buf names = {0};
        DOC_EACH(object, found.objects)
            buf_printf(&names, "%s%s", object_index > 0 ? " " : "", doc_str(object, "name"));
        if (found.approval_s != cases[i].approval_s || !text_is(buf_text(&names), cases[i].names))
            fail_msg("case %zu: \"%s\" at %lld", i, buf_text(&names), (long long)found.approval_s);
    }
}

static void resources_are_selected_from_the_status(void **state)
{
    (void)state;
    static const struct {
        const char *given, *names, *complaint;
    } cases[] = {
        {"pod/a", "a"},
        {"Pod/*,pod/a", "wanted a"},
        {":Pod:a", "a"},
        {"apps:Deployment:m/b", "b"},
        {"*:*:n/*", "wanted a"},
        {":Deployment:b", NULL, "no object"},
        {"apps:Deployment:n/b", NULL, "no object"},
        {"pod/a,pod/z", NULL, "no object"},
        {"pod", NULL, "is not KIND/NAME"},
        {"apps:Deployment/b", NULL, "is not KIND/NAME"},
        {"pod/", NULL, "is not KIND/NAME"},
    };
    json_auto_t *app = test_json(SETTLED);
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(strlist_drop) StrList given = strlist_split(str_of(cases[i].given), ',');
        json_auto_t *selected = NULL;
        AUTO(error_drop) Error *err = sync_scope_resources(app, &given, &selected);
        AUTO(buf_drop) Buf names = {0};
        DOC_EACH(entry, selected)
            buf_printf(&names, "%s%s", entry_index > 0 ? " " : "", doc_str(entry, "name"));
        if (cases[i].complaint ? !err || !strstr(err->message, cases[i].complaint)
                               : !text_is(buf_text(&names), cases[i].names))
            fail_msg("%s: %s", cases[i].given, err ? err->message : buf_text(&names));
    }
}

static void a_revision_goes_to_its_source(void **state)
{
    (void)state;
    static const char *const one = "{'spec': {'source': {'targetRevision': 'main'}}}";
    static const char *const two = "{'spec': {'sources': [{'targetRevision': 'main'}, {'name': 'values'}]}}";
    const struct {
        const char *app, *given, *revisions, *complaint;
    } cases[] = {
        {one, NULL, "['main']"},
        {one, ">=1.2", "['>=1.2']"},
        {one, "", NULL, "names no revision"},
        {two, "values=v1", "['main', 'v1']"},
        {two, "1=v1", "['v1', '']"},
        {two, "v1", NULL, "SOURCE=v1"},
        {two, "3=v1", NULL, "from 1 to 2"},
        {two, "=v1", NULL, "no source"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *app = test_json(cases[i].app), *revisions = NULL;
        AUTO(strlist_drop) StrList given = strlist_of(cases[i].given);
        if (cases[i].complaint) {
            assert_error(sync_scope_revisions(app, &given, &revisions), ERR_INVALID, cases[i].complaint);
            continue;
        }
        assert_ok(sync_scope_revisions(app, &given, &revisions));
        assert_json(revisions, cases[i].revisions);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_ends_with_the_truth),
        cmocka_unit_test(a_confirmation_lists_all_that_it_releases),
        cmocka_unit_test(resources_are_selected_from_the_status),
        cmocka_unit_test(a_revision_goes_to_its_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
