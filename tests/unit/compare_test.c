/* The parts of compare/ and apply/ that need no cluster. */
#include "unit/check.h"

#include "apply/writer.h"
#include "compare/verdict.h"
#include "io/task.h"
#include "live/outline.h"
#include "live/room.h"

static char *text_of(const char *json)
{
    json_auto_t *value = test_json(json);
    return doc_dump(value);
}

static void an_outline_has_what_orders_and_reports_go_by(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'kind':'ConfigMap','metadata':{'name':'a'},'data':{'kind':'x'}}",
         "{'kind':'ConfigMap','metadata':{'name':'a'}}"},
        {"{'spec':{'group':'g','names':{'kind':'K','plural':'ks'},'versions':[1]}}",
         "{'spec':{'group':'g','names':{'kind':'K'}}}"},
        {"{'spec':{'template':{'spec':{'containers':[{'image':'i','env':[]},7,{}]}}}}",
         "{'spec':{'template':{'spec':{'containers':[{'image':'i'},{}]}}}}"},
        {"{'spec':'text'}", "{'spec':'text'}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *text = text_of(cases[i][0]);
        json_auto_t *outline = NULL, *whole = NULL;
        size_t id = 0;
        assert_ok(outline_of_manifest(str_of(text), i, &outline));
        assert_true(outline_is_partial(outline, &id) && id == i);
        assert_ok(outline_expand(outline, str_of(text), &whole));
        assert_json(whole, cases[i][0]);
        json_object_del(outline, "$outline");
        assert_json(outline, cases[i][1]);
    }
}

static void an_outline_is_never_taken_for_the_object(void **state)
{
    (void)state;
    AUTO_FREE char *text = text_of("{'kind':'Secret','metadata':{'name':'a'},'data':{'k':''}}");
    json_auto_t *outline = NULL, *whole = NULL;
    assert_ok(outline_of_manifest(str_of(text), 0, &outline));
    assert_error(outline_expand(outline, STR(""), &whole), ERR_FAILED, "only the outline of Secret a");
    doc_set_str(outline, "metadata.namespace", "n");
    assert_ok(outline_expand(outline, str_of(text), &whole));
    assert_json(whole, "{'kind':'Secret','metadata':{'name':'a','namespace':'n'},'data':{'k':''}}");
}

static void a_live_outline_drops_the_records_of_applies_and_a_hook_stays_whole(void **state)
{
    (void)state;
    AUTO_FREE char *plain = text_of("{'metadata':{'uid':'u','managedFields':[],'annotations':{'a':'1',"
                                    "'kubectl.kubernetes.io/last-applied-configuration':'{}'}},'status':{}}");
    AUTO_FREE char *hook = text_of("{'metadata':{'annotations':{'argocd.argoproj.io/hook':'Sync'}},'status':{'n':1}}");
    json_auto_t *outline = NULL, *whole = NULL;
    assert_ok(outline_of_live(str_of(plain), &outline));
    assert_json(doc_get(outline, "metadata"), "{'uid':'u','annotations':{'a':'1'}}");
    assert_ok(outline_of_live(str_of(hook), &whole));
    assert_false(outline_is_partial(whole, NULL));
    assert_int_equal(doc_int(whole, "status.n"), 1);
}

static void an_update_of_status_alone_keeps_the_hash(void **state)
{
    (void)state;
    static const char *const versions[] = {
        "{'metadata':{'resourceVersion':'1','managedFields':[{'manager':'a'}]},'spec':{'status':1}}",
        "{'metadata':{'resourceVersion':'2','managedFields':[{'manager':'a'},{'subresource':'status'}]},"
        "'spec':{'status':1},'status':{'ready':true}}",
        "{'metadata':{'resourceVersion':'3','managedFields':[{'manager':'a'}]},'spec':{'status':2}}",
        "{'metadata':{'resourceVersion':'4','managedFields':[{'manager':'b'}]},'spec':{'status':1}}",
    };
    AUTO_FREE char *first = text_of(versions[0]);
    for (size_t i = 1; i < COUNT(versions); i++) {
        AUTO_FREE char *text = text_of(versions[i]);
        assert_int_equal(outline_hash_without_status(str_of(text)) == outline_hash_without_status(str_of(first)),
                         i == 1);
    }
}

static void the_cache_lasts_as_long_as_the_way_of_comparing(void **state)
{
    (void)state;
    AUTO(compare_cache_drop) CompareCache cache = {0};
    compare_cache_begin(&cache, 1);
    CachedOutcome *outcomes = mem_new(2, sizeof(CachedOutcome));
    outcomes[0] = (CachedOutcome){.key = UINT64_MAX, .health_message = text_dup("waiting")};
    outcomes[1] = (CachedOutcome){.key = 3, .modified = true};
    compare_cache_fill_take(&cache, outcomes, 2, 7);
    compare_cache_begin(&cache, 1);
    assert_int_equal(cache.content, 0);
    assert_true(compare_cache_find(&cache, 3)->modified);
    assert_string_equal(compare_cache_find(&cache, UINT64_MAX)->health_message, "waiting");
    assert_null(compare_cache_find(&cache, 4));
    compare_cache_begin(&cache, 2);
    assert_null(compare_cache_find(&cache, 3));
}

