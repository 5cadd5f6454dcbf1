/* The controller's queue, with passes that wait until the test lets them end. */
#include "controller/queue.h"

#include <unistd.h>

#include "io/task.h"
#include "unit/check.h"

enum { ITEMS = 26, NEVER_MS = 600000, STALL_MS = 20, BACKGROUND_MS = 1500, MOST_POLLS = 2000 };

typedef struct {
    char name;
    QueueItem *item;
    Peers peers;
    bool blocked, closed, renders;
} Owner;

static struct {
    Queue *queue;
    Owner owners[ITEMS];
    Buf begun; /* the name of each pass */
    size_t running, most_running;
    Signal unblocked;
} rig;

static Peers peers_of(void *owner)
{
    return ((Owner *)owner)->peers;
}

static bool begin(void *user)
{
    const Owner *owner = user;
    if (owner->closed)
        return false;
    buf_add_char(&rig.begun, owner->name);
    rig.running++;
    rig.most_running = MAX(rig.most_running, rig.running);
    return true;
}

static void run(void *user)
{
    Owner *owner = user;
    queue_note_rendering(owner->item, owner->renders);
    while (owner->blocked && !error_discard(signal_wait(&rig.unblocked, NO_TIMEOUT)))
        continue;
}

static void end(void *owner, bool cancelled)
{
    (void)owner, (void)cancelled;
    rig.running--;
}

static void start(size_t workers, int64_t stall_ms)
{
    memset(&rig, 0, sizeof rig);
    rig.queue = queue_new(&(QueueSpec){workers, stall_ms, BACKGROUND_MS, peers_of, begin, run, end});
    for (int i = 0; i < ITEMS; i++)
        rig.owners[i] = (Owner){(char)('a' + i), queue_add(rig.queue, &rig.owners[i]), {1, 2}};
}

static void stop(void)
{
    for (int i = 0; i < ITEMS; i++)
        queue_remove(&rig.owners[i].item);
    assert_int_equal(rig.running, 0);
    queue_drop(&rig.queue);
    buf_drop(&rig.begun);
}

static Owner *owner(char name)
{
    return &rig.owners[name - 'a'];
}

static void wake(const char *names, Priority priority)
{
    for (; *names; names++)
        queue_wake(owner(*names)->item, priority);
}

static void block(const char *names, bool blocked)
{
    for (; *names; names++)
        owner(*names)->blocked = blocked;
    signal_wake_all(&rig.unblocked);
}

static void expect_begun(const char *names)
{
    for (int polls = 0; rig.begun.len < strlen(names) && polls < MOST_POLLS; polls++)
        assert_ok(task_sleep(5));
    assert_ok(task_sleep(5));
    assert_string_equal(buf_text(&rig.begun), names);
}

TASK_TEST(items_go_by_priority_and_once)
{
    start(1, NEVER_MS);
    wake("d", PRIORITY_BACKGROUND);
    wake("bcb", PRIORITY_NORMAL);
    wake("e", PRIORITY_COMMIT);
    wake("c", PRIORITY_URGENT);
    wake("c", PRIORITY_NORMAL);
    assert_int_equal(queue_place(owner('b')->item), 3);
    assert_int_equal(queue_place(owner('d')->item), 0);
    expect_begun("cebd");
    stop();
}

TASK_TEST(a_wake_during_a_pass_brings_one_more)
{
    start(4, NEVER_MS);
    block("a", true);
    wake("a", PRIORITY_NORMAL);
    expect_begun("a");
    wake("aaa", PRIORITY_NORMAL);
    expect_begun("a");
    block("a", false);
    expect_begun("aa");
    assert_int_equal(rig.most_running, 1);
    stop();
}

