/* The repo-server's limit on plugin runs, in all sidecars together. They wait in the order of budget/admission.h, and a
 * run for a new commit takes the place of its Application's waiting one. */
#pragma once

#include "budget/admission.h"
#include "plugin/provider.h"

/* Valid when zeroed but for line.limit, of which 0 admits all. Must not move while in use. */
typedef struct {
    Admission line;
    AdmissionGroup all;
} SidecarQueue;

/* Waits for the call's turn, and returns the result of run. ERR_CONFLICT: a later call took this one's place. */
MUST_USE Error *sidecar_queue_run(SidecarQueue *queue, const char *plugin, const PluginCall *call,
                                  Error *(*run)(void *user), void *user);

/* Appends the plugin's waiting runs, in the order in which they will start, to the array of those that wait in its
 * sidecar (see plugin_host_snapshot). */
void sidecar_queue_describe(const SidecarQueue *queue, const char *plugin, json_t *waiting);
