#include "compare/compare.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/redact.h"
#include "diff/apply.h"
#include "io/jq.h"
#include "io/task.h"
#include "model/app.h"
#include "model/integrity.h"
#include "model/leftovers.h"
#include "sync/hook.h"
#include "sync/plan.h"

/* A large Application must not keep the loop from renewing our Lease. */
enum { OBJECTS_PER_TURN = 64 };

typedef struct {
    const CompareContext *context;
    Comparison *result;
    bool tracked_only;
    const char *ns; /* the destination's */
    VEC(Resource) resources;
    VEC(LiveKey) wanted;
    Map targets; /* by key text, in order of first appearance */
    Map paired;  /* the key texts and uids of live objects that have their place */
    size_t steps;
} Comparer;

static void comparer_drop(Comparer *c)
{
    vec_drop(&c->resources);
    vec_drop(&c->wanted);
    map_drop(&c->targets);
    map_drop(&c->paired);
}

static Error *take_turns(Comparer *c)
{
    return ++c->steps % OBJECTS_PER_TURN == 0 ? task_sleep(0) : NULL;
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

static Resource resource_of(Arena *arena, const json_t *object)
{
    return (Resource){.key = {arena_copy(arena, object_group(object)), doc_str(object, "kind"),
                              doc_str(object, "metadata.namespace"), doc_str(object, "metadata.name")},
                      .version = object_version(object),
                      .self_referenced = true};
}

static const char *key_text(Arena *arena, LiveKey key)
{
    return arena_printf(arena, "%s/%s/%s/%s", key.group, key.kind, key.ns, key.name);
}

static Error *place_in_namespace(Comparer *c, json_t *target, LiveKey key)
{
    const KubeClient *client = live_client(c->context->live);
    const KubeResource *known = kube_resource_known(client, key.group, NULL, key.kind);
    /* With its scope unknown, the target could miss its own live object, which would then look unwanted. */
    if (!known && kube_group_failure(client, key.group))
        return error_new(ERR_INVALID, "API group %s cannot be read: %s", key.group,
                         kube_group_failure(client, key.group));
    if (known && !known->namespaced && *key.ns) {
        doc_remove(target, "metadata.namespace");
        return tracking_stamp(&c->context->settings->tracking, target, c->context->instance, c->ns);
    }
    if ((!known || known->namespaced) && !*key.ns)
        doc_set_nonempty(target, "metadata.namespace", c->ns);
    return NULL;
}

typedef struct {
    json_t *object;
    size_t source, count;
} Target;

static Error *add_target(Comparer *c, Str text, size_t source)
{
    Arena *arena = c->context->arena;
    json_t *object = NULL;
    TRY(doc_parse(text, &object));
    arena_json_take(arena, object);
    if (!json_is_object(object))
        return json_is_null(object) ? NULL : error_new(ERR_INVALID, "a manifest is not an object");
    TRY(place_in_namespace(c, object, resource_of(arena, object).key));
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
        TRY(add_target(c, str_of(doc_str(manifest, "")), 0));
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
            TRY(take_turns(c));
        }
        AUTO(error_drop)
        Error *unsigned_commit = project_check_signed(c->context->project, json_array_get(manifests->sources, i),
                                                      render->revision, render->integrity, render->verify_result);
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

/* *out stays NULL for an object that is absent, or that the Project does not let the Application see. */
static Error *get_live(Comparer *c, LiveKey key, const char *version, const json_t *target, json_t **out)
{
    const CompareContext *context = c->context;
    TRY(take_turns(c));
    if (!*key.name ||
        !project_permits_object(context->project, context->cluster, key.group, key.kind, key.ns, key.name))
        return NULL;
    unsigned flags = target && differ_needs_managed_fields(c->result->differ, target, true) ? LIVE_MANAGED_FIELDS : 0;
    TRY(live_get(context->live, key, version, flags, out));
    if (target && *out && !flags && !doc_annotation(*out, LAST_APPLIED_ANNOTATION)) {
        json_decref(MOVE(*out));
        TRY(live_get(context->live, key, version, LIVE_MANAGED_FIELDS, out));
    }
    if (arena_json_take(context->arena, *out)) {
        mix(c, doc_str(*out, "metadata.resourceVersion"));
        map_put(&c->paired, doc_str(*out, "metadata.uid"), NULL);
    }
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
    json_t *target = is_implied ? implied_namespace(context->arena, context->app) : NULL, *live = NULL;
    TRY(get_live(c, key, NULL, target, &live));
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
        if (lacks_namespace(c, key))
            condition_add(c->result->conditions, "InvalidSpecError", "Namespace for %s %s/%s, Kind=%s is missing.",
                          key.name, key.group, resource->version, key.kind);
        else
            TRY(get_live(c, key, resource->version, resource->target, &resource->live));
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

static void release_diff(void *diff)
{
    diff_drop(diff);
}

static Error *diff_all(Comparer *c)
{
    for (Resource *r = c->result->resources; r < c->result->resources + c->result->count; r++) {
        arena_defer(c->context->arena, release_diff, &r->diff);
        TRY(take_turns(c));
        Error *err = diff_compare(c->result->differ, r->target, r->live, &r->diff);
        c->result->retry |= r->diff.provisional || error_is(err, ERR_UNAVAILABLE);
        TRY(error_is(err, ERR_CANCELLED) ? err : error_wrap(err, "%s %s", r->key.kind, r->key.name));
    }
    return NULL;
}

static int compare_resources(const void *left, const void *right)
{
    const LiveKey *a = &((const Resource *)left)->key, *b = &((const Resource *)right)->key;
    AUTO_FREE char *x = text_printf("%s/%s/%s/%s", a->group, a->kind, a->ns, a->name);
    AUTO_FREE char *y = text_printf("%s/%s/%s/%s", b->group, b->kind, b->ns, b->name);
    return strcmp(x, y);
}

static void finish_resources(Comparer *c)
{
    Comparison *result = c->result;
    mem_sort(c->resources.items, c->resources.len, sizeof(Resource), compare_resources);
    result->count = c->resources.len;
    result->resources = ARENA_NEW(c->context->arena, Resource, result->count);
    for (size_t i = 0; i < result->count; i++) {
        Resource *resource = &result->resources[i];
        *resource = c->resources.items[i];
        LiveKey key = resource->key;
        resource->permitted =
            project_permits_kind(c->context->project, key.group, key.kind, key.name, is_namespaced(c, key));
        warn_if_shared(c, resource);
        warn_of_label_tracking(c, resource);
    }
}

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
    return dry_runs_ask(context->dry_runs, live_client(context->live), target, live, type, body, out);
}

static Comparer comparer_new(const CompareContext *context, const json_t *sources)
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
    DiffOracle oracle = {&result->context, find_schema, dry_run, filter_run, &memo};
    result->differ = differ_new(context->settings, context->app, context->server_side_diff, &oracle);
    arena_defer(arena, release_differ, result->differ);
    result->fingerprint = differ_hash(result->differ);
    return (Comparer){.context = &result->context,
                      .result = result,
                      .ns = arena_text(arena, doc_str(context->app, "spec.destination.namespace"))};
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
    if (!c.result->failed)
        sort_targets(&c);
    TRY(pair_with_live(&c));
    if (!c.result->unreachable) {
        dry_runs_trim(context->dry_runs, c.result->count);
        TRY(fail(&c, "Failed to compare desired state to live state", diff_all(&c)));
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
    Comparison *result = comparer_new(context, sources).result;
    condition_add(result->conditions, "ComparisonError", "Failed to load live state: %s", cause->message);
    result->failed = result->unreachable = true;
    return result;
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
