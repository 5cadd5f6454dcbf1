#include "compare/compare.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/redact.h"
#include "compare/resource.h"
#include "io/task.h"
#include "model/app.h"
#include "model/integrity.h"
#include "model/leftovers.h"
#include "sync/hook.h"
#include "sync/plan.h"

typedef struct {
    const CompareContext *context;
    Comparison *result;
    bool tracked_only;
    const char *ns; /* the destination's */
    VEC(Resource) resources;
    VEC(LiveKey) wanted;
    Map targets; /* by key text, in order of first appearance */
    Map paired;  /* the key texts and uids of live objects that have their place */
    VEC(Str) manifests;
    const Manifests *input;
    VEC(CachedOutcome) outcomes;
    Error *diff_failure; /* the first; the objects after it are still paired */
} Comparer;

static void comparer_drop(Comparer *c)
{
    vec_drop(&c->resources);
    vec_drop(&c->wanted);
    map_drop(&c->targets);
    map_drop(&c->paired);
    vec_drop(&c->manifests);
    for (size_t i = 0; i < c->outcomes.len; i++)
        outcome_drop(&c->outcomes.items[i]);
    vec_drop(&c->outcomes);
    error_drop(&c->diff_failure);
}

static void mix(Comparer *c, const char *text)
{
    c->result->fingerprint = hash_fast(str_of(text), c->result->fingerprint);
}

/* Turns err into a condition. Only a cancellation is passed on. */
static Error *fail(Comparer *c, const char *what, Error *err)
{
    if (!err || err->kind == ERR_CANCELLED)
        return err;
    condition_add(c->result->conditions, "ComparisonError", "%s: %s", what, err->message);
    c->result->failed = true;
    error_drop(&err);
    return NULL;
}

static const char *key_text(Arena *arena, LiveKey key)
{
    return arena_printf(arena, "%s/%s/%s/%s", key.group, key.kind, key.ns, key.name);
}

typedef struct {
    json_t *object;
    size_t source, count;
} Target;

static Error *add_target(Comparer *c, Str text, size_t source)
{
    Arena *arena = c->context->arena;
    json_t *object = NULL;
    TRY(resource_read_target(c->context, text, c->manifests.len, &object));
    if (!object)
        return NULL;
    vec_push(&c->manifests, text);
    LiveKey key = resource_of(arena, object).key;
    if (!*key.name)
        key.name = arena_printf(arena, "%s#%zu", doc_str(object, "metadata.generateName"), map_count(&c->targets));
    const char *id = key_text(arena, key);
    Target *target = map_get(&c->targets, id);
    if (!target)
        map_put(&c->targets, id, target = ARENA_NEW(arena, Target, 1));
    *target = (Target){object, source, target->count + 1};
    return NULL;
}

static Error *load_local(Comparer *c, const json_t *manifests)
{
    const json_t *project = c->context->project;
    DOC_EACH(source, c->result->sources)
        if (project_requires_signed(project, source))
            return error_new(ERR_DENIED, project_source_integrity(project)
                                             ? "Cannot use local manifests when source integrity is enforced"
                                             : "the Project requires signed commits");
    DOC_EACH(manifest, manifests) {
        mix(c, doc_str(manifest, ""));
        /* An outline is only skimmed off, which would not notice that the text is no JSON. */
        json_auto_t *parsed = NULL;
        TRY(doc_parse(str_of(doc_str(manifest, "")), &parsed));
        AUTO_FREE char *text = doc_dump(parsed);
        TRY(add_target(c, str_of(arena_text(c->context->arena, text)), 0));
    }
    return NULL;
}

static Error *load_rendered(Comparer *c, const Manifests *manifests)
{
    Comparison *result = c->result;
    result->transient = error_is(manifests->failure, ERR_UNAVAILABLE);
    if (manifests->failure) {
        json_array_extend(result->revisions, (json_t *)manifests->revisions);
        /* Argo CD's repo-server passes on all that its tools print. */
        AUTO_FREE char *cause = redact_quoted_input(str_of(manifests->failure->message));
        return error_new(manifests->failure->kind, "%s", cause);
    }
    result->fingerprint ^= result->content = manifests->content;
    for (size_t i = 0; i < json_array_size(manifests->sources); i++) {
        const RenderResult *render = manifests->renders[i];
        json_array_append_new(result->revisions, doc_string(str_of(render->revision)));
        json_array_append_new(result->source_types, json_string(source_type_name(render->source_type)));
        Str manifest;
        for (size_t at = 0; render_result_next(render, &at, &manifest);) {
            TRY(add_target(c, manifest, i));
            TRY(task_share_loop());
        }
        AUTO(error_drop)
        Error *unsigned_commit = project_check_signed(c->context->project, manifests->sources, i, render->revision,
                                                      render->integrity, render->verify_result);
        if (unsigned_commit)
            condition_add(result->conditions, "ComparisonError", "%s", unsigned_commit->message);
    }
    return NULL;
}

