/* Real Members in a simulated world. Times here are simulated, so they are exact and may be asserted.
 * SIM_SEEDS=N runs more seeds of the random faults. */
#include <stdlib.h>

#include "unit/check.h"
#include "unit/shard_sim.h"

#define assert_settles(sim, within_ms) assert_in_range(sim_settle(sim, 10 * MINUTE_MS), 0, within_ms)

static SimProcess *start(Sim *sim, size_t number)
{
    AUTO_FREE char *name = text_printf("s%zu", number);
    return sim_start(sim, name, "application");
}

static Sim *settled_fleet(size_t shards)
{
    Sim *sim = sim_new(shards);
    sim_add_applications(sim, 700);
    for (size_t i = 0; i < shards; i++)
        start(sim, i);
    assert_settles(sim, SECOND_MS);
    sim_run(sim, 20 * SECOND_MS);
    return sim;
}

static void finish(Sim **sim)
{
    size_t faults = (*sim)->double_writers + (*sim)->broken_callbacks;
    sim_drop(sim);
    assert_int_equal(faults, 0);
}

static double imbalance(const SimProcess *process)
{
    const Table *table = member_table(process->member);
    return placement_imbalance(&table->owners, table->shards.len, process->sim->weights);
}

static void a_lone_shard_owns_everything_at_once_and_again_after_a_clean_stop(void **state)
{
    (void)state;
    AUTO(finish) Sim *sim = sim_new(1);
    SimProcess *first = start(sim, 0);
    assert_settles(sim, 50);
    sim_terminate(first);
    sim_run(sim, 300);
    assert_null(first->member);
    assert_null(sim_lease(sim, "flotilla-shard-s0"));
    start(sim, 0);
    assert_settles(sim, 50);
}

static void a_steady_fleet_leaves_the_table_alone_while_weights_wobble(void **state)
{
    (void)state;
    AUTO(finish) Sim *sim = settled_fleet(4);
    size_t writes = sim->table_writes;
    for (int round = 0; round < 100; round++) {
        sim->weights[7] += round % 2 ? -1000 : 1000;
        sim_add_applications(sim, round % 10 == 0);
        sim_run(sim, 3 * SECOND_MS);
    }
    assert_int_equal(sim->table_writes, writes);
}

static void lasting_imbalance_is_corrected(void **state)
{
    (void)state;
    AUTO(finish) Sim *sim = settled_fleet(4);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        sim->weights[slot] *= sim_writer(sim, slot) == sim->processes.items[2] ? 2 : 1;
    sim_run(sim, 13 * SECOND_MS);
    assert_settles(sim, SECOND_MS);
    assert_true(imbalance(sim->processes.items[0]) <= 1.03);
}

static void a_crash_costs_one_duration_and_disturbs_no_other_shard(void **state)
{
    (void)state;
    AUTO(finish) Sim *sim = settled_fleet(4);
    SimProcess *survivor = sim->processes.items[1];
    size_t lost = survivor->lost;
    sim_crash(sim->processes.items[0]);
    assert_settles(sim, 11 * SECOND_MS);
    assert_int_equal(survivor->lost, lost);
    assert_true(imbalance(survivor) <= 1.03);
}

static void a_handover_waits_for_the_drain_but_not_for_ever(void **state)
{
    (void)state;
    AUTO(finish) Sim *sim = settled_fleet(1);
    sim->drain_ms = 1000 * HOUR_MS;
    SimProcess *second = start(sim, 1);
    sim_run(sim, 9 * SECOND_MS);
    assert_int_equal(second->gained, 0);
    assert_settles(sim, 1200);
    sim_terminate(second);
    assert_settles(sim, 1200);
}

static void shards_restarted_together_get_their_own_slots_back(void **state)
{
    (void)state;
    AUTO(finish) Sim *sim = settled_fleet(4);
    for (size_t i = 0; i < 4; i++) {
        sim_crash(sim->processes.items[i]);
        start(sim, i);
    }
    assert_settles(sim, 10300);
    for (size_t i = 0; i < 4; i++)
        assert_memory_equal(&sim->processes.items[i + 4]->owned, &sim->processes.items[i]->owned, sizeof(SlotSet));
}

static void an_outage_of_the_api_server_moves_nothing(void **state)
{
    (void)state;
    AUTO(finish) Sim *sim = settled_fleet(4);
    SlotSet before = sim->processes.items[3]->owned;
    for (size_t i = 0; i < 4; i++)
        sim->processes.items[i]->cut_off_until = sim->now + MINUTE_MS + (int64_t)i * 300;
    sim_run(sim, 7 * SECOND_MS);
    assert_null(sim_writer(sim, 0));
    sim_run(sim, 2 * MINUTE_MS);
    assert_int_equal(sim->notices[NOTICE_EXPIRED], 0);
    assert_memory_equal(&sim->processes.items[3]->owned, &before, sizeof before);
}

