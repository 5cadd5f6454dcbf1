/* Runs a plugin's commands and answers for every process they start.
 *
 * Only for a process that does nothing else (a worker, or a Job's agent): it blocks, becomes the subreaper of all its
 * descendants, so that a double fork cannot leave its sight, and takes over SIGCHLD, SIGTERM, SIGINT and SIGHUP. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"
#include "model/plugin_limits.h"
#include "plugin/tracer.h"

#define PLUGIN_MAX_OUTPUT (100 * MIB)

/* The connection to whoever wants the run. When it closes, or is silent for leash_ms, the run is killed. */
typedef struct {
    int fd;
    int64_t leash_ms;          /* 0: silence is fine */
    bool (*drain)(void *user); /* reads what has arrived; false once it has closed */
    void *user;
} Lifeline;

typedef struct {
    const json_t *commands; /* argvs, run in turn until one fails; only the last one's output is kept */
    const char *dir;
    const StrList *env;
    int output_fd;
    int64_t timeout_ms;
    PluginLimits limits; /* memory by the watchdog, and both memory and CPU by the cgroup */
    const char *cgroup;  /* the delegated parent, or NULL */
    Lifeline lifeline;
    Tracer *tracer; /* to keep drained, or NULL */
} Supervision;

typedef struct {
    int64_t peak_memory;
    const char *killed_for; /* "memory", "timeout", "output", "cancel", or NULL */
    int status;             /* of the last command that ran: its exit status, or 128 + the signal */
    Buf errors;             /* its standard error, shortened */
    size_t command;         /* its index */
} Verdict;

/* Returns once no descendant is left. An error is a failure of our own; the plugin's are in *verdict, zeroed before. */
MUST_USE Error *supervise(const Supervision *supervision, Verdict *verdict);
void verdict_drop(Verdict *verdict);
