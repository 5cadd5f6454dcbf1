#include "io/child.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/map.h"
#include "io/loop.h"
#include "io/task.h"

#define DEFAULT_MAX_OUTPUT (256 * MIB)
#define KEPT_ERRORS (16 * KIB)
#define QUOTED_ERRORS (2 * KIB)
enum { MAX_PASSED_FDS = 16 };

void child_result_drop(ChildResult *result)
{
    buf_drop(&result->output);
    buf_drop(&result->errors);
}

void child_errors_shorten(Buf *errors, size_t size)
{
    if (errors->len <= size)
        return;
    size_t head = size / 4;
    memmove(errors->data + head, errors->data + errors->len - (size - head), size - head);
    memset(errors->data + head, '.', 3);
    buf_resize(errors, size);
}

void child_env_inherit(StrList *env, const char *const *names)
{
    for (; *names; names++)
        if (getenv(*names))
            strlist_addf(env, "%s=%s", *names, getenv(*names));
}

static char *find_on_path(const char *name, const char *search)
{
    if (strchr(name, '/'))
        return text_dup(name);
    Str rest = str_of(search ? search : "/usr/local/bin:/usr/bin:/bin");
    for (Str dir; str_next(&rest, ':', &dir);) {
        AUTO_FREE char *path = text_printf(STR_FMT "/%s", STR_ARG(dir), name);
        /* A relative entry would be looked up in the child's directory, which holds users' files. */
        if (str_starts(dir, "/") && access(path, X_OK) == 0 && !fs_is_dir(path))
            return MOVE(path);
    }
    return NULL;
}

char *child_find_program(const char *name)
{
    return find_on_path(name, getenv("PATH"));
}

/* Borrows the entries that no later one of the same name overrides. */
static char **effective_env(const StrList *env)
{
    AUTO(map_drop) Map by_name = {0};
    for (size_t i = 0; env && i < env->len; i++) {
        AUTO_FREE char *name = str_dup((Str){env->items[i], strcspn(env->items[i], "=")});
        map_put(&by_name, name, env->items[i]);
    }
    char **entries = mem_new(map_count(&by_name) + 1, sizeof *entries), **next = entries;
    for (MapIter it = map_iter(&by_name); map_next(&it);)
        *next++ = it.value;
    return entries;
}

static const char *search_path(char *const *env)
{
    for (; *env; env++)
        if (text_starts(*env, "PATH="))
            return *env + strlen("PATH=");
    return getenv("PATH");
}

typedef struct {
    const char *program, *dir;
    char **argv, **env;
    int fds[MAX_PASSED_FDS];
    int fd_count, death_signal;
    size_t max_data;
    pid_t parent;
    int report; /* a pipe, on which the child sends its Failure */
} Launch;

typedef struct {
    int code; /* an errno; 0: the program runs */
    bool bad_dir;
} Failure;

static void close_from(int first)
{
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
    struct rlimit limit = {.rlim_cur = 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    for (int fd = first; (rlim_t)fd < MIN(limit.rlim_cur, 65536); fd++)
        close(fd);
}

/* Two rounds, so that placing one descriptor cannot overwrite another's source. The report goes after the last. */
static bool place_descriptors(Launch *launch)
{
    int count = launch->fd_count, report = fcntl(launch->report, F_DUPFD_CLOEXEC, count + 1);
    if (report < 0)
        return false;
    launch->report = report;
    for (int i = 0; i < count; i++)
        if ((launch->fds[i] = fcntl(launch->fds[i], F_DUPFD_CLOEXEC, count + 1)) < 0)
            return false;
    for (int i = 0; i < count; i++)
        if (dup2(launch->fds[i], i) < 0)
            return false;
    if (dup3(report, count, O_CLOEXEC) < 0)
        return false;
    launch->report = count;
    close_from(count + 1);
    return true;
}

/* Runs in the child on our memory, so it makes system calls and nothing else. */
static Failure launch_exec(Launch *launch)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    setpgid(0, 0);
    if (launch->death_signal && (prctl(PR_SET_PDEATHSIG, launch->death_signal) != 0 || getppid() != launch->parent))
        return (Failure){ESRCH};
    if (launch->max_data && setrlimit(RLIMIT_DATA, &(struct rlimit){launch->max_data, launch->max_data}) != 0)
        return (Failure){errno};
    if (!place_descriptors(launch))
        return (Failure){errno};
    if (launch->dir && chdir(launch->dir) != 0)
        return (Failure){errno, .bad_dir = true};
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(launch->program, launch->argv, launch->env);
    return (Failure){errno};
}

