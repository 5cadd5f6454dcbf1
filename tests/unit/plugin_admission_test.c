#include "plugin/admission.h"

#include "base/hash.h"
#include "plugin/budget.h"
#include "unit/check.h"

enum { SLOTS = 24, STEPS = 3000, BUDGET = 100 };

static const char *const projects[] = {"a", "b", "c", "d"};

typedef struct {
    Admission admission;
    AdmissionGroup groups[2];
    Ticket tickets[SLOTS]; /* group is NULL for one that is not in the queue */
    int passed_by[SLOTS];
} World;

static void check_bounds(const World *world)
{
    int running = 0, in_first = 0, waiting = 0;
    int64_t memory = 0;
    for (size_t i = 0; i < SLOTS; i++) {
        const Ticket *ticket = &world->tickets[i];
        running += ticket->running;
        waiting += ticket->group && !ticket->running;
        in_first += ticket->running && ticket->group == &world->groups[0];
        memory += ticket->running ? ticket->memory : 0;
    }
    assert_true(!world->admission.limit || running <= world->admission.limit);
    assert_true(!world->groups[0].limit || in_first <= world->groups[0].limit);
    assert_true(memory <= BUDGET);
    assert_int_equal(memory, world->admission.admitted);
    assert_true(running > 0 || waiting == 0);
}

static void admit_all(World *world)
{
    for (Ticket *started; (started = admission_next(&world->admission));) {
        for (size_t i = 0; i < SLOTS; i++) {
            const Ticket *ticket = &world->tickets[i];
            if (!ticket->group || ticket->running || ticket->group != started->group)
                continue;
            /* However many arrive later, a run is passed by a bounded number. */
            assert_true(++world->passed_by[i] <= SLOTS * (int)COUNT(projects));
            if (ticket->project == started->project)
                assert_true((uintptr_t)started->user < (uintptr_t)ticket->user);
        }
    }
}

static void any_history_keeps_the_bounds_and_starves_nobody(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 60; seed++) {
        Rng rng = {seed};
        World world = {{(int)(seed % 5), BUDGET}, {{(int)(seed % 3)}}};
        for (uintptr_t step = 1; step <= STEPS; step++) {
            size_t i = rng_below(&rng, SLOTS);
            Ticket *ticket = &world.tickets[i];
            if (!ticket->group) {
                int64_t memory = rng_below(&rng, 8) == 0 ? BUDGET : 1 + (int64_t)rng_below(&rng, 20);
                *ticket = (Ticket){&world.groups[rng_below(&rng, 2)], NULL, memory, (void *)step};
                ticket->project = projects[rng_below(&rng, COUNT(projects))];
                world.passed_by[i] = 0;
                admission_add(&world.admission, ticket);
            } else if (ticket->running || rng_below(&rng, 500) == 0) {
                admission_remove(&world.admission, ticket);
                ticket->group = NULL;
            }
            admit_all(&world);
            check_bounds(&world);
        }
        admission_drop(&world.admission);
    }
}

static void projects_take_turns(void **state)
{
    (void)state;
    AUTO(admission_drop) Admission admission = {1, BUDGET};
    AdmissionGroup group = {0};
    static const char *const arrivals[] = {"a", "a", "a", "a", "b", "b", "c"};
    Ticket tickets[COUNT(arrivals)], *running = NULL;
    for (size_t i = 0; i < COUNT(arrivals); i++) {
        tickets[i] = (Ticket){&group, arrivals[i], 1};
        admission_add(&admission, &tickets[i]);
        running = running ? running : admission_next(&admission);
    }
    AUTO(buf_drop) Buf order = {0};
    for (; running; running = admission_next(&admission)) {
        buf_add(&order, running->project);
        admission_remove(&admission, running);
    }
    assert_string_equal(buf_text(&order), "abacaba");
}

static void only_what_needs_no_memory_passes_a_big_run(void **state)
{
    (void)state;
    AUTO(admission_drop) Admission admission = {0, BUDGET};
    AdmissionGroup local = {0}, jobs = {0};
    Ticket first = {&local, "a", 10}, big = {&local, "b", BUDGET}, small = {&local, "c", 10}, job = {&jobs, "a", 0};
    Ticket *arrivals[] = {&first, &big, &small, &job};
    for (size_t i = 0; i < COUNT(arrivals); i++)
        admission_add(&admission, arrivals[i]);
    assert_ptr_equal(admission_next(&admission), &first);
    assert_ptr_equal(admission_next(&admission), &job);
    assert_null(admission_next(&admission));
    assert_true(big.wait == WAIT_MEMORY && small.wait == WAIT_EARLIER_RUN);
    admission_remove(&admission, &first);
    assert_ptr_equal(admission_next(&admission), &big);
}

static void a_plugin_at_its_limit_holds_up_no_other(void **state)
{
    (void)state;
    AUTO(admission_drop) Admission admission = {0, BUDGET};
    AdmissionGroup slow = {1}, quick = {0};
    Ticket first = {&slow, "a", 60}, second = {&slow, "a", 60}, other = {&quick, "a", 10};
    admission_add(&admission, &first);
    admission_add(&admission, &second);
    assert_ptr_equal(admission_next(&admission), &first);
    admission_add(&admission, &other);
    assert_ptr_equal(admission_next(&admission), &other);
}

static void estimates_follow_earlier_peaks(void **state)
{
    (void)state;
    AUTO(peaks_drop) PeakHistory history = {0};
    assert_int_equal(peaks_estimate(&history, "a", 600 * MIB), 600 * MIB);
    assert_int_equal(peaks_estimate(&history, "a", 6 * GIB), 3 * GIB);
    peaks_record(&history, "a", 400 * MIB - 1);
    peaks_record(&history, "a", 10 * MIB);
    peaks_record(&history, "b", 40 * MIB - 1);
    assert_int_equal(peaks_estimate(&history, "a", GIB), 500 * MIB);
    assert_int_equal(peaks_estimate(&history, "b", GIB), 50 * MIB);
    assert_int_equal(peaks_estimate(&history, "new", GIB), 500 * MIB);
    assert_int_equal(peaks_estimate(&history, "a", 450 * MIB), 450 * MIB);
    assert_int_equal(budget_after_headroom(10 * GIB), 9 * GIB);
    assert_int_equal(budget_after_headroom(256 * MIB), 192 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_history_keeps_the_bounds_and_starves_nobody),
        cmocka_unit_test(projects_take_turns),
        cmocka_unit_test(only_what_needs_no_memory_passes_a_big_run),
        cmocka_unit_test(a_plugin_at_its_limit_holds_up_no_other),
        cmocka_unit_test(estimates_follow_earlier_peaks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
