/* What each instance's last successful run was given, read and printed. For a plugin with `inputs: traced` that may
 * answer a later call; for the others it only serves people and the order of the queue. Nothing here outlives the
 * process, since the plugin's programs may change with a restart. Thread: the loop's only. */
#pragma once

#include "plugin/request.h"

typedef struct LastRuns LastRuns;
/* dir is made when it is first needed, on the file system of the runs. */
LastRuns *last_runs_new(const char *dir);
void last_runs_drop(LastRuns **runs);

/* False if that is not known. */
bool last_runs_directory_changed(const LastRuns *runs, const PluginRequest *request);

/* For a traced plugin. dir is an order's, with the source's listing. If the last result still holds, it is put there as
 * the manifests, and the outcome says so; if not, the outcome may say why. Waits. */
MUST_USE Error *last_runs_reuse(LastRuns *runs, const PluginRequest *request, const char *dir, PluginOutcome *outcome);

typedef struct {
    const Plugin *plugin;
    const PluginRequest *request;
    const char *dir;
    const json_t *trace; /* of the report; may be NULL */
    int64_t started_ms;
} FinishedRun;
/* Takes note of a success. It may add advice, and what was read, to the outcome. Waits. */
void last_runs_record(LastRuns *runs, const FinishedRun *run, PluginOutcome *outcome);