/* posix_spawn cannot ask for a death signal, and fork would copy our page tables for every helm call. */
static pid_t launch_fork(Launch *launch)
{
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    pid_t pid = vfork();
    if (pid == 0) {
        Failure failure = launch_exec(launch);
        _exit(write(launch->report, &failure, sizeof failure) < 0 ? 126 : 127);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
    return pid;
}

/* The failure comes by pipe and not in memory, because ThreadSanitizer and emulators turn vfork into fork. */
static Failure launch_start(Launch *launch, pid_t *pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (Failure){errno};
    launch->report = ends[1];
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t started = launch_fork(launch);
    Failure failure = {started < 0 ? errno : 0};
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    if (TEMP_FAILURE_RETRY(read(ends[0], &failure, sizeof failure)) > 0)
        TEMP_FAILURE_RETRY(waitpid(started, NULL, 0));
    close(ends[0]);
    if (!failure.code)
        *pid = started;
    return failure;
}

Error *child_spawn(const ChildSpec *spec, const int *fds, size_t fd_count, int death_signal, pid_t *pid)
{
    if (spec->argv->len == 0 || fd_count > MAX_PASSED_FDS)
        return error_new(ERR_INVALID, "starting a program: no command, or too many descriptors");
    const char *name = spec->program ? spec->program : spec->argv->items[0];
    AUTO_FREE char **env = effective_env(spec->env);
    AUTO_FREE char *program = find_on_path(name, search_path(env));
    if (!program)
        return error_new(ERR_NOT_FOUND, "%s is not on PATH: install it, or add its directory to PATH", name);

    AUTO(fd_drop) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    Launch launch = {.program = program,
                     .dir = spec->dir,
                     .argv = spec->argv->items,
                     .env = env,
                     .fd_count = (int)MAX(fd_count, 3),
                     .death_signal = death_signal,
                     .max_data = spec->max_data,
                     .parent = getpid()};
    for (size_t i = 0; i < (size_t)launch.fd_count; i++)
        launch.fds[i] = i < fd_count && fds[i] >= 0 ? fds[i] : null;

    Failure failure = launch_start(&launch, pid);
    if (!failure.code)
        return NULL;
    errno = failure.code;
    return failure.bad_dir ? error_errno("starting %s in %s", name, spec->dir) : error_errno("starting %s", name);
}

static bool has_exited(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

static int reap(pid_t pid)
{
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return 255;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static Signal children_changed;

static void on_child_signal(evutil_socket_t number, short what, void *user)
{
    (void)number, (void)what, (void)user;
    signal_wake_all(&children_changed);
}

/* Waits until the child has exited or *give_up is set, and leaves it unreaped, so that its id stays taken. */
static Error *wait_for_exit(pid_t pid, int64_t timeout_ms, const bool *give_up)
{
    static struct event *watcher;
    if (!watcher) {
        watcher = evsignal_new(loop_base(), SIGCHLD, on_child_signal, NULL);
        event_add(watcher, NULL);
    }
    int64_t deadline = clock_ms() + timeout_ms;
    while (!has_exited(pid) && !*give_up)
        TRY(signal_wait(&children_changed, timeout_ms > 0 ? MAX(deadline - clock_ms(), 0) : NO_TIMEOUT));
    return NULL;
}

Error *child_wait(pid_t pid, int64_t timeout_ms, int *status)
{
    TRY(wait_for_exit(pid, timeout_ms, &(bool){false}));
    *status = reap(pid);
    return NULL;
}

static int kill_and_reap(pid_t pid)
{
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
    return reap(pid);
}

void child_kill(pid_t pid)
{
    if (pid > 0)
        kill_and_reap(pid);
}

/* One of the child's output streams, read as it arrives. */
typedef struct {
    int ends[2];
    struct event *event;
    Buf *into;
    size_t limit;
    bool may_shorten, overflowed;
    const ChildSpec *observed; /* set for standard output */
    pid_t pid;
} Capture;

static void tell_observer(const Capture *capture)
{
    if (capture->observed && capture->observed->observe)
        capture->observed->observe(capture->observed->user, capture->pid, capture->into->len);
}

/* Reads a bounded amount, so that endless output cannot hold the loop. Tells whether more may be there now. */
static bool capture_read(Capture *capture)
{
    enum { CHUNK = 64 * 1024 };
    int available = 0;
    ioctl(capture->ends[0], FIONREAD, &available);
    size_t room = (size_t)MIN(MAX(available, 1), CHUNK);
    ssize_t got = read(capture->ends[0], buf_reserve(capture->into, room), room);
    if (got > 0)
        buf_resize(capture->into, capture->into->len + (size_t)got);
    if (capture->may_shorten)
        child_errors_shorten(capture->into, capture->limit);
    capture->overflowed = capture->into->len > capture->limit;
    if (got == 0 || capture->overflowed)
        event_del(capture->event);
    if (capture->overflowed)
        signal_wake_all(&children_changed);
    return got > 0 && !capture->overflowed;
}

static void on_output(evutil_socket_t fd, short what, void *user)
{
    (void)fd, (void)what;
    capture_read(user);
    tell_observer(user);
}

static Error *capture_open(Capture *capture)
{
    if (pipe2(capture->ends, O_CLOEXEC) != 0 || fcntl(capture->ends[0], F_SETFL, O_NONBLOCK) != 0)
        return error_errno("creating a pipe");
    capture->event = event_new(loop_base(), capture->ends[0], EV_READ | EV_PERSIST, on_output, capture);
    event_add(capture->event, NULL);
    return NULL;
}

/* Takes what a pipe can hold at most: a descendant that left the group may still be writing. */
static void capture_drain(Capture *capture)
{
    for (int reads = 0; capture->event && reads < 64 && capture_read(capture); reads++)
        continue;
}

static void capture_drop(Capture *capture)
{
    if (capture->event)
        event_free(capture->event);
    fd_drop(&capture->ends[0]);
    fd_drop(&capture->ends[1]);
}

static Error *open_input(Str input, int *fd)
{
    if (input.len == 0)
        return NULL;
    *fd = memfd_create("input", MFD_CLOEXEC);
    if (*fd < 0)
        return error_errno("preparing input");
    TRY(fd_write_all(*fd, input));
    lseek(*fd, 0, SEEK_SET);
    return NULL;
}

Error *child_run(const ChildSpec *spec, ChildResult *result)
{
    if (task_is_cancelled())
        return task_sleep(0);
    AUTO(fd_drop) int input = -1;
    AUTO(capture_drop)
    Capture output = {
        .ends = {-1, -1}, .into = &result->output, .limit = spec->max_output ? spec->max_output : DEFAULT_MAX_OUTPUT};
    AUTO(capture_drop)
    Capture errors = {.ends = {-1, -1}, .into = &result->errors, .limit = KEPT_ERRORS, .may_shorten = true};
    TRY(open_input(spec->input, &input));
    TRY(capture_open(&errors));
    if (!spec->output_path)
        TRY(capture_open(&output));
    else if ((output.ends[1] = open(spec->output_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        return error_errno("creating %s", spec->output_path);

    pid_t pid = 0;
    TRY(child_spawn(spec, (int[]){input, output.ends[1], errors.ends[1]}, 3, SIGKILL, &pid));
    fd_drop(&output.ends[1]);
    fd_drop(&errors.ends[1]);
    output.observed = spec;
    output.pid = pid;
    tell_observer(&output);
    AUTO(error_drop) Error *err = wait_for_exit(pid, spec->timeout_ms, &output.overflowed);
    result->status = kill_and_reap(pid);
    capture_drain(&output);
    capture_drain(&errors);
    output.pid = 0;
    tell_observer(&output);

    const char *name = path_base(spec->argv->items[0]);
    if (error_is(err, ERR_TIMEOUT))
        return error_new(ERR_TIMEOUT, "%s did not finish within %s", name, duration_format(spec->timeout_ms).text);
    if (!err && output.overflowed)
        return error_new(ERR_TOO_LARGE, "%s printed more than the limit of %zu bytes", name, output.limit);
    return MOVE(err);
}

Error *child_output(const ChildSpec *spec, Buf *output)
{
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(child_run(spec, &result));
    if (result.status != 0) {
        buf_consume(&result.errors, result.errors.len - MIN(result.errors.len, QUOTED_ERRORS));
        Str said = str_trim(buf_view(&result.errors));
        Error *err = error_new(ERR_FAILED, "%s failed with exit status %d: " STR_FMT, path_base(spec->argv->items[0]),
                               result.status, STR_ARG(said));
        err->code = result.status;
        return err;
    }
    if (output && !output->data) {
        *output = result.output;
        result.output = (Buf){0};
    } else if (output) {
        buf_append(output, buf_view(&result.output));
    }
    return NULL;
}
