#include <signal.h>
#include <stdlib.h>

#include "base/fs.h"
#include "io/child.h"
#include "io/pool.h"
#include "io/task.h"
#include "unit/check.h"

typedef struct {
    Gate gate;
    Buf order;
    size_t inside, peak;
    ErrorKind ended_with;
    bool started;
} Scene;

static void wait_for_ever(void *user)
{
    Scene *scene = user;
    scene->started = true;
    AUTO_FREE char *held = text_dup("leaks unless the task unwinds");
    AUTO(error_drop) Error *err = signal_wait(&(Signal){0}, NO_TIMEOUT);
    scene->ended_with = err->kind;
    assert_error(task_sleep(60000), ERR_CANCELLED, "cancelled");
}

TASK_TEST(dropping_a_task_unwinds_it_at_once)
{
    Scene scene = {0};
    Task *task = task_start(wait_for_ever, &scene);
    assert_false(scene.started);
    while (!scene.started)
        assert_ok(task_sleep(0));
    task_drop(&task);
    assert_int_equal(scene.ended_with, ERR_CANCELLED);
}

TASK_TEST(a_group_runs_even_bodies_that_had_not_started)
{
    Scene scene = {0};
    TaskGroup group = {0};
    task_spawn(&group, wait_for_ever, &scene);
    task_group_drop(&group);
    assert_int_equal(scene.ended_with, ERR_CANCELLED);
    assert_int_equal(group.count, 0);
}

static void pass_gate(void *user, size_t index)
{
    Scene *scene = user;
    assert_ok(gate_enter(&scene->gate));
    AUTO(gate_release) Gate *held = &scene->gate;
    buf_printf(&scene->order, "%zu", index);
    scene->inside++;
    scene->peak = MAX(scene->peak, scene->inside);
    assert_ok(task_sleep(2));
    scene->inside--;
}

TASK_TEST(a_gate_admits_in_order_up_to_its_limit)
{
    Scene scene = {.gate = {.limit = 2}};
    assert_ok(task_each(8, 5, pass_gate, &scene));
    assert_string_equal(buf_text(&scene.order), "01234567");
    assert_int_equal(scene.peak, 2);
    assert_int_equal(scene.gate.inside + scene.gate.waiting, 0);
    buf_drop(&scene.order);
}

static void wait_at_gate(void *user)
{
    assert_error(gate_enter(user), ERR_CANCELLED, "cancelled");
}

TASK_TEST(a_place_handed_to_a_cancelled_task_is_not_lost)
{
    Gate gate = {.limit = 1};
    assert_ok(gate_enter(&gate));
    Task *task = task_start(wait_at_gate, &gate);
    while (gate.waiting == 0)
        assert_ok(task_sleep(0));
    gate_leave(&gate);
    task_drop(&task);
    assert_int_equal(gate.inside + gate.waiting, 0);
}

static Error *double_or_fail(void *user)
{
    int *value = user;
    *value *= 2;
    return *value < 0 ? error_new(ERR_INVALID, "negative") : NULL;
}

TASK_TEST(the_pool_returns_results_and_errors)
{
    int value = 21;
    assert_ok(pool_run(double_or_fail, &value));
    assert_int_equal(value, 42);
    assert_error(pool_run(double_or_fail, &(int){-1}), ERR_INVALID, "negative");
    pool_stop();
}

static Error *run_script(const char *script, ChildSpec spec, Buf *output)
{
    AUTO(strlist_drop) StrList argv = strlist_of("sh", "-c", script);
    AUTO(strlist_drop) StrList env = strlist_of("A=first", "PATH=/usr/bin:/bin", "A=second");
    spec.argv = &argv;
    spec.env = &env;
    return child_output(&spec, output);
}

TASK_TEST(a_child_gets_its_input_and_only_its_environment)
{
    setenv("OURS", "secret", 1);
    AUTO(buf_drop) Buf output = {0};
    assert_ok(run_script("cat; echo \" $A$OURS $PWD\"", (ChildSpec){.input = STR("in"), .dir = "/"}, &output));
    assert_string_equal(buf_text(&output), "in second /\n");
}

TASK_TEST(each_way_a_child_fails_has_its_error)
{
    assert_error(run_script("echo why >&2; exit 3", (ChildSpec){0}, NULL), ERR_FAILED, "exit status 3: why");
    assert_error(run_script("sleep 60", (ChildSpec){.timeout_ms = 50}, NULL), ERR_TIMEOUT, "within 50ms");
    assert_error(run_script("yes", (ChildSpec){.max_output = MIB}, NULL), ERR_TOO_LARGE, "1048576 bytes");
    assert_error(run_script("", (ChildSpec){.program = "no-such-tool"}, NULL), ERR_NOT_FOUND, "not on PATH");
    assert_error(run_script("", (ChildSpec){.dir = "/no/such/dir"}, NULL), ERR_NOT_FOUND, "/no/such/dir");
}

TASK_TEST(a_program_that_cannot_be_executed_is_not_an_exit_status)
{
    assert_error(run_script("", (ChildSpec){.program = "/dev/null"}, NULL), ERR_DENIED, "starting /dev/null");
}

TASK_TEST(a_child_inherits_no_descriptor_but_its_own)
{
    AUTO(buf_drop) Buf output = {0};
    assert_ok(run_script("ls /proc/$$/fd; true", (ChildSpec){0}, &output));
    assert_string_equal(buf_text(&output), "0\n1\n2\n");
}

TASK_TEST(the_last_of_each_name_wins_in_a_large_environment)
{
    enum { NAMES = 20000 };
    AUTO(strlist_drop) StrList argv = strlist_of("env");
    AUTO(strlist_drop) StrList env = {0};
    AUTO(buf_drop) Buf expected = {0};
    AUTO(buf_drop) Buf output = {0};
    for (int i = 0; i < 2 * NAMES; i++)
        strlist_addf(&env, "V%d=%d", i % NAMES, i / NAMES);
    for (int i = 0; i < NAMES; i++)
        buf_printf(&expected, "V%d=1\n", i);
    assert_ok(child_output(&(ChildSpec){.argv = &argv, .env = &env}, &output));
    assert_true(str_eq(buf_view(&output), buf_view(&expected)));
}

TASK_TEST(a_background_grandchild_does_not_hold_up_the_result)
{
    AUTO(buf_drop) Buf output = {0};
    assert_ok(run_script("sleep 600 & echo done", (ChildSpec){.timeout_ms = 60000}, &output));
    assert_string_equal(buf_text(&output), "done\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dropping_a_task_unwinds_it_at_once),
        cmocka_unit_test(a_group_runs_even_bodies_that_had_not_started),
        cmocka_unit_test(a_gate_admits_in_order_up_to_its_limit),
        cmocka_unit_test(a_place_handed_to_a_cancelled_task_is_not_lost),
        cmocka_unit_test(the_pool_returns_results_and_errors),
        cmocka_unit_test(a_child_gets_its_input_and_only_its_environment),
        cmocka_unit_test(each_way_a_child_fails_has_its_error),
        cmocka_unit_test(a_program_that_cannot_be_executed_is_not_an_exit_status),
        cmocka_unit_test(a_child_inherits_no_descriptor_but_its_own),
        cmocka_unit_test(the_last_of_each_name_wins_in_a_large_environment),
        cmocka_unit_test(a_background_grandchild_does_not_hold_up_the_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
