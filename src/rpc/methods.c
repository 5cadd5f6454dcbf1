#include "rpc/methods.h"

#include "askpass.pb-c.h"
#include "base/version.h"
#include "cmp.pb-c.h"
#include "probe.pb-c.h"
#include "repo.pb-c.h"

#define TYPES(request, reply) &request##__descriptor, &reply##__descriptor
#define CMP(name) "/plugin.ConfigManagementPluginService/" name
#define REPO(name) "/repository.RepoServerService/" name

const GrpcMethod RPC_HEALTH = {"/grpc.health.v1.Health/Check", TYPES(probe__health_request, probe__health_reply)};
const GrpcMethod RPC_VERSION = {"/version.VersionService/Version", TYPES(common__empty, probe__version_reply)};
const GrpcMethod RPC_QUEUES = {"/flotilla.Plugins/Queues", TYPES(common__empty, probe__queues_reply)};
const GrpcMethod RPC_ASKPASS = {"/askpass.AskPassService/GetCredentials", TYPES(askpass__request, askpass__reply)};

const GrpcMethod RPC_CMP_CONFIGURATION = {CMP("CheckPluginConfiguration"), TYPES(common__empty, cmp__configuration)};
const GrpcMethod RPC_CMP_MATCH = {CMP("MatchRepository"), TYPES(cmp__upload, cmp__match), true};
const GrpcMethod RPC_CMP_GENERATE = {CMP("GenerateManifest"), TYPES(cmp__upload, cmp__manifests), true};
const GrpcMethod RPC_CMP_PARAMETERS = {CMP("GetParametersAnnouncement"), TYPES(cmp__upload, cmp__announcements), true};

const GrpcMethod RPC_GENERATE = {REPO("GenerateManifest"), TYPES(repo__manifest_request, repo__manifest_reply)};
const GrpcMethod RPC_GENERATE_WITH_FILES = {REPO("GenerateManifestWithFiles"),
                                            TYPES(repo__upload, repo__manifest_reply), true};
const GrpcMethod RPC_UPDATE_REVISION = {REPO("UpdateRevisionForPaths"), TYPES(repo__paths_request, repo__paths_reply)};
const GrpcMethod RPC_RESOLVE = {REPO("ResolveRevision"), TYPES(repo__resolve_request, repo__resolve_reply)};
const GrpcMethod RPC_TEST_REPOSITORY = {REPO("TestRepository"), TYPES(repo__repo_request, common__empty)};
const GrpcMethod RPC_LIST_REFS = {REPO("ListRefs"), TYPES(repo__repo_request, repo__refs)};
const GrpcMethod RPC_LIST_OCI_TAGS = {REPO("ListOCITags"), TYPES(repo__repo_request, repo__refs)};
const GrpcMethod RPC_LIST_APPS = {REPO("ListApps"), TYPES(repo__apps_request, repo__apps)};
const GrpcMethod RPC_LIST_PLUGINS = {REPO("ListPlugins"), TYPES(common__empty, repo__plugins)};
const GrpcMethod RPC_APP_DETAILS = {REPO("GetAppDetails"), TYPES(repo__details_request, repo__details)};
const GrpcMethod RPC_COMMIT_METADATA = {REPO("GetRevisionMetadata"), TYPES(repo__commit_request, repo__commit)};
const GrpcMethod RPC_CHART_DETAILS = {REPO("GetRevisionChartDetails"), TYPES(repo__chart_request, repo__chart)};
const GrpcMethod RPC_OCI_METADATA = {REPO("GetOCIMetadata"), TYPES(repo__chart_request, repo__artifact)};
const GrpcMethod RPC_LIST_CHARTS = {REPO("GetHelmCharts"), TYPES(repo__repo_request, repo__charts)};
const GrpcMethod RPC_GIT_FILES = {REPO("GetGitFiles"), TYPES(repo__files_request, repo__files)};
const GrpcMethod RPC_GIT_DIRECTORIES = {REPO("GetGitDirectories"), TYPES(repo__directories_request, repo__directories)};
const GrpcMethod RPC_CHANGED_FILES = {"/flotilla.Repositories/ChangedFiles",
                                      TYPES(repo__paths_request, repo__changed_files)};

static Error *serve_health(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)user;
    enum { SERVING = 1 };
    if (!text_empty(doc_str(request, "service")))
        return grpc_with_code(call, GRPC_NOT_FOUND, error_new(ERR_NOT_FOUND, "unknown service"));
    doc_set_take(reply, "status", json_integer(SERVING));
    return NULL;
}

static Error *serve_version(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)user, (void)call, (void)request;
    doc_set_str(reply, "Version", "v" ARGOCD_VERSION "+flotilla." FLOTILLA_VERSION);
    return NULL;
}

const GrpcRoute rpc_probe_routes[] = {{&RPC_HEALTH, serve_health}, {&RPC_VERSION, serve_version}, {0}};

Error *rpc_require(GrpcCall *call, const json_t *request, const char *path, const char *what)
{
    if (doc_get(request, path))
        return NULL;
    return grpc_with_code(call, GRPC_INVALID_ARGUMENT, error_new(ERR_INVALID, "must pass a valid %s", what));
}

Error *rpc_require_repo(GrpcCall *call, const json_t *request)
{
    return rpc_require(call, request, "repo.repo", "repo");
}

void rpc_queues_reply_take(json_t *reply, json_t *queues)
{
    AUTO_FREE char *text = doc_dump(queues);
    doc_set_str(reply, "json", text);
    json_decref(queues);
}

json_t *rpc_queues_call(GrpcClient *client)
{
    enum { TIMEOUT_MS = 3000 };
    json_auto_t *request = json_object(), *reply = NULL;
    if (error_discard(grpc_call(client, &RPC_QUEUES, request, TIMEOUT_MS, &reply)))
        return NULL;
    return doc_load(str_of(doc_str(reply, "json")));
}