TASK_TEST(only_urgent_items_go_beyond_the_workers)
{
    start(2, NEVER_MS);
    block("abcdefgh", true);
    wake("abc", PRIORITY_NORMAL);
    expect_begun("ab");
    wake("defgh", PRIORITY_URGENT);
    expect_begun("abdefg");
    queue_release_worker(owner('d')->item);
    expect_begun("abdefgh");
    stop();
}

TASK_TEST(a_restart_cancels_the_pass_and_a_refusal_drops_the_wake)
{
    start(2, NEVER_MS);
    block("a", true);
    owner('b')->closed = true;
    wake("ab", PRIORITY_NORMAL);
    expect_begun("a");
    assert_int_equal(queue_length(rig.queue, PRIORITY_NORMAL), 0);
    queue_restart(owner('a')->item);
    expect_begun("aa");
    assert_int_equal(rig.most_running, 1);
    stop();
}

/* Leaves all but z overdue in the background, in a burst of requests. The loop does not turn meanwhile. */
static void start_with_overdue_background(void)
{
    start(ITEMS, NEVER_MS);
    wake("abcdefghijklmnopqrstuvwxy", PRIORITY_BACKGROUND);
    usleep(BACKGROUND_MS * 1000);
    queue_delay_background(rig.queue);
    assert_false(queue_is_busy(rig.queue));
}

TASK_TEST(requests_for_others_do_not_starve_the_background)
{
    start_with_overdue_background();
    wake("z", PRIORITY_NORMAL);
    assert_ok(task_sleep(5));
    assert_int_equal(queue_length(rig.queue, PRIORITY_BACKGROUND), 0);
    stop();
}

TASK_TEST(the_background_waits_for_a_burst_that_is_working_through_it)
{
    start_with_overdue_background();
    wake("bcdefghijklmnopqrstuvwxy", PRIORITY_NORMAL);
    assert_true(queue_is_busy(rig.queue));
    expect_begun("bcdefghijklmnopqrstuvwxy");
    expect_begun("bcdefghijklmnopqrstuvwxya");
    stop();
}

static void expect_z_to_overtake(Peers healthy, bool renders)
{
    start(2, STALL_MS);
    block("abcdefghijklmnopqrstuvwxy", true);
    for (int i = 0; i < ITEMS; i++)
        rig.owners[i].renders = renders;
    owner('z')->peers = healthy;
    wake("abcdefghijklmnopqrstuvwxyz", PRIORITY_NORMAL);
    for (int polls = 0; rig.begun.len < 3 && polls < MOST_POLLS; polls++)
        assert_ok(task_sleep(5));
    assert_true(text_starts(buf_text(&rig.begun), "abz"));
    stop();
}

TASK_TEST(a_hung_cluster_or_repository_holds_up_no_other)
{
    expect_z_to_overtake((Peers){.cluster = 9, .repository = 2}, false);
    expect_z_to_overtake((Peers){.cluster = 1, .repository = 9}, true);
}

TASK_TEST(passes_that_hang_on_one_cluster_are_bounded)
{
    start(2, STALL_MS);
    block("abcdefghijklmnopqrstuvwxy", true);
    wake("abcdefghijklmnopqrstuvwxy", PRIORITY_NORMAL);
    expect_begun("abcdefghijklmnopq");
    owner('z')->peers.cluster = 9;
    wake("z", PRIORITY_NORMAL);
    expect_begun("abcdefghijklmnopqz");
    stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_go_by_priority_and_once),
        cmocka_unit_test(a_wake_during_a_pass_brings_one_more),
        cmocka_unit_test(only_urgent_items_go_beyond_the_workers),
        cmocka_unit_test(a_restart_cancels_the_pass_and_a_refusal_drops_the_wake),
        cmocka_unit_test(requests_for_others_do_not_starve_the_background),
        cmocka_unit_test(the_background_waits_for_a_burst_that_is_working_through_it),
        cmocka_unit_test(a_hung_cluster_or_repository_holds_up_no_other),
        cmocka_unit_test(passes_that_hang_on_one_cluster_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
