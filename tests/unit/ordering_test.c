/* Holds, dependencies and overtaking: what decides whether an automated sync starts, waits or gives way. */
#include "check.h"

#include "fleet/app_watches.h"
#include "fleet/dependencies.h"
#include "fleet/holds.h"
#include "sync/overtake.h"

static void a_hold_that_makes_no_sense_is_a_pause(void **state)
{
    (void)state;
    static const struct {
        const char *format, *text;
        HoldKind want;
    } cases[] = {
        {"1", "{\"kind\":\"rollback\"}", HOLD_ROLLBACK},
        {"2", "{\"kind\":\"rollback\"}", HOLD_PAUSE},
        {"1", "{\"kind\":\"other\"}", HOLD_PAUSE},
        {"1", "{", HOLD_PAUSE},
        {"1", "[]", HOLD_PAUSE},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *lease = json_pack("{s:{s:{s:s,s:s}}}", "metadata", "annotations", "flotilla/format",
                                       cases[i].format, "flotilla/hold", cases[i].text);
        json_auto_t *hold = hold_of_lease(lease);
        if (hold_kind(hold) != cases[i].want)
            fail_msg("format %s: %s", cases[i].format, cases[i].text);
    }
}

static void a_rollback_ends_only_with_a_change_in_git(void **state)
{
    (void)state;
    static const struct {
        const char *sources, *revisions, *content;
        RollbackVerdict want;
    } cases[] = {
        {"s", "['new']", "", ROLLBACK_STANDS},
        {"s", "['new']", "other", ROLLBACK_STANDS},
        {"s", "['old']", "now", ROLLBACK_STANDS},
        {"s", "['old']", "other", ROLLBACK_IN_DOUBT},
        {"s", "['old']", "", ROLLBACK_IN_DOUBT},
        {"s", "[]", "", ROLLBACK_STANDS},
        {"other", "['new']", "now", ROLLBACK_STANDS},
        {"other", "['new']", "other", ROLLBACK_ENDS},
        {"", "[]", "", ROLLBACK_STANDS},
    };
    json_auto_t *latest = test_json("['new']");
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *revisions = test_json(cases[i].revisions);
        HeldManifests then = {cases[i].sources, revisions, cases[i].content};
        if (rollback_judge(then, (HeldManifests){"s", latest, "now"}) != cases[i].want)
            fail_msg("row %zu", i);
    }
}

/* Applications a to z of namespace n, from words such as "c:b,a" for one that depends on two. Before the colon:
 * ! Degraded, ~ OutOfSync, * syncing, < at an earlier commit, ? never compared, - being deleted, @ of another Project,
 * ^ the parent of a, > overtaken, # its sync failed. */
typedef struct {
    App apps[26];
    AppSource sources[26];
    StrList texts;
    Map all;
} World;

static char *keep(World *world, char *text_take)
{
    strlist_add_take(&world->texts, text_take);
    return text_take;
}

static void world_fill(World *world, const char *words)
{
    Str rest = str_of(words), flags, dependencies;
    for (Str word; str_next(&rest, ' ', &word);) {
        str_cut(word, ':', &flags, &dependencies);
        int n = word.ptr[0] - 'a';
        world->sources[n] = (AppSource){.revision = str_contains(flags, "?")   ? NULL
                                                    : str_contains(flags, "<") ? "old"
                                                                               : "new"};
        App *app = &world->apps[n];
        *app = (App){.key = keep(world, text_printf("n/%c", word.ptr[0])),
                     .project = str_contains(flags, "@") ? "other" : "ours",
                     .depends_on = keep(world, str_dup(dependencies)),
                     .health = str_contains(flags, "!") ? HEALTH_DEGRADED : HEALTH_HEALTHY,
                     .sync = str_contains(flags, "~") ? SYNC_OUT_OF_SYNC : SYNC_SYNCED,
                     .operating = str_contains(flags, "*"),
                     .deleted = str_contains(flags, "-"),
                     .sync_follows = str_contains(flags, ">"),
                     .sync_failed = str_contains(flags, "#"),
                     .source_count = 1,
                     .sources = &world->sources[n]};
        if (str_contains(flags, "^"))
            strlist_add(&app->children, "n/a");
        map_put(&world->all, app->key, app);
    }
}

static void world_drop(World *world)
{
    for (size_t i = 0; i < COUNT(world->apps); i++)
        strlist_drop(&world->apps[i].children);
    strlist_drop(&world->texts);
    map_drop(&world->all);
}

