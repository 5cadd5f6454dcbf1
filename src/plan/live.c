#include "plan/live.h"

#include "compare/compare.h"
#include "compare/resource.h"
#include "diff/apply.h"
#include "io/task.h"
#include "model/app_view.h"
#include "model/cluster.h"
#include "plan/rehearsal.h"
#include "report/preview.h"
#include "sync/generated.h"
#include "sync/hook.h"

enum { COMPARISONS_AT_ONCE = 8 };

typedef struct {
    PlanContext *context;
    ChangeList *changes;
    Map instances; /* of the changes that are compared */
    Live *live;
    Schemas *schemas;
} LiveView;

static void view_drop(LiveView *view)
{
    if (view->live)
        live_stop(view->live);
    live_drop(&view->live);
    schemas_drop(&view->schemas);
    map_drop(&view->instances);
}

static bool owns(void *user, const char *instance)
{
    return map_has(&((LiveView *)user)->instances, instance);
}

static void on_change(void *user, const LiveChange *change)
{
    (void)user, (void)change;
}

typedef struct {
    const LiveView *view;
    const PlanMember *member;
} Lookup;

static json_t *find_applied(void *user, const json_t *manifest, const char *name_prefix)
{
    const Lookup *lookup = user;
    AUTO_FREE char *group = str_dup(object_api_group(manifest));
    LiveKey key = {group, doc_str(manifest, "kind"), doc_str(manifest, "metadata.namespace"), app_name(manifest)};
    const KubeResource *resource = kube_resource_known(live_client(lookup->view->live), group, NULL, key.kind);
    if (!resource || name_prefix)
        return NULL;
    key.ns = !resource->namespaced ? "" : *key.ns ? key.ns : app_destination_namespace(lookup->member->app);
    json_auto_t *live = NULL;
    error_discard(live_get(lookup->view->live, key, NULL, 0, &live));
    json_t *applied = live ? apply_last_applied(live) : NULL;
    return applied ? applied : MOVE(live);
}

static void take_generated_from_cluster(const LiveView *view, const PlanMember *member)
{
    DOC_EACH(fields, member->generated) {
        Buf *manifests = &member->renders[fields_index]->manifests, kept = {0};
        generated_keep(buf_view(manifests), fields, find_applied, &(Lookup){view, member}, &kept);
        buf_drop(manifests);
        *manifests = kept;
    }
}

static Error *add_pair(const LiveView *view, const Comparison *comparison, const Resource *resource, Pairs *pairs)
{
    PlanContext *context = view->context;
    const json_t *object = resource->target ? resource->target : resource->live;
    if (hook_is_skipped(object) || (!resource->target && (!resource->self_referenced || hook_is(object))))
        return NULL;
    Pair pair = pair_of(context, *comparison->context.cluster, object);
    pair.is_masked = true;
    pair.differs = resource->modified;
    pair.before = pair.after = arena_json_take(context->arena, json_object());
    if (!resource->target || resource->modified) {
        AUTO(shown_drop) Shown shown = {0};
        TRY(resource_show(comparison, resource, &shown));
        bool has_both = shown.target && shown.live;
        pair.before = arena_json_take(context->arena, preview_tidy(has_both ? shown.diff.normalized_live : shown.live));
        pair.after = arena_json_take(context->arena, preview_tidy(has_both ? shown.diff.predicted_live : shown.target));
    }
    if (resource->target && resource->modified)
        rehearse_apply(context, view->changes, comparison, resource->target, resource->live, &pair);
    if (pair.before || pair.after)
        vec_push(pairs, pair);
    return NULL;
}

static void rehearse_hooks(const LiveView *view, const Comparison *comparison, Change *change)
{
    DOC_EACH(hook, comparison->hooks) {
        const char *id = pair_of(view->context, *comparison->context.cluster, hook).id;
        for (size_t i = 0; (hook_types(hook) & HOOK_SYNC_PHASES) && i < change->hooks.len; i++)
            if (text_is(change->hooks.items[i].id, id))
                rehearse_apply(view->context, view->changes, comparison, hook, NULL, &change->hooks.items[i]);
    }
}

