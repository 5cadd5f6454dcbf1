#include "plan/member.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/redact.h"
#include "model/app_view.h"
#include "model/repository.h"
#include "render/input_key.h"
#include "repo/borrow.h"

#define CASCADE "resources-finalizer.argocd.argoproj.io"

PlanMember *plan_member_new(PlanContext *context, Side *side, const json_t *app, const char *ns)
{
    Arena *arena = context->arena;
    PlanMember *member = ARENA_NEW(arena, PlanMember, 1);
    *member = (PlanMember){side, arena_json_take(arena, json_deep_copy(app))};
    if (!*app_namespace(app))
        doc_set_str(member->app, "metadata.namespace", *ns ? ns : context->in.argocd_namespace);
    app_normalize_spec(member->app);
    AUTO_FREE char *instance =
        app_instance_name(app_namespace(member->app), app_name(app), context->in.argocd_namespace);
    member->instance = arena_text(arena, instance);
    member->key = arena_printf(arena, "%s/%s", app_namespace(member->app), app_name(app));
    member->sources = arena_json_take(arena, app_sources(member->app));
    return member;
}

bool plan_member_cascades(const PlanMember *member)
{
    return app_has_finalizer(member->app, CASCADE) || app_has_finalizer(member->app, CASCADE "/foreground") ||
           app_has_finalizer(member->app, CASCADE "/background");
}

/* Credentials go only to what the Project permits, and so to nothing if that is not known. */
static json_t *permitted(PlanContext *context, const json_t *project, json_t *(*list)(const json_t *, const char *),
                         const char *url_field)
{
    static const char *const types[] = {"helm", "oci"};
    json_t *result = arena_json_take(context->arena, json_array());
    for (size_t i = 0; project && i < COUNT(types); i++)
        DOC_EACH(candidate, arena_json_take(context->arena, list(context->secrets, types[i])))
            if (project_permits_source(project, doc_str(candidate, url_field)))
                json_array_append(result, candidate);
    return result;
}

static Error *describe_request(PlanContext *context, const PlanMember *member, const json_t *source, RenderRequest *out)
{
    const Settings *settings = member->side->settings;
    /* The base's, so that a change cannot grant itself credentials. */
    const json_t *project =
        json_array_size(context->secrets) > 0 ? plan_project(context, &context->base, app_project(member->app)) : NULL;
    bool is_local = working_copy_serves(context->in.copy, source);
    json_t *repo = NULL;
    TRY(repository_lookup(context->secrets, source_view(source).url, app_project(member->app), &repo));
    arena_json_take(context->arena, repo);
    if (working_copy_is_named(context->in.copy, source))
        TRY(repos_borrow(context->in.repos, repo, context->in.copy->git_dir));
    *out = (RenderRequest){
        .repo = repo,
        .source = source,
        .revision = is_local ? member->side->commit : NULL,
        .app_name = member->instance,
        .namespace = app_destination_namespace(member->app),
        .project_name = app_project(member->app),
        .project_source_repos = doc_get(project, "spec.sourceRepos"),
        .generate_paths = doc_annotation(member->app, GENERATE_PATHS_ANNOTATION),
        .app_label_key = settings->tracking.label_key,
        .tracking_method = tracking_method_name(settings->tracking.method),
        .installation_id = settings->tracking.installation_id,
        .kube_version = context->in.kube_version,
        .api_versions = context->in.api_versions,
        .repos = permitted(context, project, repository_list, "repo"),
        .helm_repo_creds = permitted(context, project, repository_list_templates, "url"),
        .kustomize_options = context->base.settings->kustomize_options, /* which can name a program to run */
        .helm_options = settings->helm_options,
        .enabled_source_types = settings->enabled_source_types,
        .has_multiple_sources = app_has_multiple_sources(member->app),
    };
    return NULL;
}