static bool is_managed_namespace(const Comparer *c, LiveKey key)
{
    return text_is(key.kind, "Namespace") && !*key.group && text_is(key.name, c->ns) &&
           doc_get(c->context->app, "spec.syncPolicy.managedNamespaceMetadata");
}

/* Sets hooks aside, drops what the settings exclude, and makes a resource of every other target. */
static void sort_targets(Comparer *c)
{
    for (MapIter it = map_iter(&c->targets); map_next(&it);) {
        const Target *target = it.value;
        Resource resource = resource_of(c->context->arena, target->object);
        LiveKey key = resource.key;
        if (target->count > 1)
            condition_add(c->result->conditions, "RepeatedResourceWarning",
                          "Resource %s appeared %zu times among application resources.", it.key, target->count);
        if (settings_excludes(c->context->settings, key.group, key.kind, c->context->cluster->server)) {
            condition_add(c->result->conditions, "ExcludedResourceWarning",
                          "Resource %s/%s %s is excluded in the settings", key.group, key.kind, key.name);
            continue;
        }
        if (*key.name)
            vec_push(&c->wanted, key);
        resource.target = target->object;
        resource.source = target->source;
        if (hook_is(target->object))
            json_array_append(c->result->hooks, target->object);
        else
            vec_push(&c->resources, resource);
    }
}

static Error *read_live(Comparer *c, Resource *resource, Buf *text)
{
    TRY(task_share_loop());
    TRY(resource_read_live(c->result, resource, text));
    if (resource->live) {
        mix(c, doc_str(resource->live, "metadata.resourceVersion"));
        map_put(&c->paired, doc_str(resource->live, "metadata.uid"), NULL);
    }
    return NULL;
}

static Error *judge(Comparer *c, Resource *resource, Str live_text)
{
    if (c->tracked_only)
        return NULL;
    CachedOutcome outcome = {0};
    AUTO(error_drop) Error *err = resource_judge(c->result, resource, live_text, &outcome);
    Str manifest = comparison_manifest(c->result, resource->target);
    outcome.settled = outcome.settled && manifest.len > 0 && c->result->content != 0;
    if (outcome.settled) {
        outcome.source = (uint32_t)resource->source;
        outcome.offset = (uint32_t)(manifest.ptr - c->input->renders[resource->source]->manifests.data);
    }
    vec_push(&c->outcomes, outcome);
    if (error_is(err, ERR_CANCELLED))
        return MOVE(err);
    if (err && !c->diff_failure)
        c->diff_failure = error_wrap(MOVE(err), "%s %s", resource->key.kind, resource->key.name);
    return NULL;
}

/* A live object that has no target. It must be the Application's, unless a hook has its name. */
static Error *add_extra(Comparer *c, LiveKey key, bool is_hook_key)
{
    const CompareContext *context = c->context;
    const char *id = key_text(context->arena, key);
    if (map_has(&c->paired, id))
        return NULL;
    map_put(&c->paired, id, NULL);
    /* A Namespace whose metadata the Application manages is not pruned once it leaves Git. */
    bool is_implied = !c->tracked_only && is_managed_namespace(c, key);
    json_t *target = is_implied ? implied_namespace(context->arena, context->app) : NULL;
    Resource found = {key, .target = target};
    AUTO(buf_drop) Buf text = {0};
    TRY(read_live(c, &found, &text));
    json_t *live = found.live;
    /* The body may be newer than the index that named it. */
    if (!live ||
        (!is_hook_key && !str_is(tracking_object_owner(&context->settings->tracking, live), context->instance)))
        return NULL;
    Resource resource = resource_of(context->arena, live);
    resource.live = live;
    resource.target = target;
    /* An object that a hook is about to replace is never there to be pruned. */
    resource.self_referenced =
        target || (tracking_is_self_reference(&context->settings->tracking, live) && (!is_hook_key || hook_is(live)));
    TRY(judge(c, &resource, buf_view(&text)));
    vec_push(&c->resources, resource);
    return NULL;
}

