#include "io/task.h"
#include "rpc/sidecar_queue.h"
#include "unit/check.h"

/* A run is written as three letters: its Project, its Application and its commit. A "!" raises its priority. */
typedef struct {
    SidecarQueue queue;
    StrList runs;
    Buf order;
    Buf foretold; /* the Applications that waited, in the order described, when the first run ended */
    size_t inside, peak;
} Story;

typedef struct {
    Story *story;
    size_t index;
} Turn;

static Error *take_turn(void *user)
{
    const Turn *turn = user;
    Story *story = turn->story;
    buf_printf(&story->order, "%s%s", story->order.len ? " " : "", story->runs.items[turn->index]);
    story->inside++;
    story->peak = MAX(story->peak, story->inside);
    assert_ok(task_sleep(5));
    json_auto_t *waiting = json_array();
    if (turn->index == 0)
        sidecar_queue_describe(&story->queue, "plugin", waiting);
    DOC_EACH(item, waiting)
        buf_add(&story->foretold, doc_str(item, "application"));
    story->inside--;
    return NULL;
}

static void run_one(void *user, size_t index)
{
    Story *story = user;
    const char *run = story->runs.items[index];
    json_auto_t *env = json_pack("{s:s#, s:s#, s:s#}", "ARGOCD_APP_PROJECT_NAME", run, 1, "ARGOCD_APP_NAME", run + 1, 1,
                                 "ARGOCD_APP_REVISION", run + 2, 1);
    PluginCall call = {.env = env, .priority = run[3] == '!'};
    AUTO(error_drop) Error *err = sidecar_queue_run(&story->queue, "plugin", &call, take_turn, &(Turn){story, index});
    assert_true(!err || err->kind == ERR_CONFLICT);
}

TASK_TEST(runs_start_in_a_fair_order)
{
    static const struct {
        int limit;
        size_t peak;
        const char *arrivals, *order, *foretold;
    } cases[] = {
        {1, 1, "Pa1 Pb1 Pc1", "Pa1 Pb1 Pc1", "bc"},
        {1, 1, "Pa1 Pb1 Pc1 Qd1 Qe1", "Pa1 Qd1 Pb1 Pc1 Qe1", "dbce"},
        {1, 1, "Pa1 Pb1 Pc1 Pb2 Pa2", "Pa1 Pb2 Pc1 Pa2", "bca"},
        {1, 1, "Pa1 Pb1 Pb1", "Pa1 Pb1 Pb1", "bb"},
        {1, 1, "Pa1 Pb1 Qc1 Pd1!", "Pa1 Pd1! Qc1 Pb1", "dcb"},
        {2, 2, "Pa1 Pb1 Pc1 Pd1", "Pa1 Pb1 Pc1 Pd1", "cd"},
        {0, 3, "Pa1 Pb1 Pc1", "Pa1 Pb1 Pc1", ""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Story story = {.queue.line.limit = cases[i].limit, .runs = strlist_split(str_of(cases[i].arrivals), ' ')};
        assert_ok(task_each(story.runs.len, story.runs.len, run_one, &story));
        assert_string_equal(buf_text(&story.order), cases[i].order);
        assert_string_equal(buf_text(&story.foretold), cases[i].foretold);
        buf_drop(&story.foretold);
        assert_int_equal(story.peak, cases[i].peak);
        assert_int_equal(story.queue.line.running, 0);
        strlist_drop(&story.runs);
        buf_drop(&story.order);
    }
}

static Error *run_for_ever(void *unused)
{
    (void)unused;
    return signal_wait(&(Signal){0}, NO_TIMEOUT);
}

static void call_in_vain(void *queue)
{
    assert_error(sidecar_queue_run(queue, "plugin", &(PluginCall){0}, run_for_ever, NULL), ERR_CANCELLED, "");
}

TASK_TEST(a_cancelled_run_gives_back_its_place)
{
    for (int first = 0; first < 2; first++) {
        SidecarQueue queue = {.line.limit = 1};
        Task *callers[] = {task_start(call_in_vain, &queue), task_start(call_in_vain, &queue)};
        while (queue.line.tickets.len < 2)
            assert_ok(task_sleep(0));
        task_drop(&callers[first]);
        task_drop(&callers[!first]);
        assert_true(queue.line.running == 0 && queue.line.tickets.len == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(runs_start_in_a_fair_order),
                                       cmocka_unit_test(a_cancelled_run_gives_back_its_place)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
