#include <sys/socket.h>

#include "base/fs.h"
#include "io/socket.h"
#include "io/task.h"
#include "rpc/redis.h"
#include "unit/check.h"

typedef struct {
    int listener, connection;
    const char *reply;
} Server;

static void answer_once(void *user)
{
    Server *server = user;
    assert_ok(task_wait_fd(server->listener, false, NO_TIMEOUT));
    server->connection = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    assert_ok(fd_write_all(server->connection, str_of(server->reply)));
}

TASK_TEST(a_refused_login_quotes_no_part_of_the_password)
{
    static const struct {
        const char *reply, *cause;
    } cases[] = {
        {"-WRONGPASS invalid username-password pair\r\n", "WRONGPASS"},
        {"-ERR hunter2-and-more is wrong\r\n", "refused"},
        {"-ERR unknown command 'AUTH', with args beginning with: 'hunter2-an' \r\n", "refused"},
    };
    AUTO(temp_dir_drop) char *dir = NULL;
    assert_ok(temp_dir_new(temp_root(), "redis", &dir));
    AUTO_FREE char *address = text_printf("unix:%s/redis.sock", dir);
    for (size_t i = 0; i < COUNT(cases); i++) {
        Server server = {-1, -1, cases[i].reply};
        assert_ok(socket_listen(address, &server.listener));
        AUTO(task_drop) Task *task = task_start(answer_once, &server);
        AUTO(redis_drop) Redis *redis = NULL;
        Error *err = redis_connect(&(RedisOptions){address, .password = "hunter2-and-more"}, &redis);
        assert_null(err ? strstr(err->message, "hunter2") : NULL);
        assert_error(err, ERR_UNAVAILABLE, cases[i].cause);
        fd_drop(&server.connection);
        fd_drop(&server.listener);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_refused_login_quotes_no_part_of_the_password)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