static void a_namesake_or_another_mode_stands_by_until_the_rest_have_gone(void **state)
{
    (void)state;
    static const struct {
        const char *name, *mode;
        Obstacle want;
    } cases[] = {{"s0", "application", OBSTACLE_NAME_IN_USE}, {"other", "project", OBSTACLE_OTHER_MODE}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(finish) Sim *sim = settled_fleet(1);
        SimProcess *second = sim_start(sim, cases[i].name, cases[i].mode);
        sim_run(sim, MINUTE_MS);
        assert_int_equal(member_obstacle(second->member), cases[i].want);
        assert_int_equal(second->gained + sim->processes.items[0]->lost, 0);
        sim_crash(sim->processes.items[0]);
        assert_settles(sim, 12 * SECOND_MS);
        assert_string_equal(member_table(second->member)->mode.text, cases[i].mode);
    }
}

static void a_lost_table_is_rebuilt_as_it_was_though_a_shard_has_not_heard(void **state)
{
    (void)state;
    for (int damage = 0; damage < 3; damage++) {
        AUTO(finish) Sim *sim = settled_fleet(2);
        AUTO_FREE char *older = text_dup(sim_lease(sim, TABLE_LEASE)->table);
        SimProcess *third = start(sim, 2);
        assert_settles(sim, SECOND_MS);
        SlotSet before = third->owned;
        third->frozen_until = sim->now + 3 * SECOND_MS;
        if (damage == 0)
            sim_delete_lease(sim, TABLE_LEASE);
        else
            sim_edit_lease(sim, TABLE_LEASE, SHARD_FORMAT, damage == 1 ? "{}" : older);
        sim_run(sim, SECOND_MS);
        assert_settles(sim, 10 * SECOND_MS);
        assert_int_equal(sim->notices[NOTICE_REBUILT], 1);
        assert_memory_equal(&third->owned, &before, sizeof before);
    }
}

static void a_newer_table_is_left_alone(void **state)
{
    (void)state;
    AUTO(finish) Sim *sim = settled_fleet(2);
    sim_edit_lease(sim, TABLE_LEASE, SHARD_FORMAT + 1, "from the future");
    SimProcess *late = start(sim, 2);
    sim_run(sim, MINUTE_MS);
    assert_string_equal(sim_lease(sim, TABLE_LEASE)->table, "from the future");
    assert_int_equal(member_obstacle(late->member), OBSTACLE_NEWER_FORMAT);
    assert_null(sim_writer(sim, 0));
    assert_int_equal(map_count(&sim->leases), 1);
    sim_delete_lease(sim, TABLE_LEASE);
    assert_settles(sim, 11 * SECOND_MS);
}

static void the_check_finds_two_writers_when_a_clock_runs_at_half_speed(void **state)
{
    (void)state;
    AUTO(sim_drop) Sim *sim = sim_new(1);
    SimProcess *slow = start(sim, 0);
    slow->clock_rate = 0.5;
    start(sim, 1);
    assert_settles(sim, SECOND_MS);
    slow->frozen_until = sim->now + MINUTE_MS;
    sim_run(sim, 30 * SECOND_MS);
    assert_true(sim->double_writers > 0);
}

static SimProcess *pick_running(Sim *sim)
{
    size_t count = sim->processes.len, first = rng_below(&sim->rng, count);
    for (size_t i = 0; i < count; i++)
        if (sim->processes.items[(first + i) % count]->member)
            return sim->processes.items[(first + i) % count];
    return start(sim, 0);
}

static void inflict_fault(Sim *sim, size_t names)
{
    SimProcess *victim = pick_running(sim);
    Word lease = shard_lease_name(victim->spec.name.text);
    int64_t until = sim->now + (int64_t)rng_below(&sim->rng, 25 * SECOND_MS);
    uint64_t fault = rng_below(&sim->rng, 40);
    if (fault < 10)
        start(sim, rng_below(&sim->rng, names));
    else if (fault < 11)
        sim_start(sim, "dissenter", "project");
    else if (fault < 16)
        sim_crash(victim);
    else if (fault < 20)
        sim_terminate(victim);
    else if (fault < 26)
        victim->frozen_until = MAX(victim->frozen_until, until);
    else if (fault < 30)
        victim->cut_off_until = until;
    else if (fault < 34)
        victim->deaf_until = until;
    else if (fault < 36)
        sim_delete_lease(sim, lease.text);
    else if (fault < 37)
        sim_edit_lease(sim, lease.text, 0, NULL);
    else if (fault < 38)
        sim_edit_lease(sim, TABLE_LEASE, SHARD_FORMAT, "damaged");
    /* With every Lease gone too, a new process could not tell this from a first installation. */
    else if (fault < 39 && map_count(&sim->leases) > 2)
        sim_delete_lease(sim, TABLE_LEASE);
    else
        sim_add_applications(sim, 300);
}

