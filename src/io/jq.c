/* The parent's side. A request is two lines, the program as a JSON string and the input; the reply is one line, a
 * FilterReply character followed by the output or a message. */
#include "io/jq.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "io/child.h"
#include "io/task.h"

/* The child limits its own CPU time. This is for one that is stopped or starved. */
#define SILENCE_LIMIT_MS (30 * SECOND_MS)

static struct {
    pid_t pid;
    int socket;
    Gate turn;
} worker = {.socket = -1, .turn = {.limit = 1}};

void filter_stop(void)
{
    if (worker.pid)
        child_kill(worker.pid);
    worker.pid = 0;
    fd_drop(&worker.socket);
}

static Error *start_worker(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno("socketpair");
    worker.socket = ends[0];
    AUTO(fd_drop) int theirs = ends[1];
    AUTO(strlist_drop) StrList argv = strlist_of("flotilla", FILTER_WORKER_COMMAND);
    /* None of ours, which jq's $ENV would show. A sanitizer must let an allocation fail, as libc does. */
    AUTO(strlist_drop)
    StrList env = strlist_of("ASAN_OPTIONS=allocator_may_return_null=1", "TSAN_OPTIONS=allocator_may_return_null=1");
    ChildSpec spec = {.argv = &argv, .program = "/proc/self/exe", .env = &env, .dir = "/"};
    const int fds[] = {theirs, theirs, -1};
    return child_spawn(&spec, fds, COUNT(fds), SIGKILL, &worker.pid);
}

static Error *explain_death(void)
{
    int status = 0;
    TRY(child_wait(worker.pid, SILENCE_LIMIT_MS, &status));
    worker.pid = 0;
    if (status == 128 + SIGPROF)
        return error_new(ERR_TIMEOUT, "the jq program ran for more than %d ms", FILTER_CPU_MS);
    if (status == FILTER_OUT_OF_MEMORY_STATUS)
        return error_new(ERR_TOO_LARGE, "the jq program used more than %d MiB of memory", FILTER_MEMORY_MIB);
    return error_new(ERR_FAILED, "the jq program crashed, with status %d", status);
}

static Error *exchange(Str request, Buf *reply)
{
    while (request.len > 0) {
        ssize_t sent = send(worker.socket, request.ptr, request.len, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0)
            request = (Str){request.ptr + sent, request.len - (size_t)sent};
        else if (errno == EAGAIN || errno == EINTR)
            TRY(task_wait_fd(worker.socket, true, SILENCE_LIMIT_MS));
        else
            return explain_death();
    }
    while (!str_ends(buf_view(reply), "\n")) {
        TRY(task_wait_fd(worker.socket, false, SILENCE_LIMIT_MS));
        ssize_t got = recv(worker.socket, buf_reserve(reply, 16 * KIB), 16 * KIB, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            return explain_death();
        buf_resize(reply, reply->len + (size_t)MAX(got, 0));
        if (reply->len > FILTER_OUTPUT_MIB * MIB)
            return error_new(ERR_TOO_LARGE, "the jq program's output is larger than %d MiB", FILTER_OUTPUT_MIB);
    }
    return NULL;
}

static bool worker_is_alive(void)
{
    char unused;
    return worker.pid && recv(worker.socket, &unused, 1, MSG_DONTWAIT | MSG_PEEK) < 0 && errno == EAGAIN;
}

Error *filter_run(const char *program, const json_t *input, json_t **out)
{
    TRY(gate_enter(&worker.turn));
    AUTO(gate_release) Gate *held = &worker.turn;
    AUTO(buf_drop) Buf request = {0};
    AUTO(buf_drop) Buf reply = {0};
    doc_write_string(&request, str_of(program));
    buf_add_char(&request, '\n');
    doc_write(&request, input);
    buf_add_char(&request, '\n');
    Error *err = NULL;
    if (!worker_is_alive()) {
        filter_stop();
        err = start_worker();
    }
    if (!err)
        err = exchange(buf_view(&request), &reply);
    if (err) {
        filter_stop(); /* its reply must not reach the next caller */
        if (err->kind == ERR_INVALID)
            err->kind = ERR_FAILED;
        return err;
    }
    const char *line = buf_text(&reply);
    Str body = str_trim(str_of(line + 1));
    if (*line == FILTER_OUTPUT)
        return doc_parse(body, out);
    return error_new(*line == FILTER_FAILED ? ERR_INVALID : ERR_FAILED, STR_FMT, STR_ARG(body));
}
