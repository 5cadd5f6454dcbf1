/* One piece of plugin work, as it is handed to a worker process or a Job's agent, and the report that comes back.
 * Both are JSON objects.
 *
 * Order:  appPath, keepModes, isRender, isTraced, isOnlyTry, env {}, inheritEnv, timeoutMs, leashMs, memory, cpu,
 * cgroup, and one of commands [[argv]...], with manifests true if the output is to be checked and turned into JSON
 * lines; pattern and deep, to look for a file; manifests alone, for output that is already there. Report: error (our
 * own failure, or a bad source), found, peak, killedFor, status, stderr, command, badOutput, and trace
 * (plugin/tracer.h).
 *
 * The work happens in a directory that holds these files. */
#pragma once

#include "plugin/supervisor.h"

#define ORDER_SOURCE "source.tar"
#define ORDER_HISTORY "history" /* a directory of Git objects, for the source's .git to borrow */
#define ORDER_PACKS ORDER_HISTORY "/pack"
#define ORDER_LISTING "listing" /* of the source: plugin/listing.h */
#define ORDER_READS "reads"
#define ORDER_OUTPUT "output"
#define ORDER_MANIFESTS "manifests"

/* Does the work and returns the report. It removes all that the plugin wrote, and with isOnlyTry the source's archive.
 * Blocks, and takes the process over as supervise does. */
json_t *order_carry_out(const json_t *order, const char *dir, const Lifeline *lifeline);

/* What went wrong, in words for the Application's owner; NULL if nothing did. memory_advice ends an OOM message. */
MUST_USE Error *order_report_error(const json_t *order, const json_t *report, const char *memory_advice);
