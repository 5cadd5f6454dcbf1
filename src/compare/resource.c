#include "compare/resource.h"

#include "base/doc.h"
#include "base/hash.h"
#include "diff/apply.h"
#include "diff/mask.h"
#include "diff/value.h"
#include "live/outline.h"
#include "live/room.h"
#include "sync/plan.h"

Resource resource_of(Arena *arena, const json_t *object)
{
    return (Resource){.key = {arena_copy(arena, object_group(object)), doc_str(object, "kind"),
                              doc_str(object, "metadata.namespace"), doc_str(object, "metadata.name")},
                      .version = object_version(object),
                      .self_referenced = true};
}

uint64_t resource_key_hash(LiveKey key)
{
    uint64_t type = hash_fast(str_of(key.kind), hash_fast(str_of(key.group), 0));
    return hash_fast(str_of(key.name), hash_fast(str_of(key.ns), type));
}

static Error *place_in_namespace(const CompareContext *context, json_t *target, LiveKey key)
{
    const char *ns = doc_str(context->app, "spec.destination.namespace");
    const KubeClient *client = live_client(context->live);
    const KubeResource *known = kube_resource_known(client, key.group, NULL, key.kind);
    /* With its scope unknown, the target could miss its own live object, which would then look unwanted. */
    if (!known && kube_group_failure(client, key.group))
        return error_new(ERR_INVALID, "API group %s cannot be read: %s", key.group,
                         kube_group_failure(client, key.group));
    if (known && !known->namespaced && *key.ns) {
        doc_remove(target, "metadata.namespace");
        return tracking_stamp(&context->settings->tracking, target, context->instance, ns);
    }
    if ((!known || known->namespaced) && !*key.ns)
        doc_set_nonempty(target, "metadata.namespace", ns);
    return NULL;
}

Error *resource_read_target(const CompareContext *context, Str manifest, size_t id, json_t **out)
{
    TRY(outline_of_manifest(manifest, id, out));
    if (!arena_json_take(context->arena, *out))
        return NULL;
    return place_in_namespace(context, *out, resource_of(context->arena, *out).key);
}

static unsigned read_flags(const Comparison *comparison, const Resource *resource)
{
    bool needed = resource->target && differ_needs_managed_fields(comparison->differ, resource->target, true);
    return needed ? LIVE_MANAGED_FIELDS : 0;
}

Error *resource_read_live(const Comparison *comparison, Resource *resource, Buf *text)
{
    const CompareContext *context = &comparison->context;
    LiveKey key = resource->key;
    if (!*key.name ||
        !project_permits_object(context->project, context->cluster, key.group, key.kind, key.ns, key.name))
        return NULL;
    TRY(live_get_text(context->live, key, resource->version, read_flags(comparison, resource), text));
    if (text->len > 0)
        TRY(outline_of_live(buf_view(text), &resource->live));
    arena_json_take(context->arena, resource->live);
    return NULL;
}

/* *target and *live are the caller's to release, whatever the result. */
static Error *parse_whole(const Comparison *comparison, const Resource *resource, Str live_text, json_t **target,
                          json_t **live)
{
    if (live_text.len > 0)
        TRY(doc_parse(live_text, live));
    if (!resource->target)
        return NULL;
    TRY(outline_expand(resource->target, comparison_manifest(comparison, resource->target), target));
    if (!*live || doc_annotation(*live, LAST_APPLIED_ANNOTATION) || doc_get(*live, "metadata.managedFields"))
        return NULL;
    json_decref(MOVE(*live));
    return live_get(comparison->context.live, resource->key, resource->version, LIVE_MANAGED_FIELDS, live);
}

static Error *diff_whole(const Comparison *comparison, const json_t *target, const json_t *live, Diff *out)
{
    TRY(diff_compare(comparison->differ, target, live, out));
    /* The answer is kept only for showing the difference. */
    if (out->asked && !out->modified)
        dry_runs_forget(&comparison->context.cache->dry_runs, live);
    return NULL;
}

/* The parts of a live object that a verdict goes by, besides its diff and its health. */
static uint64_t hash_marks(const CompareContext *context, const json_t *live)
{
    uint64_t hash = hash_fast(str_of(doc_label(live, context->settings->tracking.label_key)), 0);
    VALUE_EACH_MEMBER(key, value, doc_get(live, "metadata.annotations"))
        if (strstr(key, "argocd.argoproj.io/") || text_starts(key, "helm.sh/"))
            hash += value_hash(value, hash_fast(str_of(key), 0));
    return value_hash(doc_get(live, "metadata.uid"), value_hash(doc_get(live, "metadata.ownerReferences"), hash));
}

static CachedOutcome outcome_for(const Comparison *comparison, const Resource *resource)
{
    const json_t *live = resource->live;
    Str manifest = comparison_manifest(comparison, resource->target);
    const json_t *known_part = manifest.len > 0 ? doc_get(resource->target, "metadata") : resource->target;
    uint64_t identity = value_hash(doc_get(live, "metadata.uid"), value_hash(doc_get(live, "apiVersion"), 0));
    return (CachedOutcome){.key = resource_key_hash(resource->key),
                           .manifest = hash_fast(manifest, value_hash(known_part, 0)),
                           .version = value_hash(doc_get(live, "metadata.resourceVersion"), identity),
                           .marks = hash_marks(&comparison->context, live)};
}

