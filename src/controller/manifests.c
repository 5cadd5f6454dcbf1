#include "controller/manifests.h"

#include <stdlib.h>

#include "base/clock.h"
#include "controller/generated_values.h"
#include "controller/missing_plugin.h"
#include "controller/render_requests.h"
#include "controller/reserve.h"
#include "model/leftovers.h"
#include "model/repository.h"

/* As Argo CD's cache. */
#define KEEP_MS (24 * HOUR_MS)

static void release_error(void *err)
{
    error_discard(err);
}

Error *manifests_fail(Pass *pass, Obtained *obtained, Error *err)
{
    if (!err || err->kind == ERR_CANCELLED)
        return err;
    arena_defer(&pass->arena, release_error, err);
    obtained->failure = err;
    obtained->rendered = NULL;
    return NULL;
}

static Error *source_failed(Error *err, size_t index, size_t count)
{
    return error_wrap(err, "failed to generate manifest for source %zu of %zu", index + 1, count);
}

/* *pending is the URL of a source whose refs are on their way. */
static Error *resolve_all(Pass *pass, const json_t *asked, Obtained *out, const char **pending)
{
    size_t count = json_array_size(out->sources);
    DOC_EACH(source, out->sources) {
        RenderRequest *request = &out->requests[source_index];
        TRY(render_request_describe(pass, source, request));
        const char *target = doc_str(json_array_get(asked, source_index), "");
        RevisionName name = {request->repo, source, *target ? target : source_view(source).target};
        RevisionAnswer answer =
            revisions_ask(pass->services->revisions, name, pass->owned->freshness.wanted_ms, pass->key);
        if (answer.error) {
            Error *err = leftovers_explain_repository(pass->settings, request->repo, error_copy(answer.error));
            /* A stock repo-server has one code for every cause, so only a clear refusal is taken as final. */
            if (err->kind == ERR_TIMEOUT || err->kind == ERR_FAILED)
                err->kind = ERR_UNAVAILABLE;
            return source_failed(err, source_index, count);
        }
        *pending = answer.revision ? *pending : source_view(source).url;
        request->revision = arena_text(&pass->arena, answer.revision);
    }
    for (size_t i = 0; !*pending && i < count; i++)
        json_array_append_new(out->revisions, doc_string(str_of(out->requests[i].revision)));
    return *pending ? NULL : render_requests_link(pass, out->requests, count);
}

static bool is_usable(const Rendered *rendered, uint64_t inputs)
{
    return rendered && rendered->inputs == inputs && clock_ms() - rendered->at_ms < KEEP_MS;
}

/* A render that reads outside the repository expires in the source's cache, so each poll asks about it again. */
static bool is_fresh(const Rendered *rendered, const Freshness *freshness)
{
    bool lasting = true;
    for (size_t i = 0; i < rendered->count; i++) {
        SourceType type = rendered->results[i]->source_type;
        lasting &= rendered->results[i]->lasting || type == SOURCE_NONE || type == SOURCE_DIRECTORY;
    }
    return lasting || rendered->freshness_ms >= freshness->wanted_ms;
}

static void keep(Owned *owned, bool for_operation, Rendered *rendered)
{
    Renders *renders = &owned->renders;
    if (!for_operation && owned->app->operating && !renders->pinned && renders->latest && renders->latest->inputs != 0)
        renders->pinned = MOVE(renders->latest);
    Rendered **place = for_operation ? &renders->pinned : &renders->latest;
    rendered_drop(place);
    *place = rendered;
}

static Rendered *recall(Owned *owned, bool for_operation, uint64_t inputs)
{
    Renders *renders = &owned->renders;
    if (for_operation)
        return is_usable(renders->pinned, inputs)   ? renders->pinned
               : is_usable(renders->latest, inputs) ? renders->latest
                                                    : NULL;
    if (!is_usable(renders->latest, inputs) && is_usable(renders->pinned, inputs))
        keep(owned, false, MOVE(renders->pinned));
    return is_usable(renders->latest, inputs) && is_fresh(renders->latest, &owned->freshness) ? renders->latest : NULL;
}