static Error *describe_requests(PlanContext *context, PlanMember *member)
{
    size_t count = json_array_size(member->sources);
    if (member->requests)
        return NULL;
    RenderRequest *requests = ARENA_NEW(context->arena, RenderRequest, count);
    json_t *references = count > 1 ? arena_json_take(context->arena, json_object()) : NULL;
    DOC_EACH(source, member->sources) {
        RenderRequest *request = &requests[source_index];
        SourceView view = source_view(source);
        TRY(describe_request(context, member, source, request));
        request->ref_sources = references;
        if (references && *view.ref)
            json_object_set_new(references, arena_printf(context->arena, "$%s", view.ref),
                                json_pack("{s:O,s:s,s:s}", "repo", request->repo, "targetRevision",
                                          request->revision ? request->revision : view.target, "chart", view.chart));
    }
    member->requests = requests;
    return NULL;
}

/* The files of the checkout that a source from elsewhere names as $ref/path. They are known without fetching it. */
static void add_referenced_files(const PlanMember *member, const RenderRequest *request, StrList *paths)
{
    AUTO(strlist_drop) StrList written = doc_to_strlist(doc_get(request->source, "helm.valueFiles"));
    DOC_EACH(parameter, doc_get(request->source, "helm.fileParameters"))
        strlist_add(&written, doc_str(parameter, "path"));
    for (size_t i = 0; i < written.len; i++) {
        Str name, rest;
        str_cut(str_of(written.items[i]), '/', &name, &rest);
        if (!doc_is(json_object_getn(request->ref_sources, name.ptr, name.len), "targetRevision", member->side->commit))
            continue;
        AUTO_FREE char *path = str_dup(rest);
        size_t plain = strcspn(path, "*?[{$");
        if (path[plain]) {
            while (plain > 0 && path[plain] != '/')
                plain--;
            path[plain] = '\0';
        }
        strlist_add_take(paths, path_join(".", path));
    }
}

static Error *survey_sources(PlanContext *context, PlanMember *member, Survey *survey, Sha256 *hash)
{
    TRY(describe_requests(context, member));
    DOC_EACH(source, member->sources) {
        const RenderRequest *request = &member->requests[source_index];
        Digest key = {0};
        survey->follows |= working_copy_serves(context->in.copy, source);
        if (!working_copy_serves(context->in.copy, source)) {
            AUTO(strlist_drop) StrList paths = {0};
            add_referenced_files(member, request, &paths);
            strlist_extend(&survey->paths, &paths);
            TRY(snapshot_digest(member->side->snapshot, &paths, &key));
        } else if (*source_view(source).path || !request->has_multiple_sources) {
            TRY(renderer_input_key(context->in.renderer, request, &key, &survey->paths));
        }
        sha256_add_field(hash, str_of(key.hex));
    }
    return NULL;
}

static bool reads_argocd_objects(const PlanMember *member, const StrList *paths)
{
    for (size_t i = 0; i < paths->len; i++)
        if (map_has(&member->side->places, paths->items[i]))
            return true;
    return false;
}

static void release_paths(void *paths)
{
    strlist_drop(paths);
}