static void set_health(const Comparison *comparison, Resource *resource, CachedOutcome *outcome, const Health *health)
{
    outcome->health = (uint8_t)health->status;
    text_set(&outcome->health_message, health->message);
    resource->health = *health;
    resource->health.message = health->message ? arena_text(comparison->context.arena, health->message) : NULL;
}

static bool counts_for_health(const Resource *resource)
{
    return resource->live && !hook_is(resource->live) && !hook_is_skipped(resource->live) &&
           !hook_is_skipped(resource->target) &&
           !text_is(doc_annotation(resource->live, "argocd.argoproj.io/ignore-healthcheck"), "true");
}

static Error *judge_health(const Comparison *comparison, Resource *resource, Str live_text, const json_t *live,
                           CachedOutcome *out)
{
    if (!counts_for_health(resource))
        return NULL;
    json_auto_t *object = value_share(live);
    if (!object)
        TRY(outline_for_health(comparison->context.settings, live_text, &object));
    AUTO(health_drop) Health health = health_assess(comparison->context.settings, object);
    set_health(comparison, resource, out, &health);
    return NULL;
}

static Error *judge_anew(Comparison *comparison, Resource *resource, Str live_text, CachedOutcome *out)
{
    json_auto_t *target = NULL, *live = NULL;
    TRY(parse_whole(comparison, resource, live_text, &target, &live));
    TRY(judge_health(comparison, resource, live_text, live, out));
    AUTO(diff_drop) Diff diff = {0};
    Error *err = diff_whole(comparison, target, live, &diff);
    comparison->retry |= diff.provisional || error_is(err, ERR_UNAVAILABLE);
    out->modified = diff.modified;
    out->lasting = !err && !diff.provisional;
    return err;
}

/* A sync that changed nothing leaves the object as it was, and shows that a difference is none. */
static bool diff_holds(const Comparison *comparison, const Resource *resource, const CachedOutcome *known,
                       const CachedOutcome *now)
{
    return known->lasting && known->manifest == now->manifest && known->compared == now->compared &&
           (!known->modified || known->knowledge == (uint32_t)diff_knowledge_of(comparison->differ, resource->live));
}

static Error *judge_what_changed(Comparison *comparison, Resource *resource, Str live_text, CachedOutcome *out)
{
    const CompareContext *context = &comparison->context;
    const CachedOutcome *known = compare_cache_find(context->cache, out->key);
    /* Some aggregated servers give no versions. */
    bool same_version = known && known->version == out->version && doc_get(resource->live, "metadata.resourceVersion");
    if (same_version)
        out->compared = known->compared;
    else if (resource->live && differ_ignores_status(comparison->differ, resource->live))
        out->compared = outline_hash_without_status(live_text);
    else
        out->compared = hash_fast(live_text, 0);
    bool holds = known && diff_holds(comparison, resource, known, out);
    out->lasting = holds;
    out->modified = holds && known->modified;
    /* A script may read the clock. */
    if (holds && same_version && !health_has_script(context->settings, resource->key.group, resource->key.kind)) {
        set_health(comparison, resource, out, &(Health){known->health, .message = known->health_message});
        return NULL;
    }
    AUTO(room_leave) Room room = {0};
    TRY(room_enter(context->live, MAX(live_text.len, comparison_manifest(comparison, resource->target).len), &room));
    return holds ? judge_health(comparison, resource, live_text, NULL, out)
                 : judge_anew(comparison, resource, live_text, out);
}

Error *resource_judge(Comparison *comparison, Resource *resource, Str live_text, CachedOutcome *out)
{
    *out = outcome_for(comparison, resource);
    Error *err = judge_what_changed(comparison, resource, live_text, out);
    resource->modified = out->modified;
    out->knowledge = out->modified ? (uint32_t)diff_knowledge_of(comparison->differ, resource->live) : 0;
    out->settled = out->lasting && resource->target && resource->live && !out->modified && !resource->health.failed;
    return err;
}

void shown_drop(Shown *shown)
{
    json_decref(shown->target);
    json_decref(shown->live);
    diff_drop(&shown->diff);
    *shown = (Shown){0};
}

Error *resource_show(const Comparison *comparison, const Resource *resource, Shown *out)
{
    const CompareContext *context = &comparison->context;
    AUTO(buf_drop) Buf text = {0};
    if (resource->live)
        TRY(live_get_text(context->live, resource->key, resource->version, read_flags(comparison, resource), &text));
    AUTO(shown_drop) Shown shown = {0};
    TRY(parse_whole(comparison, resource, buf_view(&text), &shown.target, &shown.live));
    AUTO(error_drop) Error *err = diff_whole(comparison, shown.target, shown.live, &shown.diff);
    if (error_is(err, ERR_CANCELLED))
        return MOVE(err);
    value_remove_metadata(&shown.live, "managedFields");
    mask_secret(context->settings, &shown.target, &shown.live, &shown.diff);
    *out = shown;
    shown = (Shown){0};
    return NULL;
}
