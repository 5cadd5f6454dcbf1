#include "rpc/repo_client.h"

#include <stdlib.h>

#include "base/clock.h"
#include "io/loop.h"
#include "model/repository.h"
#include "rpc/methods.h"
#include "rpc/render_wire.h"
#include "rpc/repo_versions.h"

enum { ATTEMPTS = 3, SLOW_ANSWER_MS = 250 };

typedef struct {
    ManifestSource source;
    SSL_CTX *tls;
    GrpcClient *grpc;
    int64_t timeout_ms;
} RepoClient;

static void announce_wait(void *user)
{
    const RenderRequest *request = user;
    if (request->on_wait)
        request->on_wait(request->user, doc_get(request->source, "plugin") ? RENDER_WAIT_PLUGIN : RENDER_WAIT_TOOL);
}

static Error *call_once(const RepoClient *client, const GrpcMethod *method, const RenderRequest *request,
                        const json_t *message, json_t **reply)
{
    AUTO(grpc_call_drop) GrpcCall *call = NULL;
    size_t size = 0;
    TRY(grpc_open(client->grpc, method, client->timeout_ms, &call));
    TRY(grpc_send(call, message));
    TRY(grpc_await_reply(call, &size));
    if (request->admit && method == &RPC_GENERATE)
        TRY(request->admit(request->admit_user, size));
    return grpc_finish(call, reply);
}

/* A lost connection is tried again, as it is usually a repo-server being replaced. */
static Error *call(ManifestSource *self, const GrpcMethod *method, const RenderRequest *request, const json_t *message,
                   json_t **reply)
{
    RepoClient *client = (RepoClient *)self;
    AUTO(timer_drop) Timer *slow = timer_new(announce_wait, (void *)request);
    timer_start(slow, SLOW_ANSWER_MS);
    for (int attempt = 1;; attempt++) {
        int64_t began = clock_ms();
        Error *err = call_once(client, method, request, message, reply);
        int64_t spent = clock_ms() - began;
        if (error_is(err, ERR_FAILED) && client->timeout_ms != NO_TIMEOUT &&
            spent >= client->timeout_ms - RPC_DEADLINE_MARGIN_MS)
            err->kind = ERR_TIMEOUT;
        /* Git's words, in Argo CD's message, for a commit that the server does not have. */
        if (error_is(err, ERR_FAILED) && strstr(err->message, "upload-pack: not our ref"))
            err->kind = ERR_NOT_FOUND;
        if (!err || err->code != GRPC_UNAVAILABLE)
            return err;
        if (attempt == ATTEMPTS || spent > 5 * SECOND_MS)
            return error_wrap(err, "repo-server");
        error_drop(&err);
        TRY(task_sleep(attempt == 1 ? 0 : SECOND_MS));
    }
}

/* The version is asked each time, as the repo-server may have been replaced. */
static Error *ask(ManifestSource *self, const GrpcMethod *method, const RenderRequest *request, json_t *message,
                  json_t **reply)
{
    if (repo_version_matters(message)) {
        json_auto_t *about = NULL;
        TRY(call(self, &RPC_VERSION, request, NULL, &about));
        TRY(repo_version_adapt(message, doc_str(about, "Version")));
    }
    return call(self, method, request, message, reply);
}

static Error *client_generate(ManifestSource *self, const RenderRequest *request, RenderResult **out)
{
    if (doc_get(request->source, "plugin"))
        announce_wait((void *)request);
    json_auto_t *message = render_request_to_wire(request), *reply = NULL;
    TRY(ask(self, &RPC_GENERATE, request, message, &reply));
    return render_result_from_wire(reply, out);
}

static const char *revision_of(const RenderRequest *request)
{
    return text_empty(request->revision) ? doc_str(request->source, "targetRevision") : request->revision;
}

static Error *client_resolve(ManifestSource *self, const RenderRequest *request, char **revision)
{
    json_auto_t *message = render_request_to_wire(request), *reply = NULL;
    doc_set_copy(message, "app.spec.source", request->source);
    doc_set_str(message, "ambiguousRevision", revision_of(request));
    doc_set_take(message, "cacheAllowed", json_boolean(!doc_bool(message, "noRevisionCache")));
    TRY(ask(self, &RPC_RESOLVE, request, message, &reply));
    if (text_empty(doc_str(reply, "revision")))
        return error_new(ERR_FAILED, "the repo-server's reply names no revision");
    *revision = text_dup(doc_str(reply, "revision"));
    return NULL;
}

