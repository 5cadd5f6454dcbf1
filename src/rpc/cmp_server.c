#include "rpc/cmp_server.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "rpc/methods.h"
#include "rpc/pack_transfer.h"
#include "rpc/upload.h"

#define MAX_UPLOAD_SIZE (UINT64_C(8) << 30)

struct CmpServer {
    PluginRunner *runner;
    char *spool_dir;
    GrpcServer *grpc;
};

/* A call whose source has arrived, and what its PluginCall points into. */
typedef struct {
    PluginCall call;
    json_t *first, *env, *git_env;
    StrList packs;
    char *path;
} Received;

static void received_drop(Received *received)
{
    if (received->path)
        unlink(received->path);
    free(received->path);
    strlist_drop(&received->packs);
    json_decref(received->first);
    json_decref(received->env);
    json_decref(received->git_env);
}

static json_t *env_object(const json_t *entries)
{
    json_t *env = json_object();
    DOC_EACH(entry, entries)
        if (!text_empty(doc_str(entry, "name")))
            json_object_set_new(env, doc_str(entry, "name"), json_string(doc_str(entry, "value")));
    return env;
}

static Error *receive_source(const CmpServer *server, GrpcCall *call, Received *out)
{
    TRY(grpc_receive(call, &out->first));
    const json_t *metadata = doc_get(out->first, "metadata");
    if (!metadata)
        return error_new(ERR_INVALID, "error getting stream metadata: metadata is nil");
    if (path_escapes(doc_str(metadata, "appRelPath")))
        return error_new(ERR_INVALID, "illegal appPath: out of workDir bound");

    AUTO_FREE char *path = path_join(server->spool_dir, "upload-XXXXXX");
    AUTO(fd_drop) int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return error_errno("creating a file in %s", server->spool_dir);
    out->path = MOVE(path);
    TRY(upload_receive(call, "file", doc_str(metadata, "checksum"), MAX_UPLOAD_SIZE, fd));

    out->env = env_object(doc_get(metadata, "env"));
    out->git_env = doc_get(metadata, "gitEnv") ? env_object(doc_get(metadata, "gitEnv")) : NULL;
    out->packs = doc_to_strlist(doc_get(metadata, "history"));
    /* The checksum is no source_id: Argo CD's archives of one commit differ in their times and in .git. */
    out->call = (PluginCall){
        .archive = out->path,
        .app_path = doc_str(metadata, "appRelPath"),
        .env = out->env,
        .git_env = out->git_env,
        .fresh = doc_bool(metadata, "fresh"),
        .packs = &out->packs,
        .max_age_ms = doc_int(metadata, "maxAgeMs"),
        .is_trial = doc_bool(metadata, "trial"),
    };
    return NULL;
}

static Error *serve_configuration(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)call, (void)request;
    const Plugin *plugin = plugin_runner_definition(((CmpServer *)user)->runner);
    doc_set_take(reply, "isDiscoveryConfigured", json_boolean(plugin_has_discovery(plugin)));
    doc_set_take(reply, "provideGitCreds", json_boolean(plugin->provide_git_creds));
    doc_set_take(reply, "isFlotilla", json_true());
    doc_set_take(reply, "keepsHistory", json_true());
    return NULL;
}

static Error *serve_match(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)request;
    CmpServer *server = user;
    AUTO(received_drop) Received received = {0};
    TRY(error_wrap(receive_source(server, call, &received), "match repository error receiving stream"));
    bool matched = false;
    TRY(error_wrap(plugin_runner_match(server->runner, &received.call, &matched), "match repository error"));
    doc_set_take(reply, "isSupported", json_boolean(matched));
    doc_set_take(reply, "isDiscoveryEnabled",
                 json_boolean(plugin_has_discovery(plugin_runner_definition(server->runner))));
    return NULL;
}

static Error *serve_generate(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)request;
    CmpServer *server = user;
    AUTO(received_drop) Received received = {0};
    TRY(error_wrap(receive_source(server, call, &received), "generate manifest error receiving stream"));
    AUTO(buf_drop) Buf lines = {0};
    PluginOutcome outcome = {0};
    received.call.outcome = &outcome;
    TRY(error_wrap(plugin_runner_generate(server->runner, &received.call, &lines), "error generating manifests"));
    doc_set_take(reply, "manifests", manifests_from_lines(buf_view(&lines)));
    doc_set_nonempty(reply, "reason", outcome.reason);
    doc_set_take(reply, "reused", json_boolean(outcome.reused));
    doc_set_take(reply, "ageMs", json_integer(outcome.age_ms));
    doc_set_nonempty(reply, "files", outcome.files.hex);
    free(outcome.reason);
    return NULL;
}

static Error *serve_parameters(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)request;
    CmpServer *server = user;
    AUTO(received_drop) Received received = {0};
    TRY(error_wrap(receive_source(server, call, &received), "parameters announcement error receiving stream"));
    json_t *announcements = NULL;
    TRY(error_wrap(plugin_runner_parameters(server->runner, &received.call, &announcements),
                   "get parameters announcement error"));
    doc_set_take(reply, "parameterAnnouncements", announcements);
    return NULL;
}

static Error *serve_queues(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)call, (void)request;
    rpc_queues_reply_take(reply, plugin_host_queues(plugin_runner_host(((CmpServer *)user)->runner)));
    return NULL;
}

const char *cmp_socket_dir(void)
{
    const char *dir = getenv("ARGOCD_PLUGINSOCKFILEPATH");
    return text_empty(dir) ? "/home/argocd/cmp-server/plugins" : dir;
}

Error *cmp_server_start(PluginRunner *runner, const char *spool_dir, CmpServer **out)
{
    static const GrpcRoute routes[] = {
        {&RPC_CMP_CONFIGURATION, serve_configuration},
        {&RPC_CMP_MATCH, serve_match},
        {&RPC_CMP_GENERATE, serve_generate},
        {&RPC_CMP_PARAMETERS, serve_parameters},
        {&RPC_QUEUES, serve_queues},
        {0},
    };
    AUTO_FREE char *address = text_printf("unix:%s/%s.sock", cmp_socket_dir(), plugin_runner_definition(runner)->name);
    GrpcServer *grpc = NULL;
    TRY(grpc_listen(address, NULL, &grpc));
    CmpServer *server = NEW(CmpServer);
    *server = (CmpServer){runner, text_dup(spool_dir), grpc};
    grpc_serve(grpc, routes, server);
    grpc_serve(grpc, pack_transfer_routes, plugin_runner_host(runner));
    grpc_serve(grpc, rpc_probe_routes, NULL);
    *out = server;
    return NULL;
}

void cmp_server_drain(CmpServer *server, int64_t timeout_ms)
{
    grpc_drain(server->grpc, timeout_ms);
}

void cmp_server_drop(CmpServer **server)
{
    CmpServer *self = MOVE(*server);
    if (!self)
        return;
    grpc_server_drop(&self->grpc);
    free(self->spool_dir);
    free(self);
}
