/* The insides of a PluginHost, shared by host.c, intake.c, probe.c, queue.c, report.c and cluster.c. */
#pragma once

#include "budget/budget.h"
#include "io/shared_work.h"
#include "plugin/execution.h"
#include "plugin/last_runs.h"
#include "plugin/workdir.h"

struct PluginRunner {
    PluginHost *host;
    Plugin *plugin;
    AdmissionGroup group, discovery, announcement;
};

struct PluginHost {
    Workdir *workdir;
    PackStore *packs;
    LastRuns *last_runs;
    int64_t max_age_ms;
    char *cgroup;
    bool inherit_env, is_one_off;
    VEC(PluginRunner *) runners; /* in name order */
    PluginCluster *cluster;
    PluginProvider provider;

    WorkTable runs;
};

typedef struct {
    SharedWork shared;
    PluginRunner *runner;
    PluginRequest request;
    Claim claim;
    bool has_started;
    int64_t since; /* when it last began to wait, began to run, or ended */
    Execution execution;
    PluginOutcome outcome;
    char *dir;
    char *order; /* as text, which is smaller while it waits */

    bool error_seen;
    unsigned failures; /* of this key, in a row */
    int64_t retry_at;
} Run;

/* Adds to an order what a command needs in order to run on this machine. memory may be 0. */
void host_complete_order(const PluginHost *host, json_t *order, int64_t memory, int64_t cpu);

/* A call that has been checked and read. Valid when zeroed. */
typedef struct {
    PluginRequest request;
    char *dir; /* an order's, with the source in it; NULL until that is needed */
} Intake;
void intake_drop(Intake *intake);
/* Both wait. */
MUST_USE Error *intake_read(PluginRunner *runner, const PluginCall *call, Intake *out);
/* Gives it all that a run needs on disk. */
MUST_USE Error *intake_stage(PluginRunner *runner, const PluginCall *call, Intake *intake);

void queue_open(PluginHost *host);
/* Kills what runs, and forgets everything. */
void queue_close(PluginHost *host);

/* Metrics and log lines. */
void report_start(const Run *run, int64_t waited_ms);
void report_end(const Run *run, const Error *err, int64_t ran_ms);
void report_superseded(const Run *run);
void report_reused(const PluginRunner *runner, const PluginRequest *request);
void report_shared(const Run *run);
void report_collect(void *host, Buf *out);