static bool is_namespaced(const Comparer *c, LiveKey key)
{
    const KubeResource *known = kube_resource_known(live_client(c->context->live), key.group, NULL, key.kind);
    return known && known->namespaced;
}

static bool lacks_namespace(const Comparer *c, LiveKey key)
{
    return !*key.ns && is_namespaced(c, key);
}

static Error *load_live(Comparer *c)
{
    const CompareContext *context = c->context;
    if (!c->tracked_only && !c->result->failed)
        live_want(context->live, context->instance, c->wanted.items, c->wanted.len);
    for (size_t i = 0; i < c->resources.len; i++) {
        Resource *resource = &c->resources.items[i];
        LiveKey key = resource->key;
        map_put(&c->paired, key_text(context->arena, key), NULL);
        TRY(error_wrap(live_in_scope(context->live, key.ns), "%s %s", key.kind, key.name));
        AUTO(buf_drop) Buf text = {0};
        if (lacks_namespace(c, key))
            condition_add(c->result->conditions, "InvalidSpecError", "Namespace for %s %s/%s, Kind=%s is missing.",
                          key.name, key.group, resource->version, key.kind);
        else
            TRY(read_live(c, resource, &text));
        TRY(judge(c, resource, buf_view(&text)));
    }
    for (size_t i = 0; i < c->wanted.len; i++)
        if (!lacks_namespace(c, c->wanted.items[i]))
            TRY(add_extra(c, c->wanted.items[i], true));
    DOC_EACH(root, arena_json_take(context->arena, live_roots(context->live, context->instance)))
        /* One object can be served under two groups. */
        if (!map_has(&c->paired, doc_str(root, "uid")))
            TRY(add_extra(c, live_key_of(root), false));
    return NULL;
}

static void warn_if_shared(Comparer *c, const Resource *resource)
{
    const CompareContext *context = c->context;
    Str owner = resource->live ? tracking_object_owner(&context->settings->tracking, resource->live) : STR("");
    if (owner.len == 0)
        return;
    char *other = arena_copy(context->arena, owner);
    if (text_is(other, context->instance)) {
        const char *claimant = resource->target && context->wanted_by_other
                                   ? context->wanted_by_other(context->user, resource->key)
                                   : NULL;
        if (!claimant)
            return;
        other = arena_text(context->arena, claimant);
    } else if (context->application_exists && !context->application_exists(context->user, other)) {
        return;
    }
    for (char *mark = other; (mark = strchr(mark, '_'));)
        *mark = '/';
    condition_add(c->result->conditions, "SharedResourceWarning", "%s/%s is part of applications %s and %s",
                  resource->key.kind, resource->key.name, context->key, other);
}

static void warn_of_label_tracking(Comparer *c, const Resource *resource)
{
    if (!resource->target || !resource->live || condition_find(c->result->conditions, LEFTOVERS_CONDITION))
        return;
    AUTO_FREE char *warning =
        leftovers_tracking_warning(&c->context->settings->tracking, c->context->instance, resource->live);
    if (warning)
        condition_add(c->result->conditions, LEFTOVERS_CONDITION, "%s", warning);
}

typedef struct {
    const char *id;
    const Resource *resource;
} Ranked;

static int compare_ids(const void *left, const void *right)
{
    const Ranked *a = left, *b = right;
    return strcmp(a->id, b->id);
}

static void finish_resources(Comparer *c)
{
    Comparison *result = c->result;
    result->count = c->resources.len;
    AUTO_FREE Ranked *order = mem_new(result->count + 1, sizeof(Ranked));
    for (size_t i = 0; i < result->count; i++)
        order[i] = (Ranked){key_text(c->context->arena, c->resources.items[i].key), &c->resources.items[i]};
    mem_sort(order, result->count, sizeof(Ranked), compare_ids);
    result->resources = ARENA_NEW(c->context->arena, Resource, result->count);
    for (size_t i = 0; i < result->count; i++) {
        Resource *resource = &result->resources[i];
        *resource = *order[i].resource;
        LiveKey key = resource->key;
        resource->permitted =
            project_permits_kind(c->context->project, key.group, key.kind, key.name, is_namespaced(c, key));
        warn_if_shared(c, resource);
        warn_of_label_tracking(c, resource);
    }
}

