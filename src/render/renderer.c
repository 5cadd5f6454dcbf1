#include "render/renderer.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/glob.h"
#include "model/repository.h"
#include "render/details.h"
#include "render/pipeline.h"
#include "render/source_files.h"
#include "render/workspace.h"

RendererOptions renderer_default_options(void)
{
    return (RendererOptions){
        .cache_size = (int64_t)GIB,
        .cache_expiration_ms = 24 * HOUR_MS,
        .exec_timeout_ms = repos_default_options().exec_timeout_ms,
        .max_directory_size = 10 * 1000 * 1000,
    };
}

static bool is_git(const RenderRequest *request)
{
    return text_empty(doc_str(request->source, "chart")) && !text_starts(doc_str(request->repo, "repo"), "oci://");
}

static Error *resolve(ManifestSource *self, const RenderRequest *request, char **revision)
{
    return pipeline_resolve((Renderer *)self, request, revision);
}

static Error *open_and_render(ManifestSource *self, const RenderRequest *request, RenderResult **out)
{
    Renderer *renderer = (Renderer *)self;
    AUTO(render_result_drop) RenderResult *result = NULL;
    if (request->has_multiple_sources && is_git(request) && text_empty(doc_str(request->source, "path"))) {
        AUTO_FREE char *revision = NULL;
        TRY(resolve(self, request, &revision));
        result = render_result_new(str_of(revision), SOURCE_NONE);
    } else {
        AUTO(snapshot_drop) Snapshot *snapshot = NULL;
        TRY(pipeline_open(renderer, request, &snapshot));
        TRY(pipeline_render(renderer, request, snapshot, snapshot_revision(snapshot), &result));
    }
    TRY(pipeline_verify(renderer, request, result));
    *out = MOVE(result);
    return NULL;
}

/* A caller takes ERR_TIMEOUT to mean that the render goes on, and that it should ask again. */
static Error *generate(ManifestSource *self, const RenderRequest *request, RenderResult **out)
{
    Error *err = open_and_render(self, request, out);
    if (error_is(err, ERR_TIMEOUT))
        err->kind = ERR_UNAVAILABLE;
    return err;
}

static bool any_declared(const json_t *declared, const StrList *files)
{
    DOC_EACH(item, declared) {
        const char *path = json_string_length(item) > 0 ? json_string_value(item) : ".";
        for (size_t i = 0; i < files->len; i++)
            if (path_within(path, files->items[i]) || glob_match(GLOB_FILEPATH, str_of(path), str_of(files->items[i])))
                return true;
    }
    return false;
}

static Error *changed_files(ManifestSource *self, const RenderRequest *request, const char *earlier, StrList *out)
{
    Repos *repos = ((Renderer *)self)->options.repos;
    AUTO(snapshot_drop) Snapshot *before = NULL;
    AUTO(snapshot_drop) Snapshot *now = NULL;
    TRY(repos_open(repos, &(RepoQuery){.repository = request->repo, .revision = request->revision}, &now));
    TRY(repos_open(repos, &(RepoQuery){.repository = request->repo, .revision = earlier}, &before));
    return snapshot_changes(before, now, out);
}

static Error *paths_changed(ManifestSource *self, const RenderRequest *request, const char *synced_revision,
                            bool *changed, char **revision)
{
    AUTO_FREE char *resolved = NULL;
    TRY(resolve(self, request, &resolved));
    json_auto_t *declared = render_generate_paths(request->generate_paths, doc_str(request->source, "path"));
    bool comparable = json_array_size(declared) > 0 && json_object_size(request->ref_sources) == 0;
    *changed = !comparable || !text_is(resolved, synced_revision);
    if (*changed && comparable && is_git(request) && synced_revision && revision_is_commit(synced_revision)) {
        AUTO(strlist_drop) StrList files = {0};
        AUTO(error_drop)
        Error *err =
            changed_files(self, &(RenderRequest){request->repo, .revision = resolved}, synced_revision, &files);
        if (error_is(err, ERR_CANCELLED))
            return MOVE(err);
        /* The earlier commit may be gone after a forced push. */
        *changed = err || any_declared(declared, &files);
    }
    *revision = MOVE(resolved);
    return NULL;
}

static json_t *plugin_queues(ManifestSource *self)
{
    const PluginProvider *plugins = ((Renderer *)self)->options.plugins;
    return plugins && plugins->queues ? plugins->queues(plugins->self) : json_array();
}

static Error *read_files(ManifestSource *self, const RenderRequest *request, const char *dir, const char *pattern,
                         json_t **out)
{
    return source_files_read(((Renderer *)self)->options.repos, request, dir, pattern, out);
}

Error *renderer_generate_local(Renderer *renderer, const RenderRequest *request, const char *root, RenderResult **out)
{
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    TRY(snapshot_of_directory(root, &snapshot));
    return pipeline_render(renderer, request, snapshot, request->revision ? request->revision : "", out);
}

Error *renderer_new(const RendererOptions *options, Renderer **out)
{
    AUTO(renderer_drop) Renderer *renderer = NEW(Renderer);
    *renderer = (Renderer){.source = {generate, resolve, paths_changed, changed_files, plugin_queues, read_files},
                           .options = *options};
    renderer->options.cache_dir = NULL;
    AUTO_FREE char *work = options->cache_dir ? path_join(options->cache_dir, "work") : NULL;
    TRY(workspace_new(work, &renderer->workspace));
    if (options->cache_dir) {
        AUTO_FREE char *manifests = path_join(options->cache_dir, "manifests");
        TRY(render_cache_new(manifests, (uint64_t)options->cache_size, &renderer->cache));
    }
    renderer->runs = runs_new(&renderer->options, renderer->cache);
    *out = MOVE(renderer);
    return NULL;
}

void renderer_drop(Renderer **renderer)
{
    if (!*renderer)
        return;
    runs_drop(&(*renderer)->runs);
    workspace_drop(&(*renderer)->workspace);
    render_cache_drop(&(*renderer)->cache);
    history_drop(&(*renderer)->history);
    mem_drop((void *)renderer);
}

ManifestSource *renderer_source(Renderer *renderer)
{
    return &renderer->source;
}
