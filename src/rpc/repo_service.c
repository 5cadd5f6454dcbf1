#include "rpc/repo_service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/archive.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/metrics.h"
#include "io/pool.h"
#include "model/repository.h"
#include "render/details.h"
#include "repo/revisions.h"
#include "rpc/methods.h"
#include "rpc/render_wire.h"
#include "rpc/upload.h"

static Metric pending_requests = {"argocd_repo_pending_request_total", "Renders that are asked for and not answered.",
                                  METRIC_GAUGE, .labels = {"repo"}};

/* argocd-server accepts an Application whose value files match nothing yet, which it knows by this code and text. */
static Error *with_render_code(GrpcCall *call, Error *err)
{
    return render_lacks_value_files(err) ? grpc_with_code(call, GRPC_NOT_FOUND, err) : err;
}

static Error *serve_generate(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    TRY(rpc_require(call, request, "source", "application source"));
    const RepoService *service = user;
    ManifestSource *source = renderer_source(service->renderer);
    RenderRequest render = render_request_from_wire(request);
    bool plugin_is_awaited = cmp_client_awaits(service->sidecars, doc_str(render.source, "plugin.name"));
    AUTO(render_result_drop) RenderResult *result = NULL;
    AUTO_FREE char *url = repository_display_url(doc_str(request, "repo.repo"));
    metric_add(&pending_requests, 1, LABELS(url));
    Error *err = source->generate(source, &render, &result);
    metric_add(&pending_requests, -1, LABELS(url));
    /* A controller takes an invalid source to want nothing, but waits out an outage before it prunes. */
    if (plugin_is_awaited && error_is(err, ERR_INVALID))
        err->kind = ERR_UNAVAILABLE;
    if (!err)
        render_result_to_wire(result, reply);
    return with_render_code(call, err);
}

typedef struct {
    int fd;
    const char *dir;
    UnpackOptions options;
} Unpacking;

static Error *unpack(void *user)
{
    Unpacking *unpacking = user;
    if (lseek(unpacking->fd, 0, SEEK_SET) < 0)
        return error_errno("rewinding the upload");
    return archive_unpack(unpacking->fd, unpacking->dir, &unpacking->options);
}

static Error *receive_files(const RepoService *service, GrpcCall *call, const char *dir)
{
    json_auto_t *message = NULL;
    TRY(grpc_receive(call, &message));
    if (!doc_get(message, "metadata"))
        return error_new(ERR_INVALID, "error getting stream metadata: metadata is nil");
    AUTO_FREE char *path = path_join(dir, "upload");
    AUTO(fd_drop) int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno("%s", path);
    unlink(path);
    TRY(upload_receive(call, "chunk", doc_str(message, "metadata.checksum"), service->max_upload_size, fd));
    return pool_run(unpack, &(Unpacking){fd, dir, {.max_size = service->max_unpacked_size}});
}

static Error *serve_generate_with_files(void *user, GrpcCall *call, const json_t *no_request, json_t *reply)
{
    (void)no_request;
    const RepoService *service = user;
    json_auto_t *first = NULL;
    TRY(grpc_receive(call, &first));
    TRY(rpc_require(call, first, "request.source", "application source"));
    AUTO(temp_dir_drop) char *dir = NULL;
    TRY(temp_dir_new(service->temp_dir, "upload", &dir));
    TRY(error_wrap(receive_files(service, call, dir), "error receiving manifest file stream"));

    RenderRequest render = render_request_from_wire(doc_get(first, "request"));
    render.revision = "streamed";
    AUTO(render_result_drop) RenderResult *result = NULL;
    TRY(with_render_code(call, renderer_generate_local(service->renderer, &render, dir, &result)));
    render_result_to_wire(result, reply);
    return NULL;
}

static Error *serve_resolve(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    const json_t *sources = doc_get(request, "app.spec.sources"), *source = doc_get(request, "app.spec.source");
    int64_t index = doc_int(request, "sourceIndex");
    if (sources && !(source = json_array_get(sources, (size_t)MAX(index, 0))))
        return error_new(ERR_INVALID, "the Application has no source at index %" PRId64, index);
    const char *named = doc_str(request, "ambiguousRevision");
    RepoQuery query = {
        .repository = doc_get(request, "repo"),
        .chart = doc_get(request, "app.spec.sourceHydrator") ? NULL : doc_str(source, "chart"),
        .revision = named,
        .fresh_after_ms = doc_bool(request, "cacheAllowed") ? 0 : wire_fresh_since(request),
    };
    Repos *repos = ((RepoService *)user)->repos;
    AUTO_FREE char *tag = NULL;
    AUTO_FREE char *revision = NULL;
    TRY(repos_apply_tag_prefix(repos, doc_str(source, "tagPrefix"), &query, &tag));
    TRY(repos_resolve(repos, &query, &revision));
    AUTO_FREE char *both = text_printf("%s (%s)", named, revision);
    doc_set_str(reply, "revision", revision);
    doc_set_str(reply, "ambiguousRevision", both);
    return NULL;
}