void plan_member_survey(PlanContext *context, PlanMember *member)
{
    AUTO(buf_drop) Buf identity = {0};
    doc_write(&identity, doc_get(member->app, "spec"));
    buf_printf(&identity, "%s\n" STR_FMT, member->key,
               STR_ARG(str_of(doc_annotation(member->app, GENERATE_PATHS_ANNOTATION))));
    member->survey = map_get(&member->side->surveys, buf_text(&identity));
    if (member->survey)
        return;
    Survey *survey = ARENA_NEW(context->arena, Survey, 1);
    arena_defer(context->arena, release_paths, &survey->paths);
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    sha256_add_field(hash, buf_view(&identity));
    AUTO(error_drop) Error *err = survey_sources(context, member, survey, hash);
    if (err) {
        /* A fault that was there before is not this change's. Without an answer, though, any file may be an input. */
        bool any_file = err->kind != ERR_INVALID && err->kind != ERR_NOT_FOUND;
        sha256_add_field(hash, str_of(err->message));
        DOC_EACH(source, member->sources) {
            any_file |= doc_get(source, "plugin") != NULL;
            if (working_copy_serves(context->in.copy, source) && *source_view(source).path)
                strlist_add_take(&survey->paths, path_clean(source_view(source).path));
        }
        Digest files = {0};
        error_discard(snapshot_digest(member->side->snapshot, &survey->paths, &files));
        sha256_add_field(hash, str_of(any_file ? member->side->commit : files.hex));
    }
    survey->key = sha256_finish(hash);
    survey->may_be_parent = text_is(app_destination_namespace(member->app), context->in.argocd_namespace) ||
                            reads_argocd_objects(member, &survey->paths);
    map_put(&member->side->surveys, buf_text(&identity), survey);
    member->survey = survey;
}

static bool lacks_plugin(const PlanContext *context, const json_t *source)
{
    const PluginProvider *plugins = context->in.plugins;
    const char *name = doc_str(source, "plugin.name");
    json_auto_t *names = NULL;
    if (!doc_get(source, "plugin"))
        return false;
    return !plugins || error_discard(plugins->list(plugins->self, &names)) || (*name && !doc_array_has(names, name));
}

static void release_render(void *render)
{
    render_result_drop(&(RenderResult *){render});
}

/* A host answers for a private repository as for one that does not exist, so both count as out of reach. */
static bool is_out_of_reach(PlanContext *context, const RenderRequest *request, const Error *err)
{
    if (!err || working_copy_serves(context->in.copy, request->source))
        return false;
    if (source_view(request->source).is_git)
        return err->kind == ERR_UNAVAILABLE || error_discard(repos_test(context->in.repos, request->repo));
    return err->kind == ERR_UNAVAILABLE || err->kind == ERR_DENIED;
}

static Error *render_sources(PlanContext *context, PlanMember *member, bool *is_unknown)
{
    ManifestSource *renderer = renderer_source(context->in.renderer);
    size_t count = json_array_size(member->sources);
    TRY(describe_requests(context, member));
    RenderResult **renders = ARENA_NEW(context->arena, RenderResult *, count);
    /* Sources that are only refs go first, so that one out of reach is not taken for a fault of its reader. */
    for (size_t step = 0; step < 2 * count; step++) {
        size_t index = step < count ? step : step - count;
        const RenderRequest *request = &member->requests[index];
        SourceView view = source_view(request->source);
        const char *plugin = doc_str(request->source, "plugin.name");
        if ((*view.ref != '\0') != (step < count))
            continue;
        if (lacks_plugin(context, request->source)) {
            *is_unknown = true;
            return error_new(ERR_NOT_FOUND, "its plugin %s%sis not in --plugin-dir", plugin, *plugin ? " " : "");
        }
        Error *err = renderer->generate(renderer, request, &renders[index]);
        *is_unknown = is_out_of_reach(context, request, err);
        TRY(err);
        arena_defer(context->arena, release_render, renders[index]);
    }
    member->renders = renders;
    return NULL;
}

void plan_member_render(PlanContext *context, PlanMember *member)
{
    if (member->renders || member->error || member->unknown)
        return;
    if (json_array_size(member->sources) == 0 || doc_get(member->app, "spec.sourceHydrator")) {
        member->unknown = "it has no spec.source, or uses the source hydrator";
        return;
    }
    bool is_unknown = false;
    member->rendered_s = clock_wall_s();
    AUTO(error_drop) Error *err = render_sources(context, member, &is_unknown);
    AUTO_FREE char *cause = err ? redact_quoted_input(str_of(err->message)) : NULL;
    if (cause)
        *(is_unknown ? &member->unknown : &member->error) = arena_text(context->arena, cause);
}
