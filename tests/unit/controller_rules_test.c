/* The controller's small state types, and the order of a pass. */
#include "controller/freshness.h"
#include "controller/hard_refresh.h"
#include "controller/known_synced.h"
#include "controller/outage.h"
#include "controller/pass_order.h"
#include "unit/check.h"

static void freshness_follows_its_table(void **state)
{
    (void)state;
    /* Events come a second apart, from 1 s: Reset, Demand, Poll with a period of 4 s, Met, Fall back. */
    static const struct {
        const char *events;
        int64_t wanted_ms;
    } cases[] = {
        {"R", 1000},   {"RD", 2000},    {"RP", 1000},    {"RMMMP", 3000}, {"RMDP", 3000},
        {"RDF", 1000}, {"RDMDF", 2000}, {"RDMRF", 4000}, {"RDFD", 4000},  {"RDMMMMPF", 2000},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Freshness freshness = {0};
        for (int64_t at = 0; cases[i].events[at]; at++) {
            int64_t now_ms = 1000 * (at + 1);
            char event = cases[i].events[at];
            if (event == 'R')
                freshness_reset(&freshness, now_ms);
            else if (event == 'D')
                freshness_demand(&freshness, now_ms);
            else if (event == 'P')
                freshness_poll(&freshness, now_ms, 4000);
            else if (event == 'M')
                freshness_met(&freshness, freshness.wanted_ms);
            else
                freshness_fall_back(&freshness);
        }
        if (freshness.wanted_ms != cases[i].wanted_ms)
            fail_msg("%s: %lld", cases[i].events, (long long)freshness.wanted_ms);
    }
}

static void a_slow_render_does_not_undo_a_reset(void **state)
{
    (void)state;
    Freshness freshness = {0};
    freshness_reset(&freshness, 5000);
    freshness_met(&freshness, 1000);
    assert_false(freshness_fall_back(&freshness));
    assert_int_equal(freshness.wanted_ms, 5000);
}

static void an_outage_has_its_grace(void **state)
{
    (void)state;
    static const struct {
        OutageFacts facts;
        OutageDecision want;
    } steps[] = {
        {{OUTAGE_NONE, 1000}, {0}},
        {{OUTAGE_SOURCE, 2000}, {true, true, 1000}},
        {{OUTAGE_NONE, 3000, .asked_ms = 1000}, {0}},
        {{OUTAGE_SOURCE, 12000}, {true, false, 5000}},
        {{OUTAGE_SOURCE, 13000, .demanded = true, .request_may_wait = true}, {false, false, 5500}},
        {{OUTAGE_SOURCE, 182000}, {false, false, 30000}},
        {{OUTAGE_NONE, 183000, .asked_ms = 183000}, {0}},
        {{OUTAGE_CLUSTER, 200000, .demanded = true, .request_may_wait = true}, {true, true, 1000}},
        {{OUTAGE_CLUSTER, 207000, .demanded = true, .request_may_wait = true}, {false, false, 3500}},
        {{OUTAGE_CLUSTER, 229000}, {true, false, 14500}},
        {{OUTAGE_CLUSTER, 230000}, {false, false, 15000}},
    };
    Outage outage = {0};
    for (size_t i = 0; i < COUNT(steps); i++) {
        OutageFacts facts = steps[i].facts;
        facts.source_grace_ms = 180000;
        OutageDecision got = outage_note(&outage, &facts), want = steps[i].want;
        if (got.keep_status != want.keep_status || got.is_new != want.is_new || got.retry_ms != want.retry_ms)
            fail_msg("step %zu: %d %d %lld", i, got.keep_status, got.is_new, (long long)got.retry_ms);
    }
}

