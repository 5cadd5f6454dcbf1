#include "render/pipeline.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/log.h"
#include "render/planners.h"
#include "repo/revisions.h"

Error *pipeline_resolve(Renderer *renderer, const RenderRequest *request, char **revision)
{
    RepoQuery query = repo_query_of(request);
    AUTO_FREE char *tag = NULL;
    TRY(repos_apply_tag_prefix(renderer->options.repos, doc_str(request->source, "tagPrefix"), &query, &tag));
    return repos_resolve(renderer->options.repos, &query, revision);
}

Error *pipeline_verify(Renderer *renderer, const RenderRequest *request, RenderResult *result)
{
    Repos *repos = renderer->options.repos;
    RepoQuery query = repo_query_of(request);
    if (!repo_query_is_git(&query) || (!request->verify_signature && !request->source_integrity))
        return NULL;
    /* A caller that has resolved the revision still means the tag that the source names. */
    if (text_is(query.revision, result->revision))
        query = (RepoQuery){request->repo, .revision = doc_str(request->source, "targetRevision")};
    AUTO_FREE char *tag = NULL;
    TRY(repos_apply_tag_prefix(repos, doc_str(request->source, "tagPrefix"), &query, &tag));
    TRY(repos_check_integrity(repos, request->repo, request->source_integrity, query.revision, result->revision,
                              &result->integrity));
    if (!request->verify_signature || (request->source_integrity && !result->integrity))
        return NULL;
    AUTO_FREE char *said = NULL;
    TRY(repos_verify_signature(repos, request->repo, query.revision, result->revision, &said));
    text_set(&result->verify_result, said);
    return NULL;
}

Error *pipeline_open(Renderer *renderer, const RenderRequest *request, Snapshot **out)
{
    RepoQuery query = repo_query_of(request);
    AUTO_FREE char *tag = NULL;
    TRY(repos_apply_tag_prefix(renderer->options.repos, doc_str(request->source, "tagPrefix"), &query, &tag));
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    TRY(repos_open(renderer->options.repos, &query, &snapshot));
    if (!renderer->options.allow_oob_symlinks)
        TRY(snapshot_check_links(snapshot));
    *out = MOVE(snapshot);
    return NULL;
}

RepoQuery repo_query_of(const RenderRequest *request)
{
    return (RepoQuery){
        .repository = request->repo,
        .chart = doc_str(request->source, "chart"),
        .revision = text_empty(request->revision) ? doc_str(request->source, "targetRevision") : request->revision,
        .fresh_after_ms = request->fresh_since_ms,
        .no_cache = request->no_cache,
        .pass_credentials = doc_bool(request->source, "helm.passCredentials"),
    };
}

/* One source of one Application, at any revision. */
static Digest owner_of(const RenderRequest *request)
{
    AUTO_FREE char *text = text_printf(STR_FMT "\n%s\n%s\n%s\n%s", STR_ARG(str_of(request->app_name)),
                                       doc_str(request->repo, "repo"), doc_str(request->source, "path"),
                                       doc_str(request->source, "chart"), doc_str(request->source, "helm.releaseName"));
    return sha256_of(str_of(text));
}

Error *pipeline_execute_take(Renderer *renderer, Plan *plan, RunOutput *out)
{
    AUTO(plan_drop) Plan *owned = plan;
    const RenderRequest *request = plan->request;
    Digest owner = owner_of(request);
    TRY(plan_seal(plan));
    return runs_execute_take(renderer->runs, MOVE(owned), &owner, request, out);
}

Error *pipeline_discover(Renderer *renderer, Plan *plan, const char *name, const char **found)
{
    const PluginProvider *plugins = renderer->options.plugins;
    json_auto_t *names = NULL;
    *found = NULL;
    if (plugins)
        TRY(error_wrap(plugins->list(plugins->self, &names), "listing plugins"));
    if (*name ? !doc_array_has(names, name) : json_array_size(names) == 0)
        return NULL;
    Plan *discovery = plan_sibling(plan);
    plugin_discovery_plan(discovery, name, names);
    AUTO(run_output_drop) RunOutput output = {0};
    TRY(pipeline_execute_take(renderer, discovery, &output));
    if (output.lines.len > 0)
        *found = arena_copy(&plan->arena, buf_view(&output.lines));
    return NULL;
}

static Error *type_by_files(Plan *plan)
{
    AUTO(snapshot_listing_drop) SnapshotListing listing = {0};
    TRY(snapshot_list(plan->snapshot, plan->dir, &listing));
    plan->type = SOURCE_DIRECTORY;
    for (size_t i = 0; i < listing.len; i++) {
        SourceType type = source_type_of_file(plan->request, listing.items[i].name);
        if (type != SOURCE_NONE && listing.items[i].kind != ENTRY_DIRECTORY)
            plan->type = type;
    }
    return NULL;
}