/* A stock repo-server carries its cache over to the new commit only when it is asked this. */
static void carry_cache_over(Pass *pass, const RenderRequest *request, size_t index)
{
    ManifestSource *source = pass->services->source;
    json_auto_t *shown = revisions_of(doc_get(pass->app, "status.sync"));
    const char *previous = doc_str(json_array_get(shown, index), "");
    AUTO_FREE char *revision = NULL;
    if (pass->services->source_is_remote && *request->generate_paths && *previous &&
        !text_is(previous, request->revision))
        error_discard(source->paths_changed(source, request, previous, &(bool){true}, &revision));
}

typedef struct {
    Pass *pass;
    size_t bytes; /* of the earlier sources */
} Intake;

static Error *admit_reply(void *user, size_t bytes)
{
    const Intake *intake = user;
    return reserve_for_manifests(intake->pass, cost_of_manifests(intake->bytes + bytes, 0, 0));
}

/* Large replies are not read while there is no memory for them. The repo-server's cache answers when there is. */
static Error *receive_source(Pass *pass, RenderRequest request, size_t index, Rendered *rendered)
{
    Intake intake = {pass};
    for (size_t i = 0; i < index; i++)
        intake.bytes += rendered->results[i]->manifests.len;
    request.admit = admit_reply;
    request.admit_user = &intake;
    TRY(render_request_send(pass, &request, &rendered->results[index]));
    TRY(missing_plugin_check(pass, &request, index, &rendered->results[index]));
    /* A renderer in this process does not ask first. */
    return admit_reply(&intake, rendered->results[index]->manifests.len);
}

static Error *render_source(Pass *pass, bool for_operation, RenderRequest *request, size_t index, Rendered *rendered)
{
    Owned *owned = pass->owned;
    bool is_urgent = for_operation || queue_pass_priority(owned->item) == PRIORITY_URGENT;
    request->priority = is_urgent ? 2 : owned->renders.latest ? 1 : 0;
    request->no_cache = !for_operation && hard_refresh_covers(&owned->hard_refresh, index);
    carry_cache_over(pass, request, index);
    Error *err = receive_source(pass, *request, index, rendered);
    if (request->no_cache && !error_is(err, ERR_CANCELLED) && !error_is(err, ERR_UNAVAILABLE))
        hard_refresh_source_answered(&owned->hard_refresh, index, rendered->count);
    return source_failed(err, index, rendered->count);
}

/* Argo CD's repo-server gives no reason, so ours for asking it must do. */
static const char *reason_for_asking(const Rendered *before, const Rendered *now, bool hard)
{
    if (hard)
        return "hard refresh";
    if (!before)
        return "this shard had no manifests for it yet";
    for (size_t i = 0; i < MIN(before->count, now->count); i++)
        if (!text_is(before->results[i]->revision, now->results[i]->revision))
            return "new revision";
    return "its spec, the settings or the cluster's APIs changed, or the last render may have expired";
}

static void release_rendered(void *rendered)
{
    rendered_release(&(Rendered *){rendered});
}

static void hold_for_pass(Pass *pass, Rendered *rendered)
{
    arena_defer(&pass->arena, release_rendered, rendered_read(rendered, pass->services->pass_budget));
}

/* out->rendered is NULL, or is evicted and is what the render is expected to give. */
static Error *render_all(Pass *pass, bool for_operation, uint64_t inputs, Obtained *out)
{
    Owned *owned = pass->owned;
    HardRefreshKind hard = for_operation ? HARD_NONE : owned->hard_refresh.under_way;
    AUTO(rendered_drop) Rendered *rendered = rendered_new(json_array_size(out->sources));
    rendered->inputs = inputs;
    rendered->at_ms = clock_ms();
    rendered->freshness_ms = owned->freshness.wanted_ms;
    /* A reply that is refused must be asked for again, and a hard refresh would be rendered again too. */
    const Rendered *expected = hard != HARD_NONE ? owned->renders.latest : out->rendered;
    if (expected)
        TRY(reserve_ahead(pass, expected->cost));
    for (size_t i = 0; i < rendered->count; i++)
        TRY(render_source(pass, for_operation, &out->requests[i], i, rendered));
    if (out->rendered && rendered_restore(out->rendered, rendered))
        return NULL;
    AUTO(rendered_release)
    Rendered *before =
        rendered_read(out->rendered ? out->rendered : owned->renders.latest, pass->services->pass_budget);
    RenderPurpose purpose = for_operation            ? RENDER_FOR_OPERATION
                            : hard == HARD_REQUESTED ? RENDER_TO_REGENERATE
                                                     : RENDER_FOR_STATUS;
    TRY(generated_values_inherit(pass, before, rendered, out->requests, purpose));
    rendered_measure(rendered);
    /* To be told the same again is no news. */
    if (!before || before->inputs != inputs || before->content != rendered->content || hard != HARD_NONE)
        app_report_render(&owned->report, rendered->results, rendered->count, clock_ms() - rendered->at_ms,
                          reason_for_asking(before, rendered, hard != HARD_NONE), pass->services->render_counts);
    out->rendered = rendered;
    keep(owned, for_operation, MOVE(rendered));
    rendered_release(&before);
    hold_for_pass(pass, out->rendered);
    return NULL;
}

