/* Naming what is wrong: changed fields, drift, an Application's trouble, and its brief. */
#include "base/clock.h"
#include "diff/ignore.h"
#include "diff/value.h"
#include "model/trouble.h"
#include "report/brief.h"
#include "report/changed_fields.h"
#include "report/drift.h"
#include "unit/check.h"

static json_t *fields_between(const char *actual_text, const char *wanted_text, const char *managed_text)
{
    json_auto_t *actual = test_json(actual_text), *wanted = test_json(wanted_text);
    json_auto_t *managed = managed_text ? test_json(managed_text) : NULL;
    return changed_fields_find(&(ChangedFieldsQuery){actual, wanted, managed});
}

static void fields_are_named_with_their_managers(void **state)
{
    (void)state;
    static const struct {
        const char *actual, *wanted, *managed, *field, *path, *manager;
    } cases[] = {
        {"{'a':{'x/y~':1}}", "{'a':{'x/y~':2}}", "[{'manager':'m','fieldsV1':{'f:a':{'f:x/y~':{}}}}]", "a.\"x/y~\"",
         "/a/x~1y~0", "m"},
        {"{'a':{'x':1,'y':1}}", "{'a':{'x':2,'y':1}}", "[{'manager':'m','fieldsV1':{'f:a':{'f:y':{}}}}]", "a.x",
         "/a/x"},
        {"{'a':{'x':1}}", "{'a':{'x':2}}", "[{'manager':'atomic','fieldsV1':{'f:a':{}}}]", "a.x", "/a/x", "atomic"},
        {"{'a':{'x':1}}", "{'a':{'x':2}}",
         "[{'manager':'m','fieldsV1':{'f:a':{}}},{'manager':'argocd-controller','fieldsV1':{'f:a':{'f:x':{}}}}]", "a.x",
         "/a/x"},
        {"{'l':[{'name':'new'},{'name':'b','v':1}]}", "{'l':[{'name':'b','v':2},{'name':'new'}]}",
         "[{'manager':'m','fieldsV1':{'f:l':{'k:{\\'name\\':\\'b\\'}':{'f:v':{}}}}},"
         "{'manager':'n','fieldsV1':{'f:l':{'k:{\\'name\\':\\'new\\'}':{'f:v':{}}}}}]",
         "l[name=b].v", ".l[]? | select(.name == \"b\") | .v", "m"},
        {"{'l':[]}", "{'l':[{'port':80}]}", NULL, "l[port=80]", ".l[]? | select(.port == 80)"},
        {"{'l':[{'name':'a'},{'name':'b'}]}", "{'l':[{'name':'b'},{'name':'a'}]}", NULL, "l", "/l"},
        {"{'l':[{'v':1},{'v':1}]}", "{'l':[{'v':1},{'v':2}]}", NULL, "l[1].v", "/l/1/v"},
        {"{'l':['a']}", "{'l':['b']}", NULL, "l", "/l"},
        {"{'metadata':{'generation':1},'a':1}", "{'metadata':{'generation':2},'a':[]}", NULL, "a", "/a"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *fields = fields_between(cases[i].actual, cases[i].wanted, cases[i].managed);
        const json_t *field = json_array_get(fields, 0), *managers = doc_get(field, "managers");
        AUTO_FREE char *text = doc_dump(fields);
        if (json_array_size(fields) != 1 || !doc_is(field, "field", cases[i].field) ||
            !doc_is(field, *cases[i].path == '/' ? "jsonPointer" : "jqPathExpression", cases[i].path) ||
            json_array_size(managers) > 1 || !text_is(doc_str(json_array_get(managers, 0), ""), cases[i].manager))
            fail_msg("case %zu: %s", i, text);
    }
}

static unsigned draw(uint64_t *seed, unsigned below)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(*seed >> 33) % below;
}

static json_t *random_value(uint64_t *seed, int depth)
{
    static const char *const keys[] = {"a", "b.c", "d/e", "~1", "0", ""};
    if (depth == 0)
        return json_integer(draw(seed, 2));
    bool is_list = depth < 3 && draw(seed, 3) == 0;
    json_t *value = is_list ? json_array() : json_object();
    for (int i = 0; i < 2; i++) {
        json_t *part = random_value(seed, depth - 1);
        if (is_list)
            json_array_append_new(value, part);
        else
            json_object_set_new(value, keys[draw(seed, depth == 1 ? COUNT(keys) : 2)], part);
    }
    return value;
}

static void ignoring_the_named_fields_leaves_no_difference(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 2000; round++) {
        uint64_t seed = round;
        json_auto_t *actual = random_value(&seed, 3), *wanted = random_value(&seed, 3);
        json_auto_t *fields = changed_fields_find(&(ChangedFieldsQuery){actual, wanted});
        assert_int_equal(json_array_size(fields) == 0, value_equal(actual, wanted));
        /* From the last, as a pointer to an item moves those behind it. */
        for (size_t i = json_array_size(fields); i-- > 0;) {
            ignore_pointer(&actual, doc_str(json_array_get(fields, i), "jsonPointer"));
            ignore_pointer(&wanted, doc_str(json_array_get(fields, i), "jsonPointer"));
        }
        if (!value_equal(actual, wanted))
            fail_msg("seed %llu", (unsigned long long)round);
    }
}