static void a_hard_refresh_reaches_every_source(void **state)
{
    (void)state;
    /* A pass begins With the annotation or withOut it, a second later each; source 0 or 1 answers; the annotation is
     * Taken away. The period is 5 s. The result says which sources must bypass the cache. */
    static const struct {
        const char *events, *covered;
    } cases[] = {
        {"O", "--"},     {"W", "++"},     {"WW", "++"},    {"W0W", "-+"},    {"W0TO", "-+"},      {"W01W", "--"},
        {"W01TW", "++"}, {"W01OW", "++"}, {"OOOOO", "--"}, {"OOOOOO", "++"}, {"OOOOOO01O", "--"}, {"OOOOOO0W", "++"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        HardRefresh hard = {0};
        int64_t now_ms = 0;
        for (const char *event = cases[i].events; *event; event++) {
            if (*event == 'W' || *event == 'O')
                hard_refresh_update(&hard, *event == 'W', 2, now_ms += 1000, 5000);
            else if (*event == 'T')
                hard_refresh_request_answered(&hard);
            else
                hard_refresh_source_answered(&hard, (size_t)(*event - '0'), 2);
        }
        for (size_t source = 0; source < 2; source++)
            if (hard_refresh_covers(&hard, source) != (cases[i].covered[source] == '+'))
                fail_msg("%s: source %zu", cases[i].events, source);
    }
}

static void a_hard_refresh_ends_although_a_source_was_removed(void **state)
{
    (void)state;
    HardRefresh hard = {0};
    hard_refresh_update(&hard, true, 2, 1000, 0);
    hard_refresh_source_answered(&hard, 0, 2);
    hard_refresh_update(&hard, false, 1, 2000, 0);
    assert_true(hard_refresh_covers(&hard, 0));
    hard_refresh_source_answered(&hard, 0, 1);
    assert_int_equal(hard.under_way, HARD_NONE);
}

static void a_change_during_a_comparison_spoils_it(void **state)
{
    (void)state;
    KnownSynced known = {0};
    known_synced_begin_comparison(&known);
    known_synced_settle(&known, true, 7);
    assert_true(known_synced_holds(&known, 7));
    assert_false(known_synced_holds(&known, 9));
    known_synced_begin_comparison(&known);
    known_synced_end(&known);
    known_synced_settle(&known, true, 7);
    assert_false(known_synced_holds(&known, 7));
}

static void a_pass_takes_its_steps_in_order(void **state)
{
    (void)state;
    static const char *const names[] = {"",        "probe",  "yield",   "confirm", "tree",
                                        "operate", "delete", "refresh", "store"};
    static const struct {
        const char *steps;
        PassFacts facts;
        bool starts_sync, operation_ends, redis_lost, last_finalizer;
    } cases[] = {
        {"refresh store", {WANT_COMPARE, true}},
        {"refresh store", {WANT_COMPARE | WANT_POLL, true, true, true}},
        {"refresh operate refresh store", {WANT_COMPARE, true}, .starts_sync = true},
        {"refresh store", {WANT_OBJECTS, true}},
        {"refresh store", {WANT_OBJECTS | WANT_TREE, true}},
        {"operate refresh store", {WANT_OBJECTS, true, .has_operation = true}},
        {"tree store", {WANT_TREE, true}},
        {"refresh store", {WANT_TREE, false}},
        {"probe confirm store", {WANT_POLL, true, true, true}},
        {"probe confirm refresh store", {WANT_POLL, true, true, true}, .redis_lost = true},
        {"probe refresh store", {WANT_POLL, true, true, false}},
        {"refresh store", {WANT_POLL, true, false, true}},
        {"probe yield", {WANT_PROBE, true, true, true, true}},
        {"probe confirm store", {WANT_PROBE, true, true, true, false}},
        {"probe refresh operate refresh store", {WANT_PROBE, true, true, false, true}, .starts_sync = true},
        {"operate refresh store", {WANT_PROBE, true, .has_operation = true}},
        {"operate refresh store", {WANT_COMPARE, true, .has_operation = true, .deleted = true}},
        {"operate delete refresh store",
         {WANT_COMPARE, true, .has_operation = true, .deleted = true},
         .operation_ends = true},
        {"delete", {WANT_COMPARE, false, .deleted = true}, .last_finalizer = true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(strlist_drop) StrList taken = {0};
        PassFacts facts = cases[i].facts;
        for (PassStep step = PASS_BEGIN; taken.len < 9 && (step = pass_order_next(step, &facts)) != PASS_END;) {
            facts.sync_started = step == PASS_REFRESH && cases[i].starts_sync && !strlist_has(&taken, "refresh");
            facts.has_operation &= !(step == PASS_OPERATE && cases[i].operation_ends);
            facts.known_synced &= !(step == PASS_CONFIRM && cases[i].redis_lost);
            facts.gone = step == PASS_DELETE && cases[i].last_finalizer;
            strlist_add(&taken, names[step]);
        }
        AUTO_FREE char *steps = strlist_join(&taken, " ");
        if (!text_is(steps, cases[i].steps))
            fail_msg("row %zu: %s", i, steps);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(freshness_follows_its_table),
        cmocka_unit_test(a_slow_render_does_not_undo_a_reset),
        cmocka_unit_test(an_outage_has_its_grace),
        cmocka_unit_test(a_hard_refresh_reaches_every_source),
        cmocka_unit_test(a_hard_refresh_ends_although_a_source_was_removed),
        cmocka_unit_test(a_change_during_a_comparison_spoils_it),
        cmocka_unit_test(a_pass_takes_its_steps_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