static Error *serve_changed_files(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    enum { MAX_FILES = 10000 };
    TRY(rpc_require_repo(call, request));
    ManifestSource *source = renderer_source(((RepoService *)user)->renderer);
    RenderRequest render = render_request_from_wire(request);
    AUTO(strlist_drop) StrList files = {0};
    TRY(source->changed_files(source, &render, doc_str(request, "syncedRevision"), &files));
    doc_set_take(reply, "files", files.len <= MAX_FILES ? doc_from_strlist(&files) : NULL);
    return NULL;
}

static Error *serve_test_repository(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)reply;
    TRY(rpc_require_repo(call, request));
    return error_wrap(repos_test(((RepoService *)user)->repos, doc_get(request, "repo")),
                      "error testing repository connectivity");
}

static Error *serve_list_refs(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    AUTO(strlist_drop) StrList branches = {0};
    AUTO(strlist_drop) StrList tags = {0};
    TRY(repos_list_refs(((RepoService *)user)->repos, doc_get(request, "repo"), &branches, &tags));
    doc_set_take(reply, "branches", doc_from_strlist(&branches));
    doc_set_take(reply, "tags", doc_from_strlist(&tags));
    return NULL;
}

static Error *serve_list_oci_tags(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    AUTO(strlist_drop) StrList tags = {0};
    TRY(repos_list_oci_tags(((RepoService *)user)->repos, doc_get(request, "repo"), &tags));
    doc_set_take(reply, "tags", doc_from_strlist(&tags));
    return NULL;
}

static Error *serve_list_apps(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    RenderRequest render = render_request_from_wire(request);
    json_t *apps = NULL;
    TRY(renderer_list_apps(((RepoService *)user)->renderer, &render, &apps));
    doc_set_take(reply, "apps", apps);
    return NULL;
}

static Error *serve_list_plugins(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)call, (void)request;
    const PluginProvider *plugins = cmp_client_provider(((RepoService *)user)->sidecars);
    json_auto_t *names = NULL;
    TRY(plugins->list(plugins->self, &names));
    json_t *items = json_array();
    DOC_EACH(name, names)
        json_array_append_new(items, json_pack("{s:O}", "name", name));
    doc_set_take(reply, "items", items);
    return NULL;
}

static Error *serve_app_details(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    TRY(rpc_require(call, request, "source", "application source"));
    RenderRequest render = render_request_from_wire(request);
    json_auto_t *details = NULL;
    TRY(with_render_code(call, renderer_app_details(((RepoService *)user)->renderer, &render, &details)));
    json_object_update(reply, details);
    return NULL;
}

static Error *serve_commit_metadata(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    Repos *repos = ((RepoService *)user)->repos;
    const json_t *repo = doc_get(request, "repo"), *integrity = doc_get(request, "sourceIntegrity");
    const char *revision = doc_str(request, "revision");
    json_auto_t *checked = NULL, *metadata = NULL;
    TRY(repos_check_integrity(repos, repo, integrity, NULL, revision, &checked));
    bool describe_signature = integrity ? checked != NULL : doc_bool(request, "checkSignature");
    TRY(repos_commit_metadata(repos, repo, revision, describe_signature, &metadata));
    json_object_update(reply, metadata);
    doc_set_take(reply, "sourceIntegrityResult", MOVE(checked));
    return NULL;
}

static Error *serve_chart_details(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    RepoQuery query = {doc_get(request, "repo"), doc_str(request, "name"), doc_str(request, "revision")};
    json_auto_t *details = NULL;
    TRY(repos_chart_details(((RepoService *)user)->repos, &query, &details));
    json_object_update(reply, details);
    return NULL;
}

static Error *serve_oci_metadata(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    RepoQuery query = {.repository = doc_get(request, "repo"), .revision = doc_str(request, "revision")};
    json_auto_t *metadata = NULL;
    TRY(repos_oci_metadata(((RepoService *)user)->repos, &query, &metadata));
    json_object_update(reply, metadata);
    return NULL;
}

static Error *serve_list_charts(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    json_t *charts = NULL;
    TRY(repos_list_charts(((RepoService *)user)->repos, doc_get(request, "repo"), &charts));
    doc_set_take(reply, "items", charts);
    return NULL;
}

static Error *serve_queues(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)call, (void)request;
    ManifestSource *source = renderer_source(((RepoService *)user)->renderer);
    rpc_queues_reply_take(reply, source->plugin_queues(source));
    return NULL;
}

const GrpcRoute repo_service_routes[] = {
    {&RPC_QUEUES, serve_queues},
    {&RPC_GENERATE, serve_generate},
    {&RPC_GENERATE_WITH_FILES, serve_generate_with_files},
    {&RPC_RESOLVE, serve_resolve},
    {&RPC_CHANGED_FILES, serve_changed_files},
    {&RPC_TEST_REPOSITORY, serve_test_repository},
    {&RPC_LIST_REFS, serve_list_refs},
    {&RPC_LIST_OCI_TAGS, serve_list_oci_tags},
    {&RPC_LIST_APPS, serve_list_apps},
    {&RPC_LIST_PLUGINS, serve_list_plugins},
    {&RPC_APP_DETAILS, serve_app_details},
    {&RPC_COMMIT_METADATA, serve_commit_metadata},
    {&RPC_CHART_DETAILS, serve_chart_details},
    {&RPC_OCI_METADATA, serve_oci_metadata},
    {&RPC_LIST_CHARTS, serve_list_charts},
    {0},
};
