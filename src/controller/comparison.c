#include "controller/comparison.h"

#include "controller/damaged_files.h"
#include "controller/generated_values.h"

static const char *wanted_by_other(void *user, LiveKey key)
{
    const Pass *pass = user;
    const App *other = apps_wanting(pass->services->apps, pass->owned->app->cluster, key, pass->owned->app);
    return other ? other->instance : NULL;
}

static CompareContext context_of(Pass *pass)
{
    return (CompareContext){.arena = &pass->arena,
                            .app = pass->app,
                            .key = pass->key,
                            .instance = pass->instance,
                            .settings = pass->settings,
                            .project = pass->project,
                            .cluster = &pass->destination,
                            .live = pass->live,
                            .schemas = cluster_schemas(pass->cluster),
                            .cache = &pass->owned->compared,
                            .server_side_diff = pass->options->server_side_diff,
                            .user = pass,
                            .application_exists = pass_application_exists};
}

static Error *compare_obtained(Pass *pass, const ManifestsRequest *request, const Obtained *obtained, Comparison **out)
{
    CompareContext context = context_of(pass);
    context.wanted_by_other = request->for_operation ? NULL : wanted_by_other;
    const Rendered *rendered = obtained->rendered;
    Manifests manifests = {.sources = obtained->sources,
                           .revisions = obtained->revisions,
                           .local_manifests = request->local_manifests,
                           .renders = rendered ? rendered->results : NULL,
                           .content = rendered ? rendered->content : 0,
                           .failure = obtained->failure};
    return compare(&context, &manifests, out);
}

/* Some faults of a render show only beside the cluster. After one, or a correction, the comparison is made again. */
static Error *compare_and_verify(Pass *pass, const ManifestsRequest *request, Obtained *obtained, Comparison **out)
{
    TRY(compare_obtained(pass, request, obtained, out));
    if ((*out)->failed || !obtained->rendered)
        return NULL;
    bool changed = false;
    TRY(manifests_fail(
        pass, obtained,
        generated_values_keep(pass, *out, obtained->rendered, obtained->requests, request->for_operation, &changed)));
    if (changed && !obtained->failure)
        TRY(compare_obtained(pass, request, obtained, out));
    if (!obtained->failure && !(*out)->failed && !request->prunes_nothing)
        TRY(manifests_fail(pass, obtained, damaged_files_check(pass, *out, obtained)));
    return obtained->failure ? compare_obtained(pass, request, obtained, out) : NULL;
}

PassResult comparison_make(Pass *pass, const ManifestsRequest *request, Comparison **out)
{
    PassResult cluster = pass_await_cluster(pass);
    if (cluster.outcome == PASS_WAIT || error_is(cluster.error, ERR_CANCELLED))
        return cluster;
    if (cluster.error) {
        CompareContext context = context_of(pass);
        json_auto_t *sources = request->sources ? json_incref((json_t *)request->sources) : app_sources(pass->app);
        *out = comparison_unreachable(&context, sources, cluster.error);
        error_drop(&cluster.error);
        return pass_result(NULL);
    }
    Obtained obtained;
    PASS_TRY(manifests_read(pass, request, &obtained));
    if (obtained.rendered && !pass->may_render &&
        generated_values_are_in_doubt(pass, obtained.rendered, request->for_operation))
        return pass_wait(WAIT_SOURCE, NULL);
    return pass_result(compare_and_verify(pass, request, &obtained, out));
}

Error *comparison_recheck(Pass *pass, const json_t *updated, bool *same)
{
    const Renders *renders = &pass->owned->renders;
    *same = false;
    if (!updated || !renders->latest || renders->latest->evicted || renders->latest->content != renders->compared)
        return NULL;
    AUTO(rendered_release) Rendered *rendered = rendered_read(renders->latest, pass->services->pass_budget);
    LiveKey *keys = ARENA_NEW(&pass->arena, LiveKey, json_array_size(updated));
    DOC_EACH(entry, updated)
        keys[entry_index] = live_key_of(entry);
    CompareContext context = context_of(pass);
    Manifests manifests = {.renders = rendered->results, .content = rendered->content};
    return compare_again(&context, &manifests, keys, json_array_size(updated), same);
}

Error *comparison_of_tracked(Pass *pass, Comparison **out)
{
    CompareContext context = context_of(pass);
    return compare_tracked(&context, out);
}
