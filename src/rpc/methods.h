/* The methods of Argo CD's gRPC services that Flotilla serves or calls. */
#pragma once

#include "io/grpc.h"

/* A stock sidecar gives up 100 ms before a deadline, with an error of no particular kind. */
enum { RPC_DEADLINE_MARGIN_MS = 200 };

extern const GrpcMethod RPC_HEALTH, RPC_VERSION, RPC_ASKPASS;
/* Flotilla's own: PluginProvider.queues. */
extern const GrpcMethod RPC_QUEUES;

extern const GrpcMethod RPC_CMP_CONFIGURATION, RPC_CMP_MATCH, RPC_CMP_GENERATE, RPC_CMP_PARAMETERS;

extern const GrpcMethod RPC_GENERATE, RPC_GENERATE_WITH_FILES, RPC_UPDATE_REVISION, RPC_RESOLVE, RPC_TEST_REPOSITORY,
    RPC_LIST_REFS, RPC_LIST_OCI_TAGS, RPC_LIST_APPS, RPC_LIST_PLUGINS, RPC_APP_DETAILS, RPC_COMMIT_METADATA,
    RPC_CHART_DETAILS, RPC_OCI_METADATA, RPC_LIST_CHARTS, RPC_GIT_FILES, RPC_GIT_DIRECTORIES, RPC_CHANGED_FILES;

/* The health and version services, which need no user pointer. */
extern const GrpcRoute rpc_probe_routes[];

/* For a handler: InvalidArgument, in Argo CD's words, if the request lacks that member. */
MUST_USE Error *rpc_require(GrpcCall *call, const json_t *request, const char *path, const char *what);
MUST_USE Error *rpc_require_repo(GrpcCall *call, const json_t *request);

/* Both ends of RPC_QUEUES. The call gives NULL if the peer has no such method or no prompt answer. Waits. */
void rpc_queues_reply_take(json_t *reply, json_t *queues);
json_t *rpc_queues_call(GrpcClient *client);
