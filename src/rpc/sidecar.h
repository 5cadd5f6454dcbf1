/* Calls to one plugin sidecar, Argo CD's or Flotilla's. */
#pragma once

#include "base/archive.h"
#include "io/grpc.h"
#include "plugin/provider.h"

/* A packed source in a file without a name, so that nothing is left after a crash. Counted by reference. */
typedef struct {
    int fd;
    ArchiveSummary summary;
    size_t references;
} Parcel;

/* Waits. */
MUST_USE Error *parcel_pack(const char *dir, const StrList *exclusions, const char *temp_dir, Parcel **out);
Parcel *parcel_ref(Parcel *parcel);
void parcel_drop(Parcel **parcel);

typedef struct {
    char *path;
    GrpcClient *client;
    char *dialled; /* the incarnation that the client last turned to */
    /* Known after sidecar_greet, and kept while the socket file is the same. */
    char *incarnation;
    bool discovers, wants_git_env, is_flotilla;
} Sidecar;

Sidecar *sidecar_new(const char *socket_path);
void sidecar_drop(Sidecar **sidecar);

/* A text that changes whenever a sidecar starts on that socket; empty if there is none. Released with free(). */
char *sidecar_incarnation(const char *socket_path);
/* Learns the plugin's configuration. Waits, unless it is known. */
MUST_USE Error *sidecar_greet(Sidecar *sidecar);

/* Waits. Sends the parcel with the call's app_path, env, git_env and fresh. */
MUST_USE Error *sidecar_upload(Sidecar *sidecar, const GrpcMethod *method, const Parcel *parcel, const PluginCall *call,
                               int64_t timeout_ms, json_t **reply);
