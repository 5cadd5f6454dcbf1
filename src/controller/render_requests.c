#include "controller/render_requests.h"

#include "base/clock.h"
#include "base/hash.h"
#include "io/task.h"
#include "model/integrity.h"
#include "model/leftovers.h"
#include "model/repository.h"

/* A repo-server that has only timed out for this long is taken to be stuck. */
#define PATIENCE_MS HOUR_MS
enum { ASK_AGAIN_MS = 100 };

static void add_permitted(const Pass *pass, json_t *into, json_t *candidates_take, const char *url_field)
{
    DOC_EACH(candidate, candidates_take)
        if (project_permits_source(pass->project, doc_str(candidate, url_field)))
            json_array_append(into, candidate);
    json_decref(candidates_take);
}

static void on_long_wait(void *user, RenderWait what)
{
    Owned *owned = ((Pass *)user)->owned;
    kept_wait_set(&owned->report.wait, (Wait){what == RENDER_WAIT_PLUGIN ? WAIT_PLUGIN : WAIT_TOOL});
    if (what == RENDER_WAIT_PLUGIN)
        queue_release_worker(owned->item);
}

Error *render_request_describe(Pass *pass, const json_t *source, RenderRequest *out)
{
    Arena *arena = &pass->arena;
    const json_t *secrets = config_secrets(pass->services->config);
    const Settings *settings = pass->settings;
    const char *url = doc_str(source, "repoURL");
    json_t *repo = NULL, *repos = arena_json_take(arena, json_array()), *creds = arena_json_take(arena, json_array());
    TRY(error_wrap(repository_lookup(secrets, url, app_project(pass->app), &repo), "failed to get repo"));
    static const char *const types[] = {"helm", "oci"};
    for (size_t i = 0; i < (text_starts(url, "oci://") ? 2U : 1U); i++) {
        add_permitted(pass, repos, repository_list(secrets, types[i]), "repo");
        add_permitted(pass, creds, repository_list_templates(secrets, types[i]), "url");
    }
    const KubeClient *client = live_client(pass->live);
    *out = (RenderRequest){
        .repo = arena_json_take(arena, repo),
        .source = arena_json_take(arena, json_deep_copy(source)),
        .app_name = pass->instance,
        .namespace = arena_text(arena, app_destination_namespace(pass->app)),
        .project_name = arena_text(arena, app_project(pass->app)),
        .project_source_repos = doc_get(pass->project, "spec.sourceRepos"),
        .generate_paths = arena_text(arena, doc_annotation(pass->app, GENERATE_PATHS_ANNOTATION)),
        .app_label_key = settings->tracking.label_key,
        .tracking_method = tracking_method_name(settings->tracking.method),
        .installation_id = settings->tracking.installation_id,
        .kube_version = arena_printf(arena, "v%s", kube_server_version(client)),
        .api_versions = arena_json_take(arena, json_incref((json_t *)kube_api_versions(client))),
        .repos = repos,
        .helm_repo_creds = creds,
        .kustomize_options = settings->kustomize_options,
        .helm_options = settings->helm_options,
        .enabled_source_types = settings->enabled_source_types,
        .verify_signature = project_requires_signed(pass->project, source),
        .source_integrity = project_source_integrity(pass->project),
        .on_wait = on_long_wait,
        .user = pass,
    };
    return NULL;
}

Error *render_requests_link(Pass *pass, RenderRequest *requests, size_t count)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    json_t *references = count > 1 ? arena_json_take(&pass->arena, json_object()) : NULL;
    for (size_t i = 0; i < count; i++) {
        requests[i].has_multiple_sources = count > 1 || app_has_multiple_sources(pass->app);
        requests[i].ref_sources = references;
        const char *ref = doc_str(requests[i].source, "ref");
        if (!references || !*ref)
            continue;
        const char *key = arena_printf(&pass->arena, "$%s", ref);
        if (ref[strspn(ref, allowed)] != '\0')
            return error_new(ERR_INVALID, "spec.sources[%zu].ref: \"%s\" may hold only letters, digits, _ and -", i,
                             ref);
        if (json_object_get(references, key))
            return error_new(ERR_INVALID, "spec.sources[%zu].ref: an earlier source is also called \"%s\"", i, ref);
        json_object_set_new(references, key,
                            json_pack("{s:O,s:s,s:s}", "repo", requests[i].repo, "targetRevision", requests[i].revision,
                                      "chart", doc_str(requests[i].source, "chart")));
    }
    return NULL;
}

uint64_t render_requests_hash(const Pass *pass, const RenderRequest *requests, size_t count)
{
    AUTO(buf_drop) Buf text = {0};
    for (const RenderRequest *r = requests; r < requests + count; r++) {
        const json_t *values[] = {
            r->repo, r->source, r->repos, r->helm_repo_creds, r->project_source_repos, r->source_integrity};
        for (size_t i = 0; i < COUNT(values); i++)
            doc_write(&text, values[i]);
        buf_printf(&text, "%s\n%s\n%s\n%s\n%s\n%d%d", r->revision, r->namespace, r->project_name, r->generate_paths,
                   r->kube_version, r->verify_signature, r->has_multiple_sources);
    }
    uint64_t context[] = {pass->settings->hash, kube_discovery_generation(live_client(pass->live)),
                          pass->owned->app->cluster};
    return hash_fast(buf_view(&text), hash_fast((Str){(const char *)context, sizeof context}, 0));
}

static Error *generate(ManifestSource *source, const RenderRequest *request, RenderResult **out)
{
    if (!request->verify_signature || revision_is_commit(source_view(request->source).target))
        return source->generate(source, request, out);

    /* The signature of an annotated tag counts, so the source must be told the name, if that still means the commit. */
    RenderRequest by_name = *request;
    by_name.revision = NULL;
    AUTO(render_result_drop) RenderResult *result = NULL;
    AUTO(error_drop) Error *err = source->generate(source, &by_name, &result);
    if (err || !text_is(result->revision, request->revision))
        return source->generate(source, request, out);
    *out = MOVE(result);
    return NULL;
}

static Error *generate_patiently(Pass *pass, const RenderRequest *request, RenderResult **out)
{
    for (int64_t began_ms = clock_ms();;) {
        Error *err = generate(pass->services->source, request, out);
        if (!error_is(err, ERR_TIMEOUT) || !pass->services->source_is_remote || clock_ms() - began_ms > PATIENCE_MS)
            return err;
        error_drop(&err);
        kept_wait_set(&pass->owned->report.wait, (Wait){WAIT_REPO_SERVER});
        TRY(task_sleep(ASK_AGAIN_MS));
    }
}

Error *render_request_send(Pass *pass, const RenderRequest *request, RenderResult **out)
{
    Owned *owned = pass->owned;
    kept_wait_set(&owned->report.wait, (Wait){WAIT_SOURCE});
    queue_note_rendering(owned->item, true);
    Error *err = generate_patiently(pass, request, out);
    queue_note_rendering(owned->item, false);
    kept_wait_drop(&owned->report.wait);
    return leftovers_explain_repository(pass->settings, request->repo, err);
}

Error *render_request_try(Pass *pass, const RenderRequest *request, const char *revision, RenderResult **out)
{
    RenderRequest trial = *request;
    trial.revision = revision;
    trial.no_cache = trial.trial = true;
    trial.verify_signature = false;
    trial.source_integrity = NULL;
    return render_request_send(pass, &trial, out);
}
