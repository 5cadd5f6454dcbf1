/* The repo-server's limit on plugin runs, in all sidecars together. Projects take turns, and a run for a new commit
 * takes the place of its Application's waiting one. */
#pragma once

#include <jansson.h>
#include <sys/queue.h>

#include "io/task.h"

/* Valid when zeroed but for the limit, of which 0 admits all. Must not move while in use. */
typedef struct {
    size_t limit, running;
    LIST_HEAD(, SidecarTicket) waiting; /* the latest first */
    json_t *last_turns;                 /* by Project, until the queue is idle: when it last started a run */
    json_int_t turn;
} SidecarQueue;

/* Waits. env is the call's. On success the caller must leave. ERR_CONFLICT: a later run took this one's place. */
MUST_USE Error *sidecar_queue_enter(SidecarQueue *queue, const char *plugin, const json_t *env);
void sidecar_queue_leave(SidecarQueue *queue);

/* Appends the plugin's waiting runs, in the order in which they will start, to the array of those that wait in its
 * sidecar (see plugin_host_snapshot). */
void sidecar_queue_describe(const SidecarQueue *queue, const char *plugin, json_t *waiting);