Error *pipeline_choose_type(Renderer *renderer, Plan *plan, const char **plugin)
{
    TRY(plan_explicit_type(plan, &plan->type));
    if (plan->type != SOURCE_NONE && plan->type != SOURCE_PLUGIN)
        return NULL;
    const char *name = doc_str(plan->source, "plugin.name");
    TRY(pipeline_discover(renderer, plan, name, plugin));
    if (*plugin) {
        plan->type = SOURCE_PLUGIN;
        return NULL;
    }
    if (*name)
        return error_new(ERR_INVALID,
                         "could not find cmp-server plugin with name \"%s\" supporting the given repository", name);
    if (plan->type == SOURCE_PLUGIN)
        return error_new(ERR_INVALID, "could not find plugin supporting the given repository");
    return type_by_files(plan);
}

static Error *warn_of_miscased_names(Plan *plan)
{
    const char *const names[] = {
        "Chart.yaml",
        "values.yaml",
        "kustomization.yaml",
        "kustomization.yml",
        ".argocd-source.yaml",
        arena_printf(&plan->arena, ".argocd-source-" STR_FMT ".yaml", STR_ARG(str_of(plan->request->app_name)))};
    AUTO(snapshot_listing_drop) SnapshotListing listing = {0};
    TRY(snapshot_list(plan->snapshot, plan->dir, &listing));
    for (size_t i = 0; i < listing.len; i++)
        for (size_t n = 0; n < COUNT(names); n++)
            if (strcasecmp(listing.items[i].name, names[n]) == 0 && !text_is(listing.items[i].name, names[n]))
                log_warn("%s does not count as %s: the case of its name differs", listing.items[i].name, names[n]);
    return NULL;
}

Error *pipeline_plan_source(Renderer *renderer, Plan *plan)
{
    const char *plugin = NULL;
    if (plan_is_for_a_person(plan))
        TRY(warn_of_miscased_names(plan));
    TRY(pipeline_choose_type(renderer, plan, &plugin));
    switch (plan->type) {
    case SOURCE_HELM:
        return helm_plan(plan);
    case SOURCE_KUSTOMIZE:
        return kustomize_plan(plan);
    case SOURCE_PLUGIN:
        return plugin_source_plan(plan, plugin);
    default:
        return directory_plan(plan);
    }
}

static char *reason_for(Renderer *renderer, const RenderRequest *request, const Digest *owner, const RenderMemo *memo,
                        OutputOrigin origin)
{
    if (origin == OUTPUT_CACHED)
        return text_dup(memo->keyed_by_commit ? "same revision" : "inputs unchanged");
    if (request->no_cache)
        return text_dup("hard refresh");
    if (text_empty(snapshot_revision(memo->snapshot)))
        return text_dup("local files");
    return history_explain(&renderer->history, owner, memo, renderer->options.repos, request->repo);
}

Error *pipeline_render(Renderer *renderer, const RenderRequest *request, Snapshot *snapshot, const char *revision,
                       RenderResult **out)
{
    AUTO(plan_drop) Plan *plan = NULL;
    TRY(plan_new(&renderer->options, renderer->workspace, request, snapshot, revision, &plan));
    TRY(pipeline_plan_source(renderer, plan));
    TRY(plan_seal(plan));
    SourceType type = plan->type;
    bool lasting = !plan->reads_outside;
    Digest owner = owner_of(request);
    AUTO(memo_drop) RenderMemo memo = memo_of_plan(plan);
    AUTO(run_output_drop) RunOutput output = {0};
    TRY(runs_execute_take(renderer->runs, MOVE(plan), &owner, request, &output));

    RenderResult *result = render_result_new(str_of(revision), type);
    result->manifests = output.lines;
    output.lines = (Buf){0};
    Str manifest;
    for (size_t at = 0; render_result_next(result, &at, &manifest);)
        result->count++;
    result->commands = MOVE(output.commands);
    result->lasting = lasting;
    text_set(&result->files, output.files);
    result->cached = output.origin == OUTPUT_CACHED;
    free(result->reason);
    result->reason = reason_for(renderer, request, &owner, &memo, output.origin);
    run_output_explain(&output, &result->reason);
    if (output.origin == OUTPUT_RENDERED)
        log_debug("rendered " STR_FMT " at %s: %s", STR_ARG(str_of(request->app_name)), revision, result->reason);
    if (!text_empty(snapshot_revision(snapshot)) && !request->trial)
        history_record(&renderer->history, &owner, &memo);
    *out = result;
    return NULL;
}
