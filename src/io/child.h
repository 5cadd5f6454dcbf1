/* Child processes: an argv and an explicit environment, never a shell. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/str.h"

typedef struct {
    const StrList *argv;     /* argv[0] is looked up on env's PATH, else on ours */
    const char *program;     /* if set, what is executed in place of argv[0] */
    const StrList *env;      /* all of the environment; of two equal names the later wins */
    const char *dir;         /* NULL: ours */
    Str input;               /* standard input; empty is /dev/null */
    int64_t timeout_ms;      /* 0: none */
    size_t max_output;       /* of standard output; 0: 256 MiB */
    const char *output_path; /* if set, standard output goes to this new file, uncapped */
    size_t max_data;         /* its RLIMIT_DATA; 0: ours */
    /* Optional, for child_run: told of the child, whenever its output has grown, and with a pid of 0 of its end. */
    void (*observe)(void *user, pid_t pid, size_t output_size);
    void *user;
} ChildSpec;

typedef struct {
    int status; /* the exit status, or 128 + the signal */
    Buf output; /* standard output */
    Buf errors; /* standard error, shortened to 16 KiB */
} ChildResult;
void child_result_drop(ChildResult *result);

/* Waits for the child, which has a process group of its own. The group is killed when the child ends, at the timeout
 * (ERR_TIMEOUT), past max_output (ERR_TOO_LARGE) and on cancellation; the child also dies with us. A program that is
 * not installed is ERR_NOT_FOUND. Any exit status is success. *result, zeroed by the caller, is filled in every case.
 */
MUST_USE Error *child_run(const ChildSpec *spec, ChildResult *result);
/* The same, but a status other than 0 is ERR_FAILED, with that code and the end of standard error. output may be NULL.
 */
MUST_USE Error *child_output(const ChildSpec *spec, Buf *output);

/* For callers that talk to a child or supervise it themselves. Uses the spec's argv, program, env, dir and max_data.
 * fds become the child's descriptors 0, 1, 2 and so on, -1 being /dev/null; it inherits no other. It gets death_signal
 * when we die. */
MUST_USE Error *child_spawn(const ChildSpec *spec, const int *fds, size_t fd_count, int death_signal, pid_t *pid);
/* Waits for that child and reaps it. On ERR_TIMEOUT or ERR_CANCELLED it is still there. */
MUST_USE Error *child_wait(pid_t pid, int64_t timeout_ms, int *status);
/* Kills its process group and reaps it, without waiting on the loop. */
void child_kill(pid_t pid);

/* Cuts the middle out of a long standard error. The end has the cause, and the start shows whether what follows is a
 * quotation that must not be shown. */
void child_errors_shorten(Buf *errors, size_t size);

/* Copies those of our variables, named in a NULL-terminated list, that are set. */
void child_env_inherit(StrList *env, const char *const *names);
/* Finds an executable on our PATH; NULL if there is none. The result is released with free(). */
char *child_find_program(const char *name);
