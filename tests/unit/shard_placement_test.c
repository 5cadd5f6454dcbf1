#include "shard/table.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "unit/check.h"

static void add_shard(Table *table, const char *name)
{
    vec_push(&table->shards, (TableShard){word_of(name), shard_lease_name(name), word_of(name), 10 * SECOND_MS});
}

static void add_numbered(Table *table, uint64_t number)
{
    AUTO_FREE char *name = text_printf("shard-%llu", (unsigned long long)number);
    add_shard(table, name);
}

static int64_t moved_weight(const Placement *before, const Placement *after, const int64_t *weights)
{
    int64_t moved = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        moved += before->of[slot] != after->of[slot] ? weights[slot] : 0;
    return moved;
}

static void a_fleet_is_even_and_a_fifth_shard_moves_little(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        int64_t counts[SLOT_COUNT] = {0};
        for (int app = 0; app < 700; app++) {
            AUTO_FREE char *key = text_printf("argocd-%d/a%05d-svc", (int)seed, app);
            counts[slot_of(key)]++;
        }
        AUTO(table_drop) Table table = table_new("application");
        for (uint64_t shard = 0; shard < 4; shard++) {
            add_numbered(&table, seed * 5 + shard);
            if (seed % 2 || shard == 3)
                table_plan(&table, counts);
        }
        assert_true(placement_imbalance(&table.targets, 4, counts) <= 1.04);
        Placement four = table.targets;
        add_numbered(&table, seed * 5 + 4);
        table_plan(&table, counts);
        assert_true(placement_imbalance(&table.targets, 5, counts) <= 1.04);
        assert_in_range(moved_weight(&four, &table.targets, counts), 700 * 19 / 100, 700 * 21 / 100);
    }
}

static void any_weights_get_a_stable_and_nearly_even_placement(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 60; seed++) {
        Rng rng = {seed};
        int64_t weights[SLOT_COUNT] = {0}, total = 0, heaviest = 0, loads[SHARD_MAX] = {0};
        for (uint64_t apps = rng_below(&rng, UINT64_C(1) << rng_below(&rng, 12)); apps > 0; apps--) {
            int64_t weight = slot_weight_of_application(rng_below(&rng, UINT64_C(1) << rng_below(&rng, 11)));
            int64_t *slot = &weights[rng_below(&rng, SLOT_COUNT)];
            *slot += weight;
            total += weight;
            heaviest = MAX(heaviest, *slot);
        }
        AUTO(table_drop) Table table = table_new("application");
        for (uint64_t count = 2 + rng_below(&rng, 20); count > 0; count--)
            add_numbered(&table, rng_next(&rng));
        table_plan(&table, weights);
        table_remove(&table, rng_below(&rng, table.shards.len));
        table_plan(&table, weights);

        Placement planned = table.targets;
        table_plan(&table, weights);
        assert_memory_equal(&planned, &table.targets, sizeof planned);
        for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
            assert_in_range(planned.of[slot], 0, table.shards.len - 1);
            loads[planned.of[slot]] += weights[slot];
        }
        int64_t mean = total / (int64_t)table.shards.len + 1;
        for (size_t shard = 0; shard < table.shards.len; shard++)
            assert_true(loads[shard] <= MAX(mean + heaviest, mean * 104 / 100));
    }
}

static void a_heavy_application_gets_a_shard_to_itself(void **state)
{
    (void)state;
    int64_t weights[SLOT_COUNT] = {slot_weight_of_application(2000)};
    for (unsigned slot = 1; slot <= 100; slot++)
        weights[slot] = slot_weight_of_application(5);
    AUTO(table_drop) Table table = table_new("application");
    for (uint64_t shard = 0; shard < 3; shard++) {
        add_numbered(&table, shard);
        table_plan(&table, weights);
    }
    for (unsigned slot = 1; slot <= 100; slot++)
        assert_int_not_equal(table.targets.of[slot], table.targets.of[0]);
}

static void a_table_survives_encoding_and_any_change_to_it_is_refused(void **state)
{
    (void)state;
    const int64_t weights[SLOT_COUNT] = {0};
    AUTO(table_drop) Table table = table_new("project");
    AUTO(table_drop) Table decoded = {0};
    add_shard(&table, "a");
    add_shard(&table, "Node_7.example");
    table_plan(&table, weights);
    AUTO_FREE char *text = table_encode(&table);
    assert_ok(table_decode(text, &decoded));
    assert_memory_equal(&decoded.targets, &table.targets, sizeof table.targets);
    assert_memory_equal(decoded.shards.items, table.shards.items, 2 * sizeof(TableShard));
    assert_string_equal(decoded.mode.text, "project");

    Rng rng = {1};
    for (int round = 0; round < 1500; round++) {
        AUTO_FREE char *damaged = text_dup(text);
        char *victim = &damaged[rng_below(&rng, round % 2 ? 200 : strlen(text))];
        *victim = (char)(round % 10 ? *victim ^ (1 << rng_below(&rng, 7)) : 0);
        assert_error(table_decode(damaged, &decoded), ERR_INVALID, "");
    }
    assert_error(table_decode(NULL, &decoded), ERR_INVALID, "not a JSON object");
}

static void lease_names_are_valid_and_distinct(void **state)
{
    (void)state;
    assert_string_equal(shard_lease_name("argocd-0").text, "flotilla-shard-argocd-0");
    static const char *const names[] = {"a-b", "A-b", "a_b", "a.b", "a-", "a.", "-", "."};
    for (size_t i = 0; i < COUNT(names); i++) {
        Word lease = shard_lease_name(names[i]);
        assert_int_equal(strspn(lease.text, "abcdefghijklmnopqrstuvwxyz0123456789-."), strlen(lease.text));
        assert_false(text_ends(lease.text, "-") || strstr(lease.text, "-."));
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(lease.text, shard_lease_name(names[j]).text);
    }
    assert_false(shard_name_is_valid("") || shard_name_is_valid("a b") || shard_name_is_valid("a/b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fleet_is_even_and_a_fifth_shard_moves_little),
        cmocka_unit_test(any_weights_get_a_stable_and_nearly_even_placement),
        cmocka_unit_test(a_heavy_application_gets_a_shard_to_itself),
        cmocka_unit_test(a_table_survives_encoding_and_any_change_to_it_is_refused),
        cmocka_unit_test(lease_names_are_valid_and_distinct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
