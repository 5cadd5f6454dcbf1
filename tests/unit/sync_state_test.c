/* The auto-sync decision, and the life of an operation's state. */
#include "base/clock.h"
#include "sync/auto.h"
#include "sync/shrink.h"
#include "sync/state.h"
#include "unit/check.h"

#define NOW_S INT64_C(1000)
#define NOW_MS (NOW_S * SECOND_MS)
#define HEALING "'spec': {'syncPolicy': {'automated': {'selfHeal': true}}}"
#define LAST(fields)                                                                                           \
    "'status': {'operationState': {'phase': 'Succeeded', 'finishedAt': '1970-01-01T00:16:39Z', 'syncResult': " \
    "{'revision': 'new', 'source': {'path': 'a', 'helm': {}}}" fields "}}"
#define HEALS(count) LAST(", 'operation': {'sync': {'autoHealAttemptsCount': " #count "}}")
#define DRIFTED "[{'kind': 'A', 'name': 'a', 'status': 'OutOfSync'}, {'kind': 'B', 'name': 'b', 'status': 'Synced'}]"
#define EXTRA "[{'kind': 'A', 'name': 'a', 'status': 'OutOfSync', 'requiresPruning': true}]"

static AutoSync decide(const char *changes, const char *resources_text)
{
    json_auto_t *app = test_json("{'spec': {'source': {'path': 'a'}, 'syncPolicy': {'automated': {}}}}");
    json_auto_t *patch = test_json(changes);
    json_auto_t *resources = test_json(resources_text);
    json_auto_t *sync = test_json("{'status': 'OutOfSync', 'revision': 'new'}");
    doc_merge_apply(app, patch);
    return auto_sync_decide(&(AutoSyncInput){
        .app = app, .sync = sync, .resources = resources, .backoff = SELF_HEAL_BACKOFF_DEFAULT, .now_ms = NOW_MS});
}

/* A person's operation at the latest revision, after a whole sync of `deployed`. */
#define BY_HAND(phase, sync, deployed)                                                                   \
    "'status': {'history': [{'revision': '" deployed "', 'source': {'path': 'a'}}], 'operationState': {" \
    "'phase': '" phase "', 'finishedAt': '1970-01-01T00:16:39Z', 'operation': {'sync': {" sync "}},"     \
    "'syncResult': {'revision': 'new', 'source': {'path': 'a'}}}}"

static void auto_sync_follows_its_table(void **state)
{
    (void)state;
    static const struct {
        const char *changes, *resources;
        AutoSyncVerdict want;
        int64_t wait_ms;
    } cases[] = {
        {"{}", DRIFTED, AUTO_SYNC_START},
        {"{'spec': {'syncPolicy': null}}", DRIFTED, AUTO_SYNC_NOTHING},
        {"{'spec': {'syncPolicy': {'automated': {'enabled': false}}}}", DRIFTED, AUTO_SYNC_NOTHING},
        {"{'operation': {'sync': {}}}", DRIFTED, AUTO_SYNC_NOTHING},
        {"{'metadata': {'deletionTimestamp': 'now'}}", DRIFTED, AUTO_SYNC_NOTHING},
        {"{}", EXTRA, AUTO_SYNC_NOTHING},
        {"{'spec': {'syncPolicy': {'automated': {'prune': true}}}}", EXTRA, AUTO_SYNC_START},
        {"{" LAST("") "}", DRIFTED, AUTO_SYNC_NOTHING},
        {"{'spec': {'source': {'path': 'b'}}, " LAST("") "}", DRIFTED, AUTO_SYNC_START},
        {"{'status': {'operationState': {'phase': 'Error'}}}", DRIFTED, AUTO_SYNC_ERROR},
        {"{'status': {'operationState': {'phase': 'Failed', 'syncResult': {'revision': 'old'}}}}", DRIFTED,
         AUTO_SYNC_START},
        {"{" HEALING ", " LAST("") "}", DRIFTED, AUTO_SYNC_START},
        {"{" BY_HAND("Succeeded", "'dryRun': true", "old") "}", DRIFTED, AUTO_SYNC_START},
        {"{" BY_HAND("Succeeded", "'dryRun': true", "new") "}", DRIFTED, AUTO_SYNC_NOTHING},
        {"{" BY_HAND("Failed", "'dryRun': true", "old") "}", DRIFTED, AUTO_SYNC_START},
        {"{" HEALING ", " BY_HAND("Failed", "'dryRun': true", "new") "}", DRIFTED, AUTO_SYNC_START},
        {"{" BY_HAND("Succeeded", "'resources': [{}]", "old") "}", DRIFTED, AUTO_SYNC_START},
        {"{" BY_HAND("Succeeded", "'resources': [{}]", "new") "}", DRIFTED, AUTO_SYNC_NOTHING},
        {"{" BY_HAND("Succeeded", "", "old") "}", DRIFTED, AUTO_SYNC_NOTHING},
        {"{" LAST(", 'operation': {'info': [{'name': 'Overtaken by'}]}") "}", EXTRA, AUTO_SYNC_START},
        {"{" HEALING ", " HEALS(1) "}", DRIFTED, AUTO_SYNC_WAIT, 1000},
        {"{" HEALING ", " HEALS(3) "}", DRIFTED, AUTO_SYNC_WAIT, 17000},
        {"{" HEALING ", " HEALS(9000000000000000000) "}", DRIFTED, AUTO_SYNC_WAIT, 299000},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(auto_sync_drop) AutoSync got = decide(cases[i].changes, cases[i].resources);
        if (got.verdict != cases[i].want || got.wait_ms != cases[i].wait_ms)
            fail_msg("%s: %s", cases[i].changes, got.reason);
    }
}