/* What an outcome depends on besides its two objects. A newer server may have other defaults. */
static uint64_t basis_of(const Comparison *comparison)
{
    const CompareContext *context = &comparison->context;
    uint64_t hash =
        hash_fast(str_of(context->cluster->server), differ_hash(comparison->differ) ^ context->settings->hash);
    return hash_fast(str_of(kube_server_version(live_client(context->live))), hash);
}

static Comparer comparer_new(const CompareContext *context, const json_t *sources)
{
    Comparison *result = comparison_new(context, sources);
    return (Comparer){.context = &result->context,
                      .result = result,
                      .ns = arena_text(context->arena, doc_str(context->app, "spec.destination.namespace"))};
}

static Error *pair_with_live(Comparer *c)
{
    Error *err = load_live(c);
    c->result->unreachable = error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_TIMEOUT);
    TRY(fail(c, "Failed to load live state", err));
    finish_resources(c);
    return NULL;
}

Error *compare(const CompareContext *context, const Manifests *manifests, Comparison **out)
{
    AUTO(comparer_drop) Comparer c = comparer_new(context, manifests->sources);
    if (json_array_size(manifests->local_manifests) > 0)
        TRY(fail(&c, "Failed to load local manifests", load_local(&c, manifests->local_manifests)));
    else
        TRY(fail(&c, "Failed to load target state", load_rendered(&c, manifests)));
    c.input = manifests;
    c.result->manifests = ARENA_NEW(context->arena, Str, c.manifests.len + 1);
    for (size_t i = 0; i < c.manifests.len; i++)
        c.result->manifests[i] = c.manifests.items[i];
    if (!c.result->failed)
        sort_targets(&c);
    compare_cache_begin(context->cache, basis_of(c.result));
    TRY(pair_with_live(&c));
    if (!c.result->unreachable) {
        TRY(fail(&c, "Failed to compare desired state to live state", MOVE(c.diff_failure)));
        compare_cache_fill_take(context->cache, MOVE(c.outcomes.items), c.outcomes.len,
                                c.result->failed || c.result->retry ? 0 : c.result->content);
        c.outcomes.len = 0;
    }
    *out = c.result;
    return NULL;
}

Error *compare_tracked(const CompareContext *context, Comparison **out)
{
    AUTO(comparer_drop) Comparer c = comparer_new(context, NULL);
    c.tracked_only = true;
    TRY(pair_with_live(&c));
    *out = c.result;
    return NULL;
}

Comparison *comparison_unreachable(const CompareContext *context, const json_t *sources, const Error *cause)
{
    Comparison *result = comparison_new(context, sources);
    condition_add(result->conditions, "ComparisonError", "Failed to load live state: %s", cause->message);
    result->failed = result->unreachable = true;
    return result;
}

static Error *is_same_again(Comparison *comparison, const Manifests *manifests, LiveKey key, bool *same)
{
    const CompareContext *context = &comparison->context;
    CachedOutcome *known = compare_cache_find(context->cache, resource_key_hash(key));
    *same = false;
    if (!known || !known->settled)
        return NULL;
    Str manifest;
    json_t *target = NULL;
    if (!render_result_next(manifests->renders[known->source], &(size_t){known->offset}, &manifest))
        return NULL;
    comparison->manifests[0] = manifest;
    TRY(resource_read_target(context, manifest, 0, &target));
    Resource resource = resource_of(context->arena, target);
    resource.target = target;
    AUTO(buf_drop) Buf text = {0};
    AUTO(outcome_drop) CachedOutcome outcome = {0};
    TRY(resource_read_live(comparison, &resource, &text));
    TRY(resource_judge(comparison, &resource, buf_view(&text), &outcome));
    *same = outcome.settled && outcome_reads_the_same(&outcome, known);
    if (*same) {
        known->version = outcome.version;
        known->compared = outcome.compared;
    }
    return NULL;
}

Error *compare_again(const CompareContext *context, const Manifests *manifests, const LiveKey *keys, size_t count,
                     bool *same)
{
    Comparison *comparison = comparison_new(context, NULL);
    comparison->manifests = ARENA_NEW(context->arena, Str, 1);
    *same = manifests->content != 0 && manifests->content == context->cache->content &&
            context->cache->basis == basis_of(comparison);
    for (size_t i = 0; *same && i < count; i++) {
        AUTO(error_drop) Error *err = is_same_again(comparison, manifests, keys[i], same);
        if (error_is(err, ERR_CANCELLED))
            return MOVE(err);
    }
    return NULL;
}
