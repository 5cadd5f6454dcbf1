#include "io/pool.h"

#include <semaphore.h>
#include <stdatomic.h>

#include "io/task.h"
#include "unit/check.h"

/* Work that ends only when the loop lets it, so that a test in which the loop waits for it hangs. */
typedef struct {
    sem_t may_end;
    atomic_bool began;
    bool owned, released;
    Error *result;
} Work;

static Error *block(void *user)
{
    Work *work = user;
    work->began = true;
    sem_wait(&work->may_end);
    return error_new(ERR_FAILED, "a result that nobody wants");
}

static void release(void *user)
{
    ((Work *)user)->released = true;
}

static void run(void *user)
{
    Work *work = user;
    work->result = work->owned ? pool_run_owned(block, work, release) : pool_run(block, work);
}

static Task *start(Work *work)
{
    sem_init(&work->may_end, 0, 0);
    Task *task = task_start(run, work);
    while (!work->began)
        assert_ok(task_sleep(1));
    return task;
}

TASK_TEST(work_that_owns_its_data_is_abandoned_at_once)
{
    Work work = {.owned = true};
    Task *task = start(&work);
    task_drop(&task);
    assert_error(work.result, ERR_CANCELLED, "");
    assert_false(work.released);
    sem_post(&work.may_end);
    while (!work.released)
        assert_ok(task_sleep(1));
    pool_stop();
}

TASK_TEST(a_task_that_lent_its_stack_unwinds_when_the_work_ends)
{
    Work work = {0};
    Task *task = start(&work);
    assert_false(task_try_drop(&task));
    assert_ok(task_sleep(5));
    assert_null(work.result);
    sem_post(&work.may_end);
    while (!task_is_finished(task))
        assert_ok(task_sleep(1));
    assert_error(work.result, ERR_CANCELLED, "");
    assert_true(task_try_drop(&task));
    pool_stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_that_owns_its_data_is_abandoned_at_once),
        cmocka_unit_test(a_task_that_lent_its_stack_unwinds_when_the_work_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