/* A stock repo-server answers "unchanged" without looking unless the type is "git", and needs the synced revisions of
 * referenced sources, which we are not given. So it is asked about plain Git sources alone. */
static bool paths_can_be_compared(const RenderRequest *request, const char *synced_revision)
{
    return !text_empty(request->generate_paths) && revision_is_commit(synced_revision) &&
           text_empty(doc_str(request->source, "chart")) &&
           !text_starts(doc_str(request->source, "repoURL"), "oci://") && doc_int(request->repo, "depth") == 0 &&
           !(doc_get(request->source, "helm") && json_object_size(request->ref_sources));
}

static Error *client_paths_changed(ManifestSource *self, const RenderRequest *request, const char *synced_revision,
                                   bool *changed, char **revision)
{
    *changed = true;
    if (!paths_can_be_compared(request, synced_revision))
        return client_resolve(self, request, revision);
    json_auto_t *message = render_request_to_wire(request), *reply = NULL;
    doc_set_copy(message, "repo", request->repo);
    doc_set_str(message, "repo.type", "git");
    doc_set_str(message, "revision", revision_of(request));
    doc_set_str(message, "syncedRevision", synced_revision);
    doc_set_take(message, "paths", render_generate_paths(request->generate_paths, doc_str(request->source, "path")));
    TRY(ask(self, &RPC_UPDATE_REVISION, request, message, &reply));
    if (text_empty(doc_str(reply, "revision")))
        return client_resolve(self, request, revision);
    *changed = doc_bool(reply, "changes");
    *revision = text_dup(doc_str(reply, "revision"));
    return NULL;
}

static Error *client_changed_files(ManifestSource *self, const RenderRequest *request, const char *earlier,
                                   StrList *out)
{
    json_auto_t *message = render_request_to_wire(request), *reply = NULL;
    doc_set_str(message, "syncedRevision", earlier);
    TRY(ask(self, &RPC_CHANGED_FILES, request, message, &reply));
    DOC_EACH(file, doc_get(reply, "files"))
        strlist_add(out, doc_str(file, ""));
    return NULL;
}

static json_t *client_plugin_queues(ManifestSource *self)
{
    return rpc_queues_call(((RepoClient *)self)->grpc);
}

static Error *client_read_files(ManifestSource *self, const RenderRequest *request, const char *dir,
                                const char *pattern, json_t **out)
{
    AUTO(buf_drop) Buf path = {0};
    for (const char *at = text_is(dir, ".") ? "" : dir; *at; at++)
        buf_printf(&path, "%s%c%s", strchr("*?[]{}\\", *at) ? "\\" : "", *at, at[1] ? "" : "/");
    /* Argo CD's new globbing fails on a directory that matches. Git's own star crosses slashes and matches files only.
     */
    bool every_file = text_is(pattern, "**/*");
    buf_add(&path, every_file ? "*" : pattern);
    json_auto_t *message =
        json_pack("{s:O,s:s,s:o,s:b,s:b}", "repo", request->repo, "revision", request->revision, "path",
                  doc_string(buf_view(&path)), "newGlobbing", !every_file, "submoduleEnabled", true);
    json_auto_t *reply = NULL;
    Error *err = ask(self, &RPC_GIT_FILES, request, message, &reply);
    /* Argo CD's words for a fault of the files themselves, such as a broken link, which asking again will not mend. */
    if (error_is(err, ERR_FAILED) &&
        (strstr(err->message, "unable to read files") || strstr(err->message, "unable to list files")))
        err->kind = ERR_INVALID;
    TRY(err);
    *out = json_incref(doc_ensure(reply, "map"));
    return NULL;
}

ManifestSource *repo_client_new(const char *address, SSL_CTX *tls, int64_t timeout_ms)
{
    RepoClient *client = NEW(RepoClient);
    *client = (RepoClient){
        .source = {client_generate, client_resolve, client_paths_changed, client_changed_files, client_plugin_queues,
                   client_read_files},
        .tls = tls,
        .grpc = grpc_client_new(address, tls),
        .timeout_ms = timeout_ms ? timeout_ms : NO_TIMEOUT,
    };
    return &client->source;
}

void repo_client_drop(ManifestSource **client)
{
    RepoClient *self = (RepoClient *)MOVE(*client);
    if (!self)
        return;
    grpc_client_drop(&self->grpc);
    tls_drop(&self->tls);
    free(self);
}
