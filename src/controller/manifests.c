#include "controller/manifests.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "controller/config.h"
#include "controller/queue.h"
#include "controller/reconcile.h"
#include "controller/render_note.h"
#include "controller/track.h"
#include "model/app.h"
#include "model/repository.h"
#include "model/signature.h"

/* As Argo CD's cache: a render may read remote bases, which change without a commit. */
#define KEEP_MS (24 * HOUR_MS)
/* A repo-server that has only timed out for this long is taken to be stuck. */
#define PATIENCE_MS HOUR_MS
enum { ASK_AGAIN_MS = 100 };

void rendered_drop(Rendered **rendered)
{
    for (size_t i = 0; *rendered && i < (*rendered)->count; i++)
        render_result_drop(&(*rendered)->results[i]);
    mem_drop(rendered);
}

static void add_permitted(const Pass *pass, json_t *into, json_t *candidates_take, const char *url_field)
{
    DOC_EACH(candidate, candidates_take)
        if (project_permits_source(pass->project, doc_str(candidate, url_field)))
            json_array_append(into, candidate);
    json_decref(candidates_take);
}

static void on_long_wait(void *user, RenderWait what)
{
    Pass *pass = user;
    text_set(&pass->entry->work->waiting, what == RENDER_WAIT_PLUGIN ? "its plugin" : "its manifests to be rendered");
    if (what == RENDER_WAIT_PLUGIN)
        queue_park(pass->entry);
}

/* Everything but the revision and the references. It lives in the pass's arena. */
static Error *describe(Pass *pass, const json_t *source, RenderRequest *out)
{
    Arena *arena = &pass->arena;
    const json_t *secrets = config_secrets(&pass->controller->config);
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
        .namespace = arena_text(arena, doc_str(pass->app, "spec.destination.namespace")),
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
        .verify_signature = project_requires_signature(pass->project) && signatures_enabled(),
        .on_wait = on_long_wait,
        .user = pass,
    };
    return NULL;
}

static Error *source_failed(Error *err, size_t index, size_t count)
{
    return error_is(err, ERR_CANCELLED)
               ? err
               : error_wrap(err, "failed to generate manifest for source %zu of %zu", index + 1, count);
}

static Error *resolve_all(Pass *pass, RenderRequest *requests, size_t count, const json_t *asked, json_t *revisions)
{
    int64_t since_ms = pass->entry->work->fresh_since_ms;
    const char *pending = NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *source = requests[i].source;
        const char *target = doc_str(json_array_get(asked, i), "");
        target = *target ? target : doc_str(source, "targetRevision");
        TrackAnswer answer = track_ask(pass, requests[i].repo, source, target, since_ms);
        if (answer.error) {
            Error *err = error_copy(answer.error);
            /* A stock repo-server has one code for every cause, so only a clear refusal is taken as final. */
            if (err->kind == ERR_TIMEOUT || err->kind == ERR_FAILED)
                err->kind = ERR_UNAVAILABLE;
            return source_failed(err, i, count);
        }
        pending = answer.revision ? pending : doc_str(source, "repoURL");
        requests[i].revision = arena_text(&pass->arena, answer.revision);
    }
    if (pending) {
        AUTO_FREE char *url = repository_display_url(pending);
        return reconcile_postpone(pass, "the refs of %s", url);
    }
    pass->entry->work->resolved_since_ms = since_ms;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(revisions, doc_string(str_of(requests[i].revision)));
    return NULL;
}

