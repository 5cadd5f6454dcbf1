#include "plugin/link.h"

#include <sys/socket.h>

#include "base/fs.h"
#include "io/task.h"
#include "unit/check.h"

typedef struct {
    const LinkIdentity *identity;
    int fd;
    Link *link;
} Runner;

static void accept_agent(void *user)
{
    Runner *runner = user;
    assert_ok(link_accept(runner->identity, runner->fd, task_wait_fd, &runner->link));
}

/* Sent as an empty file, it would pass for a render without manifests. */
TASK_TEST(a_file_that_cannot_be_read_is_not_sent)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    AUTO(link_identity_drop) LinkIdentity *identity = NULL;
    assert_ok(link_identity_new(&identity));
    Runner runner = {identity, ends[0]};
    AUTO(task_drop) Task *accepting = task_start(accept_agent, &runner);
    AUTO(link_drop) Link *agent = NULL;
    assert_ok(link_connect(link_identity_fingerprint(identity), ends[1], task_wait_fd, &agent));
    while (!runner.link)
        assert_ok(task_sleep(1));

    AUTO(temp_dir_drop) char *dir = NULL;
    assert_ok(temp_dir_new(temp_root(), "link-", &dir));
    AUTO_FREE char *path = path_join(dir, "output");
    json_auto_t *message = json_object(), *without_file = NULL, *with_file = NULL;
    assert_error(link_send_with_file(agent, message, path), ERR_NOT_FOUND, path);
    assert_ok(link_send_with_file(agent, message, NULL));
    assert_ok(link_receive(runner.link, KIB, &without_file));
    assert_json(without_file, "{'size':0}");
    assert_ok(fs_write(path, STR("abc"), 0600));
    assert_ok(link_send_with_file(agent, message, path));
    assert_ok(link_receive(runner.link, KIB, &with_file));
    assert_json(with_file, "{'size':3}");
    link_drop(&runner.link);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_cannot_be_read_is_not_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