static void calm_down(Sim *sim, uint64_t seed)
{
    sim->loss_percent = 0;
    sim_run(sim, 25 * SECOND_MS);
    pick_running(sim);
    if (sim_settle(sim, MINUTE_MS) < 0 || sim->double_writers || sim->broken_callbacks)
        fail_msg("seed %llu: %zu double writers, %zu broken callbacks, or else it did not settle",
                 (unsigned long long)seed, sim->double_writers, sim->broken_callbacks);
}

static void random_faults_never_give_a_slot_two_writers_and_all_are_owned_again(void **state)
{
    (void)state;
    int64_t seeds = 8;
    if (getenv("SIM_SEEDS"))
        assert_true(str_to_int(str_of(getenv("SIM_SEEDS")), &seeds));
    for (uint64_t seed = 0; seed < (uint64_t)seeds; seed++) {
        AUTO(finish) Sim *sim = sim_new(seed);
        sim->drift_percent = 15;
        sim->latency_ms = (int64_t)rng_below(&sim->rng, 500);
        sim->drain_ms = (int64_t)rng_below(&sim->rng, 5 * SECOND_MS);
        sim_add_applications(sim, 200);
        for (size_t i = 0; i < 3; i++)
            start(sim, i);
        sim_run(sim, 5 * SECOND_MS);
        sim->loss_percent = (unsigned)rng_below(&sim->rng, 25);
        for (int round = 0; round < 40; round++) {
            sim->lease_ms = (5 + (int64_t)rng_below(&sim->rng, 8)) * SECOND_MS;
            inflict_fault(sim, 6);
            sim_run(sim, (int64_t)rng_below(&sim->rng, 8 * SECOND_MS));
        }
        calm_down(sim, seed);
    }
}

static void a_hundred_shards_share_a_hundred_thousand_applications(void **state)
{
    (void)state;
    AUTO(finish) Sim *sim = sim_new(100);
    sim->drift_percent = 15;
    sim_add_applications(sim, 100000);
    for (size_t i = 0; i < 100; i++)
        start(sim, i);
    int64_t start_ms = sim_settle(sim, MINUTE_MS);
    assert_in_range(start_ms, 0, 15 * SECOND_MS);
    double ratio = imbalance(sim->processes.items[0]);
    assert_true(ratio <= 1.1);
    print_message("100 shards settled in %.1f s with %zu table writes; the fullest has %.3f times the mean\n",
                  (double)start_ms / 1000, sim->table_writes, ratio);
    sim->loss_percent = 5;
    for (size_t i = 0; i < 3; i++) {
        sim_crash(sim->processes.items[i]);
        sim_terminate(sim->processes.items[10 + i]);
        sim->processes.items[20 + i]->frozen_until = sim->now + 13 * SECOND_MS;
        start(sim, 100 + i);
    }
    sim_run(sim, 13 * SECOND_MS);
    sim->loss_percent = 0;
    assert_settles(sim, 30 * SECOND_MS);
    assert_true(imbalance(sim->processes.items[50]) <= 1.1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_shard_owns_everything_at_once_and_again_after_a_clean_stop),
        cmocka_unit_test(a_steady_fleet_leaves_the_table_alone_while_weights_wobble),
        cmocka_unit_test(lasting_imbalance_is_corrected),
        cmocka_unit_test(a_crash_costs_one_duration_and_disturbs_no_other_shard),
        cmocka_unit_test(a_handover_waits_for_the_drain_but_not_for_ever),
        cmocka_unit_test(shards_restarted_together_get_their_own_slots_back),
        cmocka_unit_test(an_outage_of_the_api_server_moves_nothing),
        cmocka_unit_test(a_namesake_or_another_mode_stands_by_until_the_rest_have_gone),
        cmocka_unit_test(a_lost_table_is_rebuilt_as_it_was_though_a_shard_has_not_heard),
        cmocka_unit_test(a_newer_table_is_left_alone),
        cmocka_unit_test(the_check_finds_two_writers_when_a_clock_runs_at_half_speed),
        cmocka_unit_test(random_faults_never_give_a_slot_two_writers_and_all_are_owned_again),
        cmocka_unit_test(a_hundred_shards_share_a_hundred_thousand_applications),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
