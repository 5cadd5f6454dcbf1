#include "plugin/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "budget/processes.h"
#include "io/child.h"
#include "plugin/cgroup.h"

enum {
    SAMPLE_MS = 10,      /* between looks at memory, for a run past half its limit */
    CALM_SAMPLE_MS = 25, /* for any other */
    GRACE_MS = 2000,     /* from SIGTERM to SIGKILL, for what a finished command left behind */
    ERRORS_KEPT = 4096,
};

typedef struct {
    const Supervision *order;
    Verdict *verdict;
    const char *cgroup;
    int signals, errors, errors_sink;
    int output;       /* -1 once every writer has closed it */
    bool keep_output; /* of the current command */
    size_t output_size;
    pid_t command; /* 0 once it has ended */
    bool childless;
    int64_t deadline, last_heard, next_sample;
} Watch;

static void condemn(Watch *watch, const char *cause)
{
    if (!watch->verdict->killed_for)
        watch->verdict->killed_for = cause;
}

static void reap(Watch *watch)
{
    int status = 0;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        if (pid == watch->command) {
            watch->verdict->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            watch->command = 0;
        }
    }
    watch->childless = pid < 0 && errno == ECHILD;
}

static void read_signals(Watch *watch)
{
    struct signalfd_siginfo info;
    while (read(watch->signals, &info, sizeof info) > 0) {
        if (info.ssi_signo != SIGCHLD)
            condemn(watch, "cancel");
    }
    reap(watch);
}

static bool read_errors(Watch *watch)
{
    Buf *errors = &watch->verdict->errors;
    ssize_t count = read(watch->errors, buf_reserve(errors, 64 * KIB), 64 * KIB);
    buf_resize(errors, errors->len + (size_t)MAX(count, 0));
    child_errors_shorten(errors, ERRORS_KEPT);
    return count > 0;
}

static Error *read_output(Watch *watch)
{
    char chunk[64 * KIB];
    ssize_t count = read(watch->output, chunk, sizeof chunk);
    if (count < 0)
        return errno == EINTR ? NULL : error_errno("reading the plugin's output");
    if (count == 0)
        fd_drop(&watch->output);
    watch->output_size += (size_t)count;
    if (watch->output_size > PLUGIN_MAX_OUTPUT)
        condemn(watch, "output");
    else if (watch->keep_output)
        return error_wrap(fd_write_all(watch->order->output_fd, (Str){chunk, (size_t)count}), "keeping its output");
    return NULL;
}

static void sample_memory(Watch *watch)
{
    int64_t started = clock_ms(), limit = watch->order->limits.of[PLUGIN_MEMORY];
    int64_t *peak = &watch->verdict->peak_memory;
    AUTO(vec_drop) PidList pids = processes_below_us();
    int64_t used = processes_memory(&pids, false);
    /* Forked processes share pages, so a sum that matters is checked by the slower count. */
    if (pids.len > 1 && (used > *peak + *peak / 8 || (limit && used > limit)))
        used = processes_memory(&pids, true);
    *peak = MAX(*peak, used);
    if (limit && used > limit)
        condemn(watch, "memory");
    int64_t now = clock_ms(), pause = limit && used > limit / 2 ? SAMPLE_MS : CALM_SAMPLE_MS;
    watch->next_sample = now + MAX(pause, MIN(now - started, 10 * pause));
}

/* Waits for the next event or sample, and attends to it. */
static Error *step(Watch *watch)
{
    const Lifeline *lifeline = &watch->order->lifeline;
    struct pollfd fds[] = {{watch->signals, POLLIN},
                           {watch->output, POLLIN},
                           {watch->errors, POLLIN},
                           {lifeline->fd, POLLIN},
                           {tracer_fd(watch->order->tracer), POLLIN}};
    int64_t pause = watch->next_sample - clock_ms();
    if (poll(fds, COUNT(fds), (int)MAX(pause, 0)) < 0 && errno != EINTR)
        return error_errno("poll");
    int64_t now = clock_ms();
    if (fds[0].revents)
        read_signals(watch);
    if (fds[1].revents)
        TRY(read_output(watch));
    if (fds[2].revents)
        read_errors(watch);
    if (fds[4].revents)
        tracer_drain(watch->order->tracer);
    if (fds[3].revents)
        watch->last_heard = now;
    if ((fds[3].revents && !lifeline->drain(lifeline->user)) ||
        (lifeline->leash_ms && now - watch->last_heard > lifeline->leash_ms))
        condemn(watch, "cancel");
    if (now >= watch->next_sample)
        sample_memory(watch);
    return NULL;
}

