#include "compare/comparison.h"

#include "base/doc.h"
#include "io/jq.h"
#include "live/outline.h"
#include "model/app.h"

static void release_differ(void *differ)
{
    differ_drop(&(Differ *){differ});
}

static Error *find_schema(void *user, const char *api_version, Schema **out)
{
    return schemas_get(((const CompareContext *)user)->schemas, api_version, out);
}

static Error *dry_run(void *user, const json_t *target, const json_t *live, PatchType type, const json_t *body,
                      json_t **out)
{
    const CompareContext *context = user;
    return dry_runs_ask(&context->cache->dry_runs, live_client(context->live), target, live, type, body, out);
}

Comparison *comparison_new(const CompareContext *context, const json_t *sources)
{
    static DiffMemo memo;
    Arena *arena = context->arena;
    Comparison *result = ARENA_NEW(arena, Comparison, 1);
    result->context = *context;
    result->sources = arena_json_take(arena, sources ? json_deep_copy(sources) : json_array());
    result->hooks = arena_json_take(arena, json_array());
    result->revisions = arena_json_take(arena, json_array());
    result->source_types = arena_json_take(arena, json_array());
    result->conditions = arena_json_take(arena, json_array());
    DiffLookups lookups = {&result->context, find_schema, dry_run, filter_run, &memo};
    result->differ = differ_new(context->settings, context->app, context->server_side_diff, &lookups);
    arena_defer(arena, release_differ, result->differ);
    result->fingerprint = differ_hash(result->differ);
    return result;
}

Str comparison_manifest(const Comparison *comparison, const json_t *target)
{
    size_t id = 0;
    return outline_is_partial(target, &id) ? comparison->manifests[id] : STR("");
}

const char *comparison_failure(const Comparison *comparison)
{
    if (!comparison->failed)
        return NULL;
    const char *message = condition_find(comparison->conditions, "ComparisonError");
    return message ? message : "the comparison is incomplete";
}

bool comparison_met_outage(const Comparison *comparison)
{
    return comparison->transient || comparison->unreachable;
}