static const char *wants_new(void *user, const AppSource *source)
{
    (void)user;
    return text_is(source->revision, "new") ? NULL : "new";
}

static void a_sync_waits_for_the_first_of_its_chain(void **state)
{
    (void)state;
    static const struct {
        const char *world, *chain, *fault;
    } cases[] = {
        {"a"},
        {"a:b,n/c,, b c"},
        {"a:b b!", "b, which is Degraded"},
        {"a:b b~", "b, which is OutOfSync"},
        {"a:b b*", "b, which is syncing"},
        {"a:b b>", "b, which has yet to finish a sync"},
        {"a:b b#", "b, which failed to sync"},
        {"a:b b<", "b, which has not reached commit new"},
        {"a:b b?", "b, which has not been compared yet"},
        {"a:b b-", "b, which is being deleted"},
        {"a:b b:c c!", "b, which depends on c, which is Degraded"},
        {"a:b,c b~:c c*", "b, which depends on c, which is syncing"},
        {"a:c,b b~:c c*", "c, which is syncing"},
        {"a:b,x b!", "x, which does not exist", "names Application x, which does not exist"},
        {"a:m/b b", "m/b, which does not exist", "names Application m/b, which does not exist"},
        {"a:b b:x"},
        {"a:a", "a, in a cycle", "makes a cycle: a depends on a"},
        {"a:b b:a", "b, which depends on a, in a cycle", "makes a cycle: a depends on b, which depends on a"},
        {"a:b b:c c:b"},
        {"a:b b:c c:d d:e e:f f:g g:h h:i i:j j:k k!",
         "b, which depends on c, which depends on d, which depends on e, which depends on f, which depends on g, which "
         "depends on h, which depends on i, which depends through others on k, which is Degraded"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(world_drop) World world = {0};
        world_fill(&world, cases[i].world);
        AUTO(readiness_drop) Readiness got = dependencies_judge(&world.all, &world.apps[0], wants_new, NULL);
        if (!text_is(got.chain, cases[i].chain) ||
            !text_is(got.fault ? got.fault + strlen(DEPENDENCY_FAULT) : NULL, cases[i].fault))
            fail_msg("%s: %s; %s", cases[i].world, str_of(got.chain).ptr, str_of(got.fault).ptr);
    }
}

static void too_many_names_are_refused(void **state)
{
    (void)state;
    AUTO(buf_drop) Buf words = {0};
    buf_add(&words, "b a:");
    for (int count = 1; count <= MOST_DEPENDENCIES + 1; count++) {
        buf_add(&words, "b,");
        AUTO(world_drop) World world = {0};
        world_fill(&world, buf_text(&words));
        AUTO(readiness_drop) Readiness got = dependencies_judge(&world.all, &world.apps[0], wants_new, NULL);
        assert_int_equal(got.fault != NULL, count > MOST_DEPENDENCIES);
    }
}

static void a_deletion_waits_for_its_dependents(void **state)
{
    (void)state;
    static const struct {
        const char *world, *going, *staying;
    } cases[] = {
        {"a- b-"},          {"a-:b b-"},
        {"a- b-:a", "n/b"}, {"a- b:a", NULL, "n/b"},
        {"a- b-@:a"},       {"a- b:a c-:b", "n/c", "n/b"},
        {"a-:b b-:a"},      {"a-:b b-:a c-:a", "n/c"},
        {"a- p-^:a"},       {"a- b-:a p-^:b"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(world_drop) World world = {0};
        world_fill(&world, cases[i].world);
        Dependents got = dependents_of(&world.all, &world.apps[0]);
        if (!text_is(got.going ? got.going->key : NULL, cases[i].going) ||
            !text_is(got.staying ? got.staying->key : NULL, cases[i].staying))
            fail_msg("%s", cases[i].world);
    }
}

static void count_change(void *user)
{
    ++*(int *)user;
}

static void a_watch_hears_only_what_it_asked_for(void **state)
{
    (void)state;
    AUTO(world_drop) World world = {0};
    world_fill(&world, "a");
    App *app = &world.apps[0];
    int shape = 0, status = 0;
    AUTO(app_watches_drop) AppWatches *watches = app_watches_new();
    AUTO(app_watch_drop) AppWatch *first = app_watch_new(watches, count_change, &status);
    AUTO(app_watch_drop) AppWatch *second = app_watch_new(watches, count_change, &shape);
    app_watch_add(first, app->key, app, true);
    app_watch_add(second, app->key, app, false);
    app_watches_note(watches, app, false);
    app->health = HEALTH_DEGRADED;
    app_watches_note(watches, app, false);
    app_watch_drop(&first);
    assert_int_equal(shape, 0);
    app->depends_on = "b";
    app_watches_note(watches, app, false);
    app_watches_note(watches, app, true);
    assert_int_equal(status, 1);
    assert_int_equal(shape, 2);
}

#define RESULTS(list) "'syncResult': {'resources': [" list "]}"
#define OBJECT(phase) "{'hookPhase': '" phase "'}"
#define HOOK(phase) "{'hookType': 'Sync', 'hookPhase': '" phase "'}"
#define RETRYING "'finishedAt': '1970-01-01T00:00:05Z'"

static json_t *running(const char *changes)
{
    json_t *op = test_json("{'phase': 'Running', 'startedAt': '1970-01-01T00:00:01Z',"
                           " 'operation': {'initiatedBy': {'automated': true}}}");
    json_auto_t *patch = test_json(changes);
    doc_merge_apply(op, patch);
    return op;
}

static void only_a_stuck_automated_sync_is_overtaken(void **state)
{
    (void)state;
    static const struct {
        const char *changes;
        bool awaits_health;
        OvertakeChance want;
    } cases[] = {
        {"{" RETRYING "}", false, OVERTAKE_FAILED},
        {"{" RETRYING ", " RESULTS(HOOK("Failed")) "}", false, OVERTAKE_FAILED},
        {"{" RETRYING ", " RESULTS(HOOK("Running")) "}", false, OVERTAKE_NEVER},
        {"{" RETRYING ", 'operation': {'initiatedBy': null}}", false, OVERTAKE_NEVER},
        {"{" RETRYING ", 'phase': 'Terminating'}", false, OVERTAKE_NEVER},
        {"{" RESULTS(OBJECT("Running")) "}", false, OVERTAKE_NEVER},
        {"{" RESULTS(HOOK("Succeeded") "," OBJECT("Running")) "}", true, OVERTAKE_IF_CHANGED},
        {"{" RESULTS(OBJECT("Failed") "," OBJECT("Running")) "}", true, OVERTAKE_FAILED},
        {"{" RESULTS(OBJECT("Failed") "," HOOK("Running")) "}", true, OVERTAKE_NEVER},
        {"{" RESULTS(OBJECT("Running") "," HOOK("")) "}", true, OVERTAKE_NEVER},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *op = running(cases[i].changes);
        Overtaking got = overtake_judge(op, cases[i].awaits_health, 1000);
        if (got.chance != cases[i].want || got.wait_ms != 0)
            fail_msg("%s", cases[i].changes);
    }
}

static void each_overtaken_rollout_doubles_the_time_of_the_next(void **state)
{
    (void)state;
    static const struct {
        OvertakeChance last;
        int64_t wait_ms;
    } steps[] = {{OVERTAKE_FAILED, 0},
                 {OVERTAKE_IF_CHANGED, 15000},
                 {OVERTAKE_IF_CHANGED, 30000},
                 {OVERTAKE_FAILED, 30000},
                 {OVERTAKE_IF_CHANGED, 60000}};
    json_auto_t *op = running("{}");
    for (size_t i = 0; i < COUNT(steps); i++) {
        overtake_mark(op, steps[i].last, "abc");
        json_t *next = running("{}");
        overtake_pass_on(op, doc_get(next, "operation"));
        json_decref(op);
        op = next;
        assert_false(overtake_is_marked(op));
        assert_int_equal(overtake_judge(op, true, 1000).wait_ms, steps[i].wait_ms);
        assert_int_equal(overtake_judge(op, true, 1000 + steps[i].wait_ms).wait_ms, 0);
    }
    json_auto_t *after_an_end = json_object();
    overtake_pass_on(op, after_an_end);
    assert_json(after_an_end, "{}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hold_that_makes_no_sense_is_a_pause),
        cmocka_unit_test(a_rollback_ends_only_with_a_change_in_git),
        cmocka_unit_test(a_sync_waits_for_the_first_of_its_chain),
        cmocka_unit_test(too_many_names_are_refused),
        cmocka_unit_test(a_deletion_waits_for_its_dependents),
        cmocka_unit_test(a_watch_hears_only_what_it_asked_for),
        cmocka_unit_test(only_a_stuck_automated_sync_is_overtaken),
        cmocka_unit_test(each_overtaken_rollout_doubles_the_time_of_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
