/* Calls to one plugin sidecar, Argo CD's or Flotilla's. */
#pragma once

#include "io/grpc.h"
#include "io/task.h"
#include "plugin/provider.h"
#include "rpc/packed_source.h"

/* A note beside each socket tells a repo-server that restarts which sidecars to expect, and whether they discover. That
 * directory lasts as long as the Pod, and a Pod's sidecars are fixed. */
#define SIDECAR_NOTE_SUFFIX ".known"

typedef struct {
    char *path;
    GrpcClient *client;
    char *dialled; /* the incarnation that the client last turned to */
    /* What the last sidecar_greet learned, and from which incarnation; NULL before the first. */
    char *incarnation;
    bool discovers; /* true until it is known not to */
    bool noted;     /* its note has existed */
    bool wants_git_env, is_flotilla, keeps_packs;
    Gate sending_packs;
} Sidecar;

Sidecar *sidecar_new(const char *socket_path);
void sidecar_drop(Sidecar **sidecar);

/* Its socket is gone, and somebody has deleted its note too. */
bool sidecar_was_removed(const Sidecar *sidecar);

/* A text that changes whenever a sidecar starts on that socket; empty if there is none. Released with free(). */
char *sidecar_incarnation(const char *socket_path);
/* Learns the plugin's configuration. Waits, unless it is known. */
MUST_USE Error *sidecar_greet(Sidecar *sidecar);

/* Waits. Sends the archive with all that the call says. */
MUST_USE Error *sidecar_upload(Sidecar *sidecar, const GrpcMethod *method, const PackedSource *archive,
                               const PluginCall *call, int64_t timeout_ms, json_t **reply);
