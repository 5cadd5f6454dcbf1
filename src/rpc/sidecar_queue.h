/* The repo-server's queue of plugin runs, which gives a stock sidecar the promises of Flotilla's own.
 *
 * A slot is held until the sidecar has answered. Equal calls share a run, which outlives them; a result that nobody is
 * waiting for is kept for the next equal call. Projects take turns. */
#pragma once

#include "rpc/sidecar.h"

typedef struct SidecarQueue SidecarQueue;

/* A limit of 0 admits all. timeout_ms bounds a run in a stock sidecar, which has no limit of its own. */
SidecarQueue *sidecar_queue_new(size_t limit, int64_t timeout_ms);
/* After its callers have returned, and before their sidecars are dropped. */
void sidecar_queue_drop(SidecarQueue **queue);

/* Waits. Keeps the contract of PluginProvider's generate. */
MUST_USE Error *sidecar_queue_generate(SidecarQueue *queue, Sidecar *sidecar, Parcel *parcel, const PluginCall *call,
                                       Buf *out);

/* Covers all that a sidecar's answer to the call depends on. content identifies the source. */
Digest sidecar_call_key(const Sidecar *sidecar, const char *content, const PluginCall *call);
