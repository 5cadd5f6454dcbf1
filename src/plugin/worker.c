#include "plugin/worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "budget/processes.h"
#include "io/child.h"
#include "io/task.h"
#include "plugin/order.h"

/* The worker reads its order from ORDER_FD, and has a socket as CHANNEL_FD: beats come in, and the report goes out. */
enum { ORDER_FD = STDIN_FILENO, CHANNEL_FD = STDOUT_FILENO, STOP_WAIT_MS = 2000 };

static bool drain_channel(void *user)
{
    (void)user;
    char beats[64];
    return read(CHANNEL_FD, beats, sizeof beats) > 0;
}

/* Appends until the end of the file, or until a socket has nothing more for now. True at the end. */
static bool read_available(int fd, Buf *out)
{
    ssize_t count;
    while ((count = read(fd, buf_reserve(out, 16 * KIB), 16 * KIB)) > 0)
        buf_resize(out, out->len + (size_t)count);
    bool ended = count == 0 || (errno != EAGAIN && errno != EINTR);
    buf_resize(out, out->len);
    return ended;
}

int worker_main(int argc, char **argv)
{
    AUTO(buf_drop) Buf text = {0};
    if (argc == 2)
        read_available(ORDER_FD, &text);
    json_auto_t *order = doc_load(buf_view(&text));
    if (!order) {
        fprintf(stderr, WORKER_COMMAND " is started by flotilla itself\n");
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    /* If the container runs out of memory after all, the kernel should pick a run and spare the server. */
    error_discard(fs_write("/proc/self/oom_score_adj", STR("1000"), 0));
    json_auto_t *report = order_carry_out(order, argv[1], &(Lifeline){CHANNEL_FD, .drain = drain_channel});
    AUTO_FREE char *answer = doc_dump(report);
    if (error_discard(fd_write_all(CHANNEL_FD, str_of(answer)))) {
        error_discard(fs_remove_tree(argv[1]));
        return 1;
    }
    return 0;
}

static Error *spawn(const json_t *order, const char *dir, int channel, pid_t *pid)
{
    /* An order can hold credentials, so it travels in memory. */
    AUTO(fd_drop) int order_fd = memfd_create("order", MFD_CLOEXEC);
    if (order_fd < 0)
        return error_errno("memfd_create");
    AUTO_FREE char *text = doc_dump(order);
    TRY(fd_write_all(order_fd, str_of(text)));
    lseek(order_fd, 0, SEEK_SET);
    AUTO(strlist_drop) StrList argv = strlist_of("flotilla", WORKER_COMMAND, dir), env = {0};
    if (doc_bool(order, "inheritEnv"))
        env = strlist_from((const char *const *)environ);
    else
        child_env_inherit(&env, (const char *const[]){"LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", NULL});
    ChildSpec spec = {.argv = &argv, .program = "/proc/self/exe", .env = &env};
    return child_spawn(&spec, (const int[]){order_fd, channel, STDERR_FILENO}, 3, SIGTERM, pid);
}

static Error *await_report(int channel, const int64_t *lease_end, Buf *text)
{
    while (!read_available(channel, text)) {
        if (lease_end && clock_ms() > *lease_end)
            return error_new(ERR_UNAVAILABLE, "the run was stopped because its Lease could not be renewed");
        if (lease_end)
            send(channel, "", 1, MSG_NOSIGNAL);
        Error *err = task_wait_fd(channel, false, lease_end ? LIFELINE_BEAT_MS : NO_TIMEOUT);
        if (err && err->kind != ERR_TIMEOUT)
            return err;
        error_drop(&err);
    }
    return NULL;
}

/* Blocks the loop, since a cancelled task cannot wait. The worker needs milliseconds to kill a run. */
static void stop(pid_t pid, int channel, const char *dir)
{
    kill(pid, SIGTERM);
    bool left = poll(&(struct pollfd){channel, POLLRDHUP}, 1, STOP_WAIT_MS) > 0;
    child_kill(pid);
    if (!left)
        processes_kill_strays(dir);
}

Error *worker_run(const json_t *order, const char *dir, Claim *claim, const int64_t *lease_end, json_t **report)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return error_errno("socketpair");
    AUTO(fd_drop) int channel = ends[0], far_end = ends[1];
    json_auto_t *leashed = json_copy((json_t *)order);
    if (lease_end)
        doc_set_take(leashed, "leashMs", json_integer(LIFELINE_LEASH_MS));
    pid_t pid = 0;
    TRY(error_wrap(spawn(leashed, dir, far_end, &pid), "starting a plugin worker"));
    fd_drop(&far_end);
    claim_follow(claim, pid, SIGTERM, 0);
    AUTO(buf_drop) Buf text = {0};
    int status = 0;
    Error *err = await_report(channel, lease_end, &text);
    if (!err)
        err = child_wait(pid, NO_TIMEOUT, &status);
    if (err)
        stop(pid, channel, dir);
    claim_follow(claim, 0, 0, 0);
    TRY(err);
    json_t *parsed = doc_load(buf_view(&text));
    if (!parsed || status != 0) {
        json_decref(parsed);
        processes_kill_strays(dir);
        return error_new(ERR_FAILED, "the process that supervised the run ended with status %d%s", status,
                         status == 128 + SIGKILL ? ": the container may have run out of memory" : "");
    }
    claim_note_peak(claim, MAX(doc_int(parsed, "peak"), 1));
    *report = parsed;
    return NULL;
}