static void only_the_fields_of_a_fight_get_a_rule(void **state)
{
    (void)state;
    json_auto_t *drift = test_json("{'kind':'ConfigMap','name':'a'}");
    json_auto_t *one = fields_between("{'x':1}", "{'x':2}", NULL);
    json_auto_t *two = fields_between("{'x':1,'y':1}", "{'x':2,'y':2}", NULL);
    for (int i = 0; i < 3; i++) {
        assert_null(drift_rule(drift));
        drift_note(drift, one, 0);
        drift_end(drift, i > 0);
    }
    drift_note(drift, two, 0);
    json_auto_t *rule = drift_rule(drift);
    assert_json(rule, "{'kind':'ConfigMap','name':'a','jsonPointers':['/x']}");
    assert_false(drift_is_stale(drift, 1000000));
    drift_end(drift, true);
    assert_false(drift_is_stale(drift, 1000));
    assert_true(drift_is_stale(drift, 1000000));
}

#define AT "'2026-01-01T00:00:00Z'"
#define WEB "'kind':'Deployment','name':'web'"
#define APP(sync, health, rest) \
    "'status':{'sync':{'status':'" sync "'},'health':{'status':'" health "','lastTransitionTime':" AT "}" rest "}"
#define CONDITION(type, message) ",'conditions':[{'type':'" type "','message':'" message " LEAK'}]"
#define REFUSED(message)                                                                            \
    ",'operationState':{'phase':'Failed','message':'LEAK','syncResult':{'revision':'https://LEAK'," \
    "'resources':[{" WEB ",'status':'SyncFailed','message':'" message " LEAK'}]}}"

static void each_trouble_has_its_cause_and_no_message(void **state)
{
    (void)state;
    static const struct {
        const char *app;
        TroubleKind early, late;
        const char *cause;
    } cases[] = {
        {APP("Synced", "Healthy", ""), TROUBLE_NONE, TROUBLE_NONE, ""},
        {APP("Synced", "Progressing", ",'resources':[{" WEB ",'health':{'status':'Progressing','message':'LEAK'}}]"),
         TROUBLE_NONE, TROUBLE_SLOW_ROLLOUT, "Deployment web is still Progressing."},
        {APP("OutOfSync", "Progressing", ""), TROUBLE_OUT_OF_SYNC, TROUBLE_OUT_OF_SYNC, "automated sync is off"},
        {APP("OutOfSync", "Degraded",
             ",'resources':[{" WEB ",'health':{'status':'Degraded','message':'LEAK exceeded its progress deadline'}}]"),
         TROUBLE_DEGRADED, TROUBLE_DEGRADED, "Deployment web is Degraded: its rollout has passed its deadline."},
        {APP("OutOfSync", "Healthy", REFUSED("field is immutable") CONDITION("SyncError", "Failed last sync")),
         TROUBLE_SYNC_FAILED, TROUBLE_SYNC_FAILED, "Deployment web changes a field that is immutable."},
        {APP("Synced", "Progressing", REFUSED("")), TROUBLE_LAST_SYNC_FAILED, TROUBLE_LAST_SYNC_FAILED,
         "Deployment web could not be written."},
        {APP("Synced", "Healthy", ",'operationState':{'phase':'Failed','operation':{'sync':{'dryRun':true}}}"),
         TROUBLE_NONE, TROUBLE_NONE, ""},
        {"'operation':{}," APP("OutOfSync", "Healthy", ",'operationState':{'phase':'Running','startedAt':" AT "}"),
         TROUBLE_NONE, TROUBLE_SLOW_SYNC, "Its sync has not ended."},
        {"'operation':{}," APP("OutOfSync", "Healthy", ",'operationState':{'phase':'Running','retryCount':2}"),
         TROUBLE_SYNC_RETRYING, TROUBLE_SYNC_RETRYING, "Retry 2 is under way."},
        {APP("OutOfSync", "Healthy", CONDITION("SyncError", "The deletion of 12 objects")), TROUBLE_DELETION_HELD,
         TROUBLE_DELETION_HELD, "confirm"},
        {APP("OutOfSync", "Healthy", CONDITION("SyncError", "x makes a cycle")), TROUBLE_SYNC_BLOCKED,
         TROUBLE_SYNC_BLOCKED, "Its dependencies make a cycle."},
        {APP("Unknown", "Unknown", CONDITION("ComparisonError", "cluster https://x is unreachable")),
         TROUBLE_UNCOMPARED, TROUBLE_UNCOMPARED, "Its cluster is out of reach."},
        {APP("OutOfSync", "Healthy",
             ",'operationState':{'phase':'Succeeded','operation':{'sync':{'autoHealAttemptsCount':4}}}"),
         TROUBLE_KEEPS_DRIFTING, TROUBLE_KEEPS_DRIFTING, "after 4 self-heals."},
        {"'metadata':{'deletionTimestamp':" AT "}," APP("OutOfSync", "Healthy", ""), TROUBLE_NONE,
         TROUBLE_SLOW_DELETION, "finalizer"},
    };
    int64_t began_s = 0;
    assert_true(time_parse("2026-01-01T00:00:00Z", &began_s));
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *source = text_printf("{%s}", cases[i].app);
        json_auto_t *app = test_json(source), *brief = brief_new(app);
        AUTO_FREE char *text = doc_dump(brief);
        Trouble trouble = app_trouble(app);
        if (trouble_at(trouble, began_s + 599) != cases[i].early ||
            trouble_at(trouble, began_s + 600) != cases[i].late || !strstr(doc_str(brief, "cause"), cases[i].cause) ||
            strstr(text, "LEAK"))
            fail_msg("case %zu: %s: %s", i, trouble_title(trouble.kind), text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(fields_are_named_with_their_managers),
                                       cmocka_unit_test(ignoring_the_named_fields_leaves_no_difference),
                                       cmocka_unit_test(only_the_fields_of_a_fight_get_a_rule),
                                       cmocka_unit_test(each_trouble_has_its_cause_and_no_message)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
