/* Admission of passes by their size, and eviction of kept text. */
#include "budget/pass_budget.h"

#include "base/hash.h"
#include "unit/check.h"

#define LIMIT (512 * MIB)

typedef struct {
    Reservation reservation;
    KeptText text;
    size_t granted_as; /* 1 for the first grant of a test, and so on */
    bool evicted;
} Holder;

static size_t grants;
static int64_t resident_bytes;

static int64_t resident(void)
{
    return resident_bytes;
}

static void on_granted(Reservation *reservation)
{
    ((Holder *)reservation)->granted_as = ++grants;
}

static void on_evicted(KeptText *text)
{
    assert_int_equal(text->readers, 0);
    ((Holder *)((char *)text - offsetof(Holder, text)))->evicted = true;
}

static PassBudget *begin(Holder *holders, size_t count)
{
    PassBudget *budget = pass_budget_new(LIMIT, resident);
    for (size_t i = 0; i < count; i++)
        holders[i] = (Holder){{budget, on_granted}, {on_evicted}};
    grants = resident_bytes = 0;
    return budget;
}

/* A refused pass ends. */
static bool ask(Holder *holder, size_t mib)
{
    bool granted = reservation_grow(&holder->reservation, mib * MIB);
    if (!granted)
        reservation_end_pass(&holder->reservation);
    return granted;
}

static void large_passes_take_turns_and_small_ones_do_not_wait(void **state)
{
    (void)state;
    Holder h[5];
    AUTO(pass_budget_drop) PassBudget *budget = begin(h, COUNT(h));
    assert_true(ask(&h[0], 100));
    assert_false(ask(&h[1], 200));
    assert_false(ask(&h[2], 20)); /* it would fit, but came later */
    assert_false(ask(&h[4], 40));
    assert_true(ask(&h[3], 1));
    assert_false(ask(&h[1], 1));
    assert_true(ask(&h[0], 120));
    assert_int_equal(pass_budget_state(budget)->waiting, 3);

    reservation_end_pass(&h[0].reservation);
    assert_int_equal(h[1].granted_as, 1);
    assert_int_equal(h[2].granted_as, 2);
    assert_int_equal(h[4].granted_as, 0);
    assert_true(ask(&h[1], 200));
    reservation_drop(&h[1].reservation);
    assert_int_equal(h[4].granted_as, 3);
    assert_int_equal(pass_budget_state(budget)->reserved, 61 * MIB);
}

static void what_a_slow_render_does_not_use_goes_to_the_next(void **state)
{
    (void)state;
    Holder h[2];
    AUTO(pass_budget_drop) PassBudget *budget = begin(h, COUNT(h));
    assert_true(ask(&h[0], 5));
    assert_true(reservation_expect(&h[0].reservation, 100 * MIB));
    assert_false(ask(&h[1], 100));
    reservation_note_slow(&h[0].reservation);
    assert_int_equal(h[1].granted_as, 1);
    assert_int_equal(pass_budget_state(budget)->reserved, 105 * MIB);
    assert_false(ask(&h[0], 100));
}

static void whoever_waits_for_a_slow_pass_holds_up_nobody(void **state)
{
    (void)state;
    Holder h[4];
    AUTO(pass_budget_drop) PassBudget *budget = begin(h, COUNT(h));
    assert_true(ask(&h[0], 10));
    assert_false(ask(&h[1], 256));
    assert_false(ask(&h[2], 10));
    reservation_note_slow(&h[0].reservation);
    assert_int_equal(h[2].granted_as, 1);
    assert_true(ask(&h[3], 10));

    reservation_end_pass(&h[0].reservation);
    assert_false(ask(&h[0], 10));
    reservation_end_pass(&h[2].reservation);
    reservation_end_pass(&h[3].reservation);
    assert_int_equal(h[1].granted_as, 2);
    assert_int_equal(h[0].granted_as, 0);
}

static void near_the_limit_one_pass_runs_and_text_goes(void **state)
{
    (void)state;
    Holder h[3];
    AUTO(pass_budget_drop) PassBudget *budget = begin(h, COUNT(h));
    kept_text_use(&h[2].text, budget, 5 * MIB);
    resident_bytes = 445 * MIB;
    assert_true(ask(&h[0], 2));
    assert_false(ask(&h[1], 4));
    assert_false(h[2].evicted);
    reservation_end_pass(&h[0].reservation);
    assert_int_equal(h[1].granted_as, 1);
    assert_true(h[2].evicted);
}

static void large_text_that_was_unused_for_longest_goes_first(void **state)
{
    (void)state;
    Holder h[6];
    AUTO(pass_budget_drop) PassBudget *budget = begin(h, COUNT(h));
    kept_text_use(&h[0].text, budget, KIB);
    for (size_t i = 1; i <= 4; i++)
        kept_text_use(&h[i].text, budget, 50 * MIB);
    h[1].text.readers++;
    kept_text_use(&h[2].text, budget, 50 * MIB);
    assert_true(ask(&h[5], 100));
    for (size_t i = 0; i < 5; i++)
        assert_int_equal(h[i].evicted, i == 3);
}

static void every_pass_runs_within_the_bounds(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 200; seed++) {
        Rng rng = {seed};
        Holder h[12];
        AUTO(pass_budget_drop) PassBudget *budget = begin(h, COUNT(h));
        const PassBudgetState *now = pass_budget_state(budget);
        for (int step = 0; step < 300; step++) {
            Holder *holder = &h[rng_below(&rng, COUNT(h))];
            uint64_t action = rng_below(&rng, 8);
            resident_bytes = (int64_t)rng_below(&rng, LIMIT);
            size_t before = now->reserved;
            if (action < 3)
                ask(holder, 2 + rng_below(&rng, (uint64_t)1 << rng_below(&rng, 10)));
            else if (action == 3)
                reservation_note_slow(&holder->reservation);
            else if (action < 6)
                reservation_end_pass(&holder->reservation);
            else if (action == 6)
                kept_text_use(&holder->text, budget, rng_below(&rng, 64 * MIB));
            else
                reservation_drop(&holder->reservation);
            size_t held = 0, largest = 0;
            for (size_t i = 0; i < COUNT(h); i++) {
                held += h[i].reservation.held;
                largest = MAX(largest, h[i].reservation.held);
                assert_false(h[i].reservation.in_line && h[i].reservation.held > 0);
            }
            assert_int_equal(now->reserved, held);
            assert_true(held <= before || held - (largest > LIMIT / 4 ? largest : 0) <= LIMIT / 4);
            assert_true(held + now->kept <= LIMIT / 2);
            assert_true(now->waiting == 0 || held > 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_passes_take_turns_and_small_ones_do_not_wait),
        cmocka_unit_test(what_a_slow_render_does_not_use_goes_to_the_next),
        cmocka_unit_test(whoever_waits_for_a_slow_pass_holds_up_nobody),
        cmocka_unit_test(near_the_limit_one_pass_runs_and_text_goes),
        cmocka_unit_test(large_text_that_was_unused_for_longest_goes_first),
        cmocka_unit_test(every_pass_runs_within_the_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