static Error *compare_change(const LiveView *view, Change *change, const json_t *project)
{
    const PlanMember *member = change_member(change);
    AUTO(compare_cache_drop) CompareCache cache = {0};
    AUTO(arena_drop) Arena arena = {0};
    ProjectCluster cluster = plan_destination(view->context, member->app);
    CompareContext compared = {&arena,  member->app, member->key, member->instance, member->side->settings,
                               project, &cluster,    view->live,  view->schemas,    &cache};
    Comparison *comparison = NULL;
    if (change->after) {
        json_auto_t *revisions = json_array();
        take_generated_from_cluster(view, member);
        TRY(compare(&compared, &(Manifests){member->sources, revisions, .renders = member->renders}, &comparison));
    } else {
        TRY(compare_tracked(&compared, &comparison));
    }
    if (comparison->failed)
        return error_new(ERR_FAILED, "%s", comparison_failure(comparison));
    AUTO(vec_drop) Pairs pairs = {0};
    for (size_t i = 0; i < comparison->count; i++)
        TRY(add_pair(view, comparison, &comparison->resources[i], &pairs));
    rehearse_hooks(view, comparison, change);
    Pairs rendered = change->objects;
    change->objects = pairs;
    pairs = rendered;
    change->is_live = true;
    return NULL;
}

/* Kinds that the caller may not list can hide objects that would be pruned. */
static void note_blind_spots(const LiveView *view, const Change *change)
{
    for (size_t i = 0; i < change->objects.len; i++) {
        const Pair *pair = &change->objects.items[i];
        AUTO(error_drop) Error *err = live_kind_complete(view->live, pair->group, pair->kind);
        if (err)
            plan_not_covered(view->context, change->key, "prunes may be missing: %s", err->message);
    }
}

static void compare_one(void *user, size_t index)
{
    const LiveView *view = user;
    Change *change = &view->changes->items[index];
    const PlanMember *member = change_member(change);
    const json_t *project = plan_project(view->context, member->side, app_project(member->app));
    if (map_get(&view->instances, member->instance) != change || !project)
        return;
    note_blind_spots(view, change);
    AUTO(error_drop) Error *err = compare_change(view, change, project);
    if (err)
        plan_not_covered(view->context, change->key, "only its renders are compared: %s", err->message);
}

/* A cluster Secret's credentials are the controller's, not the caller's, so they are never used. */
static bool is_within_reach(PlanContext *context, const PlanMember *member)
{
    const char *server = member ? plan_destination(context, member->app).server : CLUSTER_LOCAL_SERVER;
    return text_is(server, CLUSTER_LOCAL_SERVER) || text_is(server, kube_client_server(context->in.cluster));
}

Error *plan_live_compare(PlanContext *context, ChangeList *changes)
{
    AUTO(view_drop) LiveView view = {context, changes};
    for (size_t i = 0; i < changes->len; i++) {
        Change *change = &changes->items[i];
        if (change->error || (change->after && !change->after->renders))
            continue;
        if (is_within_reach(context, change->before) && is_within_reach(context, change->after))
            map_put(&view.instances, change_member(change)->instance, change);
        else
            plan_not_covered(context, change->key, "only its renders are compared: it deploys to another cluster");
    }
    if (map_count(&view.instances) == 0)
        return NULL;
    json_auto_t *destination = json_pack("{s:s}", "server", CLUSTER_LOCAL_SERVER), *cluster = NULL;
    TRY(cluster_resolve(context->clusters, destination, true, &cluster));
    view.schemas = schemas_new(context->in.cluster);
    view.live =
        live_new(&(LiveSpec){context->in.cluster, cluster, context->head.settings, owns, on_change, .user = &view});
    TRY(error_wrap(live_ready(view.live), "reading the cluster"));
    AUTO(error_drop) Error *incomplete = live_complete(view.live);
    if (incomplete)
        plan_not_covered(context, "the cluster", "prunes may be missing: %s", incomplete->message);
    return task_each(changes->len, COMPARISONS_AT_ONCE, compare_one, &view);
}