static void a_verdict_follows_its_resources(void **state)
{
    (void)state;
    static const char plain[] = "{}", hook[] = "{'metadata':{'annotations':{'argocd.argoproj.io/hook':'Sync'}}}";
    static const char tolerated[] =
        "{'metadata':{'annotations':{'argocd.argoproj.io/compare-options':'IgnoreExtraneous'}}}";
    static const struct {
        const char *target, *live;
        bool modified, failed;
        const char *sync;
        HealthStatus health;
    } cases[] = {
        {plain, plain, false, false, "Synced", HEALTH_DEGRADED},
        {plain, plain, true, false, "OutOfSync", HEALTH_DEGRADED},
        {plain, plain, false, true, "Unknown", HEALTH_DEGRADED},
        {plain, NULL, true, false, "OutOfSync", HEALTH_MISSING},
        {NULL, plain, false, false, "OutOfSync", HEALTH_DEGRADED},
        {NULL, tolerated, false, false, "Synced", HEALTH_DEGRADED},
        {NULL, hook, false, false, "Synced", HEALTH_HEALTHY},
    };
    AUTO(settings_drop) Settings *settings = settings_default();
    json_auto_t *app = test_json("{'metadata':{'uid':'app'}}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(arena_drop) Arena arena = {0};
        json_auto_t *target = cases[i].target ? test_json(cases[i].target) : NULL;
        json_auto_t *live = cases[i].live ? test_json(cases[i].live) : NULL;
        Comparison *comparison = comparison_new(&(CompareContext){&arena, app, .settings = settings}, NULL);
        comparison->resources = &(Resource){{"", "Kind", "n", "a"},
                                            "v1",
                                            target,
                                            live,
                                            .health = {HEALTH_DEGRADED},
                                            .modified = cases[i].modified,
                                            .self_referenced = true,
                                            .permitted = true};
        comparison->count = 1;
        comparison->failed = cases[i].failed;
        Verdict verdict = verdict_reach(comparison, false);
        if (!doc_is(verdict.sync, "status", cases[i].sync) || verdict.health != cases[i].health)
            fail_msg("case %zu: %s and %s", i, doc_str(verdict.sync, "status"), health_name(verdict.health));
    }
}

static bool only_alive_exists(void *user, const char *instance)
{
    (void)user;
    return text_is(instance, "alive");
}

static void a_mark_binds_only_while_its_application_exists(void **state)
{
    (void)state;
    AUTO(settings_drop) Settings *settings = settings_default();
    Writer writer = {.tracking = &settings->tracking, .instance = "ours", .application_exists = only_alive_exists};
    static const char *const owners[] = {"alive", "gone", "ours"};
    for (size_t i = 0; i < COUNT(owners); i++) {
        json_auto_t *live = test_json("{'apiVersion':'v1','kind':'ConfigMap','metadata':{'name':'a'}}");
        assert_ok(tracking_stamp(&settings->tracking, live, owners[i], "n"));
        assert_int_equal(writer_is_foreign(&writer, live), i == 0);
    }
    assert_false(writer_is_foreign(&writer, NULL));
}

static void a_write_asks_less_only_after_conflicts(void **state)
{
    (void)state;
    assert_int_equal(write_precondition(1), REQUIRE_VERSION);
    assert_int_equal(write_precondition(WRITE_ATTEMPTS), REQUIRE_IDENTITY);
    for (int attempt = 1; attempt < WRITE_ATTEMPTS; attempt++)
        assert_in_range(write_precondition(attempt + 1) - write_precondition(attempt), 0, 1);
}

typedef struct {
    size_t bytes, inside, most;
} Crowd;

static void visit(void *user, size_t index)
{
    (void)index;
    Crowd *crowd = user;
    AUTO(room_leave) Room room = {0};
    assert_ok(room_enter(NULL, crowd->bytes, &room));
    crowd->inside++;
    crowd->most = MAX(crowd->most, crowd->inside);
    assert_ok(task_sleep(1));
    crowd->inside--;
}

TASK_TEST(only_large_objects_take_turns)
{
    Crowd small = {KIB}, large = {600 * KIB}, huge = {5 * MIB};
    assert_ok(task_each(8, 8, visit, &small));
    assert_ok(task_each(8, 8, visit, &large));
    assert_ok(task_each(8, 8, visit, &huge));
    assert_true(small.most > 2 && large.most == 2 && huge.most == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outline_has_what_orders_and_reports_go_by),
        cmocka_unit_test(an_outline_is_never_taken_for_the_object),
        cmocka_unit_test(a_live_outline_drops_the_records_of_applies_and_a_hook_stays_whole),
        cmocka_unit_test(an_update_of_status_alone_keeps_the_hash),
        cmocka_unit_test(the_cache_lasts_as_long_as_the_way_of_comparing),
        cmocka_unit_test(a_verdict_follows_its_resources),
        cmocka_unit_test(a_mark_binds_only_while_its_application_exists),
        cmocka_unit_test(a_write_asks_less_only_after_conflicts),
        cmocka_unit_test(only_large_objects_take_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