static _Noreturn void become_command(const Watch *watch, const StrList *argv, int output)
{
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(watch->errors_sink, STDERR_FILENO);
    Error *err = watch->cgroup ? cgroup_join(watch->cgroup) : NULL;
    if (!err && chdir(watch->order->dir) != 0)
        err = error_errno("entering the application's directory");
    if (!err) {
        environ = watch->order->env->items;
        execvp(argv->items[0], argv->items);
        err = error_errno("cannot run %s", argv->items[0]);
    }
    dprintf(STDERR_FILENO, "%s\n", err->message);
    _exit(127);
}

static Error *run_command(Watch *watch, const json_t *command)
{
    AUTO(strlist_drop) StrList argv = doc_to_strlist(command);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno("pipe");
    watch->output = ends[0];
    watch->output_size = 0;
    buf_drop(&watch->verdict->errors);
    watch->command = fork();
    if (watch->command == 0)
        become_command(watch, &argv, ends[1]);
    Error *err = watch->command < 0 ? error_errno("starting %s", argv.items[0]) : NULL;
    close(ends[1]);
    watch->childless = false;
    /* A background process that still holds the output may have manifests to add, and a partial render could prune. */
    while (!err && !watch->verdict->killed_for &&
           (watch->command || (watch->output >= 0 && watch->verdict->status == 0))) {
        err = step(watch);
        if (clock_ms() > watch->deadline)
            condemn(watch, "timeout");
    }
    fd_drop(&watch->output);
    /* One read takes all that a pipe holds. */
    read_errors(watch);
    return err;
}

static void signal_descendants(int number)
{
    AUTO(vec_drop) PidList pids = processes_below_us();
    for (size_t i = 0; i < pids.len; i++)
        kill(pids.items[i], number);
}

static void end_descendants(Watch *watch)
{
    reap(watch);
    if (!watch->childless && !watch->verdict->killed_for) {
        signal_descendants(SIGTERM);
        for (int64_t until = clock_ms() + GRACE_MS; !watch->childless && clock_ms() < until;) {
            if (error_discard(step(watch)) || watch->verdict->killed_for)
                break;
        }
    }
    while (!watch->childless) {
        signal_descendants(SIGKILL);
        poll(&(struct pollfd){watch->signals, POLLIN}, 1, SAMPLE_MS);
        read_signals(watch);
    }
}

static Error *take_charge(int *signals)
{
    static const int taken[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(taken); i++)
        sigaddset(&set, taken[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    *signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (*signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return error_errno("taking charge of the plugin's processes");
    return NULL;
}

Error *supervise(const Supervision *supervision, Verdict *verdict)
{
    AUTO(fd_drop) int signals = -1;
    TRY(take_charge(&signals));
    AUTO(cgroup_drop) char *cgroup = NULL;
    if (supervision->cgroup)
        TRY(cgroup_create(supervision->cgroup, &supervision->limits, &cgroup));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno("pipe");
    AUTO(fd_drop) int errors = ends[0], errors_sink = ends[1];
    fcntl(errors, F_SETFL, O_NONBLOCK);
    int64_t now = clock_ms();
    Watch watch = {supervision,
                   verdict,
                   cgroup,
                   signals,
                   errors,
                   errors_sink,
                   .output = -1,
                   .deadline = now + supervision->timeout_ms,
                   .last_heard = now,
                   .next_sample = now + SAMPLE_MS};
    Error *err = NULL;
    DOC_EACH(command, supervision->commands) {
        verdict->command = command_index;
        watch.keep_output = command_index + 1 == json_array_size(supervision->commands);
        err = run_command(&watch, command);
        if (err || verdict->killed_for || verdict->status != 0)
            break;
    }
    end_descendants(&watch);
    if (cgroup && cgroup_saw_oom_kill(cgroup)) {
        condemn(&watch, "memory");
        verdict->peak_memory = MAX(verdict->peak_memory, supervision->limits.of[PLUGIN_MEMORY]);
    }
    return err;
}

void verdict_drop(Verdict *verdict)
{
    buf_drop(&verdict->errors);
}