static void a_self_heal_selects_what_drifted(void **state)
{
    (void)state;
    AUTO(auto_sync_drop) AutoSync got = decide("{" HEALING ", " LAST("") "}", DRIFTED);
    assert_json(got.operation, "{'initiatedBy': {'automated': true}, 'retry': {'limit': 5}, 'sync': {'revision': 'new',"
                               " 'source': {'path': 'a'}, 'autoHealAttemptsCount': 1,"
                               " 'resources': [{'kind': 'A', 'name': 'a'}]}}");
}

static json_t *failed_attempt(const char *operation_text)
{
    json_auto_t *operation = test_json(operation_text);
    json_t *attempt = operation_state_new(operation, NOW_S);
    operation_begin_attempt(attempt, NULL);
    operation_set(attempt, OPERATION_FAILED, "refused");
    return attempt;
}

static void retries_back_off_and_run_out(void **state)
{
    (void)state;
    json_auto_t *attempt = failed_attempt("{'sync': {'revision': 'r'}, 'retry': {'limit': 1, 'refresh': true}}");
    operation_conclude(attempt, END_NATURAL, NOW_S);
    assert_string_equal(doc_str(attempt, "message"), "refused. Retrying attempt #1 at 12:16AM.");
    assert_int_equal(operation_resume(attempt, 0, NOW_MS), 10000);
    assert_int_equal(operation_resume(attempt, 0, NOW_MS + 10000), 0);
    assert_null(doc_get(attempt, "finishedAt"));
    assert_null(doc_get(attempt, "syncResult"));
    assert_json(doc_get(attempt, "operation.sync"), "{}");
    operation_set(attempt, OPERATION_FAILED, "refused");
    operation_conclude(attempt, END_NATURAL, NOW_S);
    assert_int_equal(operation_phase(attempt), OPERATION_FAILED);
    assert_string_equal(doc_str(attempt, "message"), "refused (retried 1 times).");
}

static void some_ends_are_never_retried(void **state)
{
    (void)state;
    json_auto_t *bad = failed_attempt("{'retry': {'limit': -1, 'backoff': {'duration': 'soon'}}}");
    operation_conclude(bad, END_NATURAL, NOW_S);
    assert_int_equal(operation_phase(bad), OPERATION_ERROR);
    json_auto_t *slow = failed_attempt("{'retry': {'limit': -1}}");
    operation_conclude(slow, END_NATURAL, NOW_S);
    assert_int_equal(operation_resume(slow, 5000, NOW_MS + 5000), 0);
    assert_int_equal(operation_phase(slow), OPERATION_TERMINATING);
    operation_set(slow, OPERATION_FAILED, "ended");
    operation_conclude(slow, END_TIMED_OUT, NOW_S);
    assert_string_equal(doc_str(slow, "message"), "ended, triggered by controller sync timeout (retried 1 times).");
}

static void a_self_heal_of_thousands_lists_none_of_them(void **state)
{
    (void)state;
    AUTO(buf_drop) Buf resources = {0};
    for (int i = 0; i <= 1000; i++)
        buf_printf(&resources, "%c{'kind': 'A', 'name': 'a%d', 'status': 'OutOfSync'}", i ? ',' : '[', i);
    buf_add_char(&resources, ']');
    AUTO(auto_sync_drop) AutoSync got = decide("{" HEALING ", " LAST("") "}", buf_text(&resources));
    assert_null(doc_get(got.operation, "sync.resources"));
    assert_non_null(doc_get(got.operation, "sync.syncStrategy.apply"));
    assert_true(doc_array_has(doc_get(got.operation, "sync.syncOptions"), "ApplyOutOfSyncOnly=true"));
}

#define APPLIED "{'name': 'a', 'status': 'Synced', 'hookPhase': 'Running'"
#define HOOK_RAN "{'name': 'h', 'status': 'Synced', 'hookType': 'PreSync', 'message': 'done'}"
#define REFUSED "{'name': 'r', 'status': 'SyncFailed', 'hookPhase': 'Failed', 'message': 'no'}"

static void shrinking_keeps_what_an_operation_needs_to_resume(void **state)
{
    (void)state;
    json_auto_t *op = test_json("{'syncResult': {'resources': [" APPLIED
                                ", 'message': 'created', 'images': ['i']}, " HOOK_RAN ", " REFUSED "]}}");
    json_auto_t *running = test_json("[" APPLIED "}, " HOOK_RAN ", " REFUSED "]");
    assert_true(operation_shrink(op));
    assert_false(operation_shrink(op));
    assert_true(json_equal(doc_get(op, "syncResult.resources"), running));

    doc_set_str(op, "finishedAt", "1970-01-01T00:16:39Z");
    json_auto_t *ended = test_json("[" HOOK_RAN ", " REFUSED "]");
    assert_true(operation_shrink(op));
    assert_false(operation_shrink(op));
    assert_true(json_equal(doc_get(op, "syncResult.resources"), ended));
    assert_false(operation_shrink(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(auto_sync_follows_its_table),
        cmocka_unit_test(a_self_heal_selects_what_drifted),
        cmocka_unit_test(retries_back_off_and_run_out),
        cmocka_unit_test(some_ends_are_never_retried),
        cmocka_unit_test(a_self_heal_of_thousands_lists_none_of_them),
        cmocka_unit_test(shrinking_keeps_what_an_operation_needs_to_resume),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
