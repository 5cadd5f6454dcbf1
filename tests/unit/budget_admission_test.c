#include "budget/admission.h"

#include "base/hash.h"
#include "unit/check.h"

enum { PLACES = 24, STEPS = 3000, BUDGET = 100 };

static const char *const projects[] = {"a", "b", "c", "d"};

typedef struct {
    Admission admission;
    AdmissionGroup groups[2];
    Ticket tickets[PLACES]; /* group is NULL for one that is not in the queue */
    int passed_by[PLACES];
} World;

static Ticket *next(Admission *admission)
{
    int64_t left = BUDGET;
    for (size_t i = 0; i < admission->tickets.len; i++)
        left -= admission->tickets.items[i]->running ? admission->tickets.items[i]->memory.likely : 0;
    return admission_next(admission, (MemoryRoom){left, -1});
}

static void check_bounds(const World *world)
{
    int running = 0, in_first = 0, waiting = 0;
    int64_t memory = 0;
    for (size_t i = 0; i < PLACES; i++) {
        const Ticket *ticket = &world->tickets[i];
        running += ticket->running;
        waiting += ticket->group && !ticket->running;
        in_first += ticket->running && ticket->group == &world->groups[0];
        memory += ticket->running ? ticket->memory.likely : 0;
    }
    assert_true(!world->admission.limit || running <= world->admission.limit);
    assert_true(!world->groups[0].limit || in_first <= world->groups[0].limit);
    assert_true(memory <= BUDGET);
    assert_true(running > 0 || waiting == 0);
}

static void admit_all(World *world)
{
    for (Ticket *started; (started = next(&world->admission));) {
        for (size_t i = 0; i < PLACES; i++) {
            const Ticket *ticket = &world->tickets[i];
            if (!ticket->group || ticket->running || ticket->group != started->group)
                continue;
            /* However many arrive later, a run is passed by a bounded number. */
            assert_true(++world->passed_by[i] <= PLACES * (int)COUNT(projects));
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
        World world = {{(int)(seed % 5)}, {{(int)(seed % 3)}}};
        for (uintptr_t step = 1; step <= STEPS; step++) {
            size_t i = rng_below(&rng, PLACES);
            Ticket *ticket = &world.tickets[i];
            if (!ticket->group) {
                int64_t memory = rng_below(&rng, 8) == 0 ? BUDGET : 1 + (int64_t)rng_below(&rng, 20);
                *ticket = (Ticket){&world.groups[rng_below(&rng, 2)], NULL, {memory}, (void *)step};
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
    AUTO(admission_drop) Admission admission = {1};
    AdmissionGroup group = {0};
    static const char *const arrivals[] = {"a", "a", "a", "a", "b", "b", "c"};
    Ticket tickets[COUNT(arrivals)], *running = NULL;
    for (size_t i = 0; i < COUNT(arrivals); i++) {
        tickets[i] = (Ticket){&group, arrivals[i], {1}};
        admission_add(&admission, &tickets[i]);
        running = running ? running : next(&admission);
    }
    AUTO(buf_drop) Buf order = {0};
    for (; running; running = next(&admission)) {
        buf_add(&order, running->project);
        admission_remove(&admission, running);
    }
    assert_string_equal(buf_text(&order), "abacaba");
}

static void only_what_needs_no_memory_passes_a_big_run(void **state)
{
    (void)state;
    AUTO(admission_drop) Admission admission = {0};
    AdmissionGroup local = {0}, jobs = {0};
    Ticket first = {&local, "a", {10}}, big = {&local, "b", {BUDGET}}, small = {&local, "c", {10}},
           job = {&jobs, "a", {0}};
    Ticket *arrivals[] = {&first, &big, &small, &job};
    for (size_t i = 0; i < COUNT(arrivals); i++)
        admission_add(&admission, arrivals[i]);
    assert_ptr_equal(next(&admission), &first);
    assert_ptr_equal(next(&admission), &job);
    assert_null(next(&admission));
    assert_true(big.wait == WAIT_MEMORY && small.wait == WAIT_EARLIER_RUN);
    admission_remove(&admission, &first);
    assert_ptr_equal(next(&admission), &big);
}

static void a_plugin_at_its_limit_holds_up_no_other(void **state)
{
    (void)state;
    AUTO(admission_drop) Admission admission = {0};
    AdmissionGroup slow = {1}, quick = {0};
    Ticket first = {&slow, "a", {60}}, second = {&slow, "a", {60}}, other = {&quick, "a", {10}};
    admission_add(&admission, &first);
    admission_add(&admission, &second);
    assert_ptr_equal(next(&admission), &first);
    admission_add(&admission, &other);
    assert_ptr_equal(next(&admission), &other);
}

static void a_higher_priority_goes_first_but_not_for_ever(void **state)
{
    (void)state;
    AUTO(admission_drop) Admission admission = {1};
    AdmissionGroup group = {0};
    Ticket patient = {&group, "a", {1}}, urgent[2 * ADMISSION_MAX_PASSES];
    admission_add(&admission, &patient);
    for (size_t i = 0; i < COUNT(urgent); i++) {
        urgent[i] = (Ticket){&group, i % 2 ? "a" : "b", {1}, .priority = 1};
        admission_add(&admission, &urgent[i]);
    }
    int passes = 0;
    for (Ticket *started; (started = next(&admission)) != &patient; passes++)
        admission_remove(&admission, started);
    assert_int_equal(passes, ADMISSION_MAX_PASSES);
}

static void a_run_that_is_put_back_is_next(void **state)
{
    (void)state;
    AUTO(admission_drop) Admission admission = {0};
    AdmissionGroup group = {0};
    Ticket old = {&group, "a", {50}}, young = {&group, "a", {50}}, later = {&group, "b", {10}};
    admission_add(&admission, &old);
    admission_add(&admission, &young);
    assert_true(next(&admission) && next(&admission));
    admission_add(&admission, &later);
    admission_put_back(&admission, &young);
    young.memory.likely = BUDGET;
    assert_null(next(&admission));
    admission_remove(&admission, &old);
    assert_ptr_equal(next(&admission), &young);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_history_keeps_the_bounds_and_starves_nobody),
        cmocka_unit_test(projects_take_turns),
        cmocka_unit_test(only_what_needs_no_memory_passes_a_big_run),
        cmocka_unit_test(a_plugin_at_its_limit_holds_up_no_other),
        cmocka_unit_test(a_higher_priority_goes_first_but_not_for_ever),
        cmocka_unit_test(a_run_that_is_put_back_is_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