/* What was rendered before a hard refresh is void even if that fails. The latest is kept for its generated values. */
static void note_hard_refresh(Pass *pass, size_t source_count)
{
    Owned *owned = pass->owned;
    if (!pass->options->shadow)
        hard_refresh_update(&owned->hard_refresh, app_refresh_request(pass->app) == REFRESH_HARD, source_count,
                            clock_ms(), pass->options->hard_resync_ms);
    if (owned->hard_refresh.under_way == HARD_NONE)
        return;
    rendered_drop(&owned->renders.pinned);
    if (owned->renders.latest)
        owned->renders.latest->inputs = 0;
}

/* A refusal of memory is no fault of the Application's. */
static PassResult fail_or_wait(Pass *pass, Obtained *out, Error *err)
{
    PassResult refused = reserve_outcome(pass);
    if (refused.outcome == PASS_DONE || error_is(err, ERR_CANCELLED))
        return pass_result(manifests_fail(pass, out, err));
    error_drop(&err);
    return refused;
}

static PassResult obtain(Pass *pass, const ManifestsRequest *request, bool with_text, Obtained *out)
{
    Owned *owned = pass->owned;
    Arena *arena = &pass->arena;
    json_t *sources =
        arena_json_take(arena, request->sources ? json_incref((json_t *)request->sources) : app_sources(pass->app));
    *out = (Obtained){sources, arena_json_take(arena, json_array()),
                      ARENA_NEW(arena, RenderRequest, json_array_size(sources))};
    if (request->local_manifests)
        return pass_result(NULL);
    int64_t wanted_ms = owned->freshness.wanted_ms;
    const char *pending = NULL;
    Error *err = resolve_all(pass, request->revisions, out, &pending);
    if (err)
        return pass_result(manifests_fail(pass, out, err));
    if (pending) {
        AUTO_FREE char *url = repository_display_url(pending);
        return pass_wait(WAIT_REFS, arena_text(arena, url));
    }
    if (!request->for_operation)
        note_hard_refresh(pass, json_array_size(sources));
    uint64_t inputs = render_requests_hash(pass, out->requests, json_array_size(sources));
    out->rendered = recall(owned, request->for_operation, inputs);
    bool must_render =
        !out->rendered || (with_text && out->rendered->evicted && reserve_can_fit(pass, out->rendered->cost));
    if (must_render && !pass->may_render)
        return pass_wait(WAIT_SOURCE, NULL);
    if (must_render)
        PASS_TRY(fail_or_wait(pass, out, render_all(pass, request->for_operation, inputs, out)));
    if (with_text && out->rendered) {
        hold_for_pass(pass, out->rendered);
        PASS_TRY(fail_or_wait(pass, out, reserve_for_manifests(pass, out->rendered->cost)));
    }
    owned->renders.interrupted = false;
    if (out->rendered && !request->for_operation)
        freshness_met(&owned->freshness, wanted_ms);
    return pass_result(NULL);
}

PassResult manifests_get(Pass *pass, const ManifestsRequest *request, Obtained *out)
{
    return obtain(pass, request, false, out);
}

PassResult manifests_read(Pass *pass, const ManifestsRequest *request, Obtained *out)
{
    return obtain(pass, request, true, out);
}

bool manifests_paths_unchanged(Pass *pass, const json_t *sources, const json_t *revisions)
{
    ManifestSource *source = pass->services->source;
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
            error_discard(render_request_describe(pass, json_array_get(sources, i), &request)))
            return false;
        request.revision = now;
        if (error_discard(source->paths_changed(source, &request, before, &changed, &revision)) || changed)
            return false;
    }
    return true;
}