static Error *add_references(Pass *pass, RenderRequest *requests, size_t count, bool multiple)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    json_t *references = count > 1 ? arena_json_take(&pass->arena, json_object()) : NULL;
    for (size_t i = 0; i < count; i++) {
        requests[i].has_multiple_sources = multiple;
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

static uint64_t hash_inputs(const Pass *pass, const RenderRequest *requests, size_t count)
{
    AUTO(buf_drop) Buf text = {0};
    for (const RenderRequest *r = requests; r < requests + count; r++) {
        const json_t *values[] = {r->repo, r->source, r->repos, r->helm_repo_creds, r->project_source_repos};
        for (size_t i = 0; i < COUNT(values); i++)
            doc_write(&text, values[i]);
        buf_printf(&text, "%s\n%s\n%s\n%s\n%s\n%d%d", r->revision, r->namespace, r->project_name, r->generate_paths,
                   r->kube_version, r->verify_signature, r->has_multiple_sources);
    }
    uint64_t context[] = {pass->settings->hash, kube_discovery_generation(live_client(pass->live)),
                          pass->entry->cluster};
    return hash_fast(buf_view(&text), hash_fast((Str){(const char *)context, sizeof context}, 0));
}

static bool is_hard_refresh(Pass *pass)
{
    AppWork *work = pass->entry->work;
    int64_t period = pass->options->hard_resync_ms;
    if (period > 0 && clock_ms() >= work->hard_at_ms) {
        work->hard_at_ms = clock_ms() + period;
        return true;
    }
    /* Once: a pass that is interrupted or times out must join the render that it started, not start another. */
    bool asked = text_is(doc_annotation(pass->app, REFRESH_ANNOTATION), "hard") && !pass->options->shadow;
    bool begun = work->hard_refresh_begun;
    work->hard_refresh_begun = asked;
    return asked && !begun;
}

static Error *generate(Pass *pass, RenderRequest *request, const char *previous, RenderResult **out)
{
    ManifestSource *source = pass->controller->source;
    const char *resolved = request->revision;
    /* A stock repo-server carries its cache over to the new commit only when it is asked this. */
    if (pass->controller->source_is_remote && *request->generate_paths && *previous && !text_is(previous, resolved)) {
        AUTO_FREE char *revision = NULL;
        error_discard(source->paths_changed(source, request, previous, &(bool){true}, &revision));
    }
    if (!request->verify_signature || revision_is_commit(doc_str(request->source, "targetRevision")))
        return source->generate(source, request, out);

    /* The signature of an annotated tag counts, so the source must be told the name, if that still means the commit. */
    RenderRequest by_name = *request;
    by_name.revision = NULL;
    AUTO(render_result_drop) RenderResult *result = NULL;
    AUTO(error_drop) Error *err = source->generate(source, &by_name, &result);
    if (err || !text_is(result->revision, resolved))
        return source->generate(source, request, out);
    *out = MOVE(result);
    return NULL;
}

static Error *generate_all(Pass *pass, RenderRequest *requests, size_t count, Rendered *rendered)
{
    AppWork *work = pass->entry->work;
    json_auto_t *shown = app_one_or_many(doc_get(pass->app, "status.sync"), "revision", "revisions");
    for (size_t i = 0; i < count; i++) {
        work->render_since_ms = clock_ms();
        Error *err = generate(pass, &requests[i], doc_str(json_array_get(shown, i), ""), &rendered->results[i]);
        work->render_since_ms = 0;
        text_set(&work->waiting, NULL);
        if (error_is(err, ERR_TIMEOUT) && pass->controller->source_is_remote) {
            work->timeouts_since_ms = work->timeouts_since_ms ? work->timeouts_since_ms : clock_ms();
            if (clock_ms() - work->timeouts_since_ms < PATIENCE_MS) {
                error_drop(&err);
                pass_again_in(pass, ASK_AGAIN_MS);
                return reconcile_postpone(pass, "the repo-server, where its render is still queued or running");
            }
        }
        if (!error_is(err, ERR_CANCELLED) && (err || i + 1 == count))
            work->timeouts_since_ms = 0;
        TRY(source_failed(err, i, count));
        const RenderResult *result = rendered->results[i];
        rendered->content = hash_fast(buf_view(&result->manifests), rendered->content + result->source_type);
    }
    return NULL;
}

static bool is_usable(const Rendered *rendered, uint64_t inputs)
{
    return rendered && rendered->inputs == inputs && clock_ms() - rendered->at_ms < KEEP_MS;
}

static void keep(AppEntry *entry, CompareMode mode, Rendered *rendered)
{
    AppWork *work = entry->work;
    if (mode == COMPARE_REFRESH && entry->operating && !work->pinned)
        work->pinned = MOVE(work->latest);
    Rendered **slot = mode == COMPARE_REFRESH ? &work->latest : &work->pinned;
    rendered_drop(slot);
    *slot = rendered;
}

Error *manifests_get(Pass *pass, const CompareRequest *request, const json_t *sources, json_t *revisions,
                     const Rendered **out)
{
    AppWork *work = pass->entry->work;
    size_t count = json_array_size(sources);
    RenderRequest *requests = ARENA_NEW(&pass->arena, RenderRequest, count);
    for (size_t i = 0; i < count; i++)
        TRY(describe(pass, json_array_get(sources, i), &requests[i]));
    TRY(resolve_all(pass, requests, count, request->revisions, revisions));
    TRY(add_references(pass, requests, count, count > 1 || app_has_multiple_sources(pass->app)));

    bool hard = request->mode == COMPARE_REFRESH && is_hard_refresh(pass);
    if (hard) {
        rendered_drop(&work->latest);
        rendered_drop(&work->pinned);
    }
    uint64_t inputs = hash_inputs(pass, requests, count);
    if (request->mode == COMPARE_REFRESH && !is_usable(work->latest, inputs) && is_usable(work->pinned, inputs))
        keep(pass->entry, COMPARE_REFRESH, MOVE(work->pinned));
    *out = is_usable(work->latest, inputs) ? work->latest : is_usable(work->pinned, inputs) ? work->pinned : NULL;
    if (*out)
        return NULL;

    /* The wait may be long and may be interrupted, and what the operation has just done must not be lost. */
    if (pass->operated)
        TRY(pass_commit(pass));
    for (size_t i = 0; i < count; i++) {
        requests[i].no_cache = hard;
        requests[i].priority = request->mode == COMPARE_OPERATION || work->task_lane == LANE_URGENT ? 2
                               : work->latest                                                       ? 1
                                                                                                    : 0;
    }
    AUTO(rendered_drop) Rendered *rendered = mem_new(1, sizeof *rendered + count * sizeof(RenderResult *));
    *rendered = (Rendered){.inputs = inputs, .at_ms = clock_ms(), .count = count};
    TRY(generate_all(pass, requests, count, rendered));
    render_note(pass->entry, rendered, hard);
    *out = rendered;
    keep(pass->entry, request->mode, MOVE(rendered));
    return NULL;
}

bool manifests_paths_unchanged(Pass *pass, const json_t *sources, const json_t *revisions)
{
    ManifestSource *source = pass->controller->source;
    json_auto_t *synced =
        app_one_or_many(doc_get(pass->app, "status.operationState.syncResult"), "revision", "revisions");
    if (text_empty(doc_annotation(pass->app, GENERATE_PATHS_ANNOTATION)) ||
        json_array_size(synced) != json_array_size(sources))
        return false;
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const char *before = doc_str(json_array_get(synced, i), ""), *now = doc_str(json_array_get(revisions, i), "");
        if (text_is(before, now))
            continue;
        RenderRequest request = {0};
        bool changed = true;
        AUTO_FREE char *revision = NULL;
        /* What a reference gives other sources is not under its own paths. */
        if (*doc_str(json_array_get(sources, i), "ref") ||
            error_discard(describe(pass, json_array_get(sources, i), &request)))
            return false;
        request.revision = now;
        if (error_discard(source->paths_changed(source, &request, before, &changed, &revision)) || changed)
            return false;
    }
    return true;
}
