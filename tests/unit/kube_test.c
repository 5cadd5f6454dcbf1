#include "base/clock.h"
#include "kube/server_url.h"
#include "kube/turns.h"
#include "unit/check.h"

static void every_form_of_server_url_is_taken(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"https://host:6443/", "{}", "https://host:6443"},
        {"https://host?account=a/b@c", "{}", "https://host"},
        {" HTTPS://host/k8s//clusters/./c-1/?a=1#b ", "{}", "https://host/k8s/clusters/c-1"},
        {"https://host#a", "{}", "https://host"},
        {"https://[::1]:6443", "{}", "https://[::1]:6443"},
        {"https://host/a%2Fb/c@d", "{}", "https://host/a%2Fb/c@d"},
        {"host:6443?a", "{'token':'t'}", "https://host:6443"},
        {"127.0.0.1:8001", "{'token':''}", "http://127.0.0.1:8001"},
        {"https://me:p%40ss@host", "{}", "https://host", "{'username':'me','password':'p@ss'}"},
        {"https://me:secret@host", "{'token':'t'}", "https://host"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *cluster = json_pack("{s:s}", "server", cases[i][0]), *user = test_json(cases[i][1]);
        assert_ok(kube_server_url_settle(cluster, user));
        assert_string_equal(doc_str(cluster, "server"), cases[i][2]);
        assert_json(user, cases[i][3] ? cases[i][3] : cases[i][1]);
    }
    static const char *const refused[] = {"ftp://host", "https://", "https://me:secret@host:port", "https://a b"};
    for (size_t i = 0; i < COUNT(refused); i++) {
        json_auto_t *cluster = json_pack("{s:s}", "server", refused[i]), *user = json_object();
        AUTO(error_drop) Error *err = kube_server_url_settle(cluster, user);
        assert_true(error_is(err, ERR_INVALID) && !strstr(err->message, "secret"));
    }
}

/* One Application's requests, none of which is answered until it is told. */
typedef struct {
    Turns *turns;
    size_t count, sent;
    Signal answered;
} Sender;

static void send_one(void *user, size_t index)
{
    (void)index;
    Sender *sender = user;
    AUTO(turn_drop) Turn *turn = NULL;
    if (error_discard(turn_take(sender->turns, &turn)))
        return;
    sender->sent++;
    error_discard(signal_wait(&sender->answered, NO_TIMEOUT));
}

static void send_all(void *user)
{
    Sender *sender = user;
    error_discard(task_each(sender->count, sender->count, send_one, sender));
}

static void settle(void)
{
    for (int turn = 0; turn < 10; turn++)
        assert_ok(task_sleep(1));
}

TASK_TEST(a_latecomer_goes_before_a_family_with_a_long_queue)
{
    AUTO(turns_drop) Turns turns = {4, HOUR_MS};
    Sender greedy = {&turns, 100}, modest = {&turns, 2};
    AUTO(task_drop) Task *first = task_start(send_all, &greedy);
    settle();
    AUTO(task_drop) Task *second = task_start(send_all, &modest);
    settle();
    assert_true(greedy.sent == 4 && modest.sent == 0);
    signal_wake_all(&greedy.answered);
    settle();
    assert_true(greedy.sent == 6 && modest.sent == 2);
}

TASK_TEST(stalled_requests_hold_up_only_their_own_family)
{
    AUTO(turns_drop) Turns turns = {4, 20};
    Sender stuck = {&turns, 100}, other = {&turns, 1};
    AUTO(task_drop) Task *first = task_start(send_all, &stuck);
    while (stuck.sent < 4)
        assert_ok(task_sleep(1));
    AUTO(task_drop) Task *second = task_start(send_all, &other);
    while (other.sent == 0)
        assert_ok(task_sleep(1));
    assert_ok(task_sleep(50));
    assert_int_equal(stuck.sent, 4);
}

TASK_TEST(a_server_that_answers_nothing_gets_a_bounded_number_of_requests)
{
    AUTO(turns_drop) Turns turns = {48, 1};
    Sender sender = {&turns, 1};
    AUTO(task_group_drop) TaskGroup families = {0};
    for (int i = 0; i < 200; i++)
        task_spawn(&families, send_all, &sender);
    while (sender.sent < TURNS_MAX_UNDER_WAY)
        assert_ok(task_sleep(1));
    settle();
    assert_int_equal(sender.sent, TURNS_MAX_UNDER_WAY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_server_url_is_taken),
        cmocka_unit_test(a_latecomer_goes_before_a_family_with_a_long_queue),
        cmocka_unit_test(stalled_requests_hold_up_only_their_own_family),
        cmocka_unit_test(a_server_that_answers_nothing_gets_a_bounded_number_of_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
