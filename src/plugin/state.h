/* The insides of a PluginHost, shared by host.c, probe.c, queue.c, report.c and cluster.c. */
#pragma once

#include "io/loop.h"
#include "io/task.h"
#include "plugin/admission.h"
#include "plugin/budget.h"
#include "plugin/execution.h"
#include "plugin/workdir.h"

struct PluginRunner {
    PluginHost *host;
    Plugin *plugin;
    AdmissionGroup group;
    PeakHistory peaks;
    Gate discovery, announcement; /* lanes of their own, apart from the queue */
};

struct PluginHost {
    Workdir *workdir;
    char *cgroup;
    bool inherit_env, is_one_off;
    int64_t ceiling;             /* where even a run without a limit is killed, before the kernel kills the container */
    VEC(PluginRunner *) runners; /* in name order */
    PluginCluster *cluster;
    PluginProvider provider;

    Admission admission;
    Map runs; /* by key: the runs that a call may join, or take the outcome of */
    TaskGroup running;
    Timer *expiry;
    bool closing;
};

typedef enum { RUN_QUEUED, RUN_RUNNING, RUN_ENDED } RunState;

typedef struct {
    PluginRunner *runner;
    PluginRequest request;
    RunState state;
    int64_t since; /* when it entered that state */
    Ticket ticket;
    Execution execution;
    char *dir;
    char *order; /* as text, which is smaller while it waits */

    int callers;
    Signal ended;
    bool listed; /* in PluginHost.runs */

    Error *error;
    bool error_seen;
    unsigned failures; /* of this key, in a row */
    int64_t retry_at;
} Run;

/* Adds to an order what a command needs in order to run on this machine. memory may be 0. */
void host_complete_order(const PluginHost *host, json_t *order, int64_t memory, int64_t cpu);

/* Kills what runs, and forgets everything. */
void queue_close(PluginHost *host);

/* Metrics and log lines. */
void report_start(const Run *run, int64_t waited_ms);
void report_end(const Run *run, int64_t ran_ms);
void report_superseded(const Run *run);
void report_shared(const Run *run);
void report_collect(void *host, Buf *out);
