#include "compare/verdict.h"

#include "model/app.h"
#include "sync/hook.h"

static int hook_wave(const Comparison *comparison, const Resource *resource)
{
    DOC_EACH(hook, comparison->hooks)
        if (doc_is(hook, "metadata.name", resource->key.name) && doc_is(hook, "kind", resource->key.kind) &&
            doc_is(hook, "metadata.namespace", resource->key.ns))
            return sync_wave(hook);
    return 0;
}

static const char *sync_status(const Comparison *comparison, const Resource *resource)
{
    const json_t *object = resource->live ? resource->live : resource->target;
    if (hook_is(object) || hook_is_skipped(resource->target) || hook_is_skipped(object) || !resource->self_referenced)
        return "";
    bool awaited_namespace = !resource->live && text_is(resource->key.kind, "Namespace") &&
                             doc_is(comparison->context.app, "spec.destination.namespace", resource->key.name) &&
                             doc_get(comparison->context.app, "spec.syncPolicy.managedNamespaceMetadata");
    bool differs = resource->modified || !resource->target || !resource->live;
    return differs && !awaited_namespace ? "OutOfSync" : "Synced";
}

static void set_flag(json_t *status, const char *name, bool value)
{
    if (value)
        doc_set_take(status, name, json_true());
}

static json_t *resource_status(const Comparison *comparison, const Resource *resource)
{
    json_t *status = json_object();
    doc_set_nonempty(status, "group", resource->key.group);
    doc_set_nonempty(status, "version", resource->version);
    doc_set_nonempty(status, "kind", resource->key.kind);
    doc_set_nonempty(status, "namespace", resource->key.ns);
    doc_set_nonempty(status, "name", resource->key.name);
    doc_set_nonempty(status, "status",
                     comparison->failed || !resource->permitted ? "Unknown" : sync_status(comparison, resource));
    bool hook = hook_is(resource->live ? resource->live : resource->target);
    set_flag(status, "hook", hook);
    set_flag(status, "requiresPruning", !resource->target && resource->self_referenced);
    set_flag(status, "requiresDeletionConfirmation",
             sync_needs_deletion_confirmation(resource->target, comparison->context.app) ||
                 sync_needs_deletion_confirmation(resource->live, comparison->context.app));
    int wave = resource->target ? sync_wave(resource->target) : hook ? hook_wave(comparison, resource) : 0;
    if (wave != 0)
        doc_set_take(status, "syncWave", json_integer(wave));
    return status;
}

static bool is_tolerated_extra(const Resource *resource)
{
    return !resource->target &&
           text_list_has(doc_annotation(resource->live, COMPARE_OPTIONS_ANNOTATION), "IgnoreExtraneous");
}

bool verdict_counts(const Comparison *comparison, const Resource *resource)
{
    return text_is(sync_status(comparison, resource), "OutOfSync") && !is_tolerated_extra(resource);
}

/* What the resource adds to the Application's health. Its own goes into status, unless that is NULL. */
static HealthStatus assess(Comparison *comparison, const Resource *resource, json_t *status)
{
    const json_t *live = resource->live;
    if (text_is(doc_annotation(live, "argocd.argoproj.io/ignore-healthcheck"), "true") ||
        (live && doc_is(live, "metadata.uid", doc_str(comparison->context.app, "metadata.uid"))))
        return HEALTH_NONE;
    Health health = live ? resource->health : (Health){HEALTH_MISSING};
    if (health.failed && !condition_find(comparison->conditions, "ComparisonError"))
        condition_add(comparison->conditions, "ComparisonError",
                      "error setting app health: failed to get resource health for \"%s\" with name \"%s\" in "
                      "namespace \"%s\": %s",
                      resource->key.kind, resource->key.name, resource->key.ns, health.message ? health.message : "");
    if (status && health.status != HEALTH_NONE) {
        doc_set_str(status, "health.status", health_name(health.status));
        doc_set_nonempty(status, "health.message", health.message);
    }
    bool child_app = text_is(resource->key.kind, "Application") && text_is(resource->key.group, "argoproj.io");
    bool undecided = health.status == HEALTH_MISSING || health.status == HEALTH_UNKNOWN;
    return !live || (child_app && undecided) ? HEALTH_NONE : health.status;
}

static json_t *sync_of(const Comparison *comparison, const char *status)
{
    json_t *sync = json_pack("{s:s}", "status", status);
    json_auto_t *revisions = json_copy(comparison->revisions);
    for (size_t i = json_array_size(revisions); i < json_array_size(comparison->sources); i++)
        json_array_append_new(revisions,
                              json_string(doc_str(json_array_get(comparison->sources, i), "targetRevision")));
    doc_set_copy(sync, "comparedTo.destination", doc_get(comparison->context.app, "spec.destination"));
    if (!doc_is_empty(doc_get(comparison->context.app, "spec.ignoreDifferences")))
        doc_set_copy(sync, "comparedTo.ignoreDifferences", doc_get(comparison->context.app, "spec.ignoreDifferences"));
    if (app_has_multiple_sources(comparison->context.app)) {
        doc_set_str(sync, "comparedTo.source.repoURL", "");
        doc_set_copy(sync, "comparedTo.sources", comparison->sources);
        doc_set_copy(sync, "revisions", revisions);
    } else {
        doc_set_copy(sync, "comparedTo.source", json_array_get(comparison->sources, 0));
        doc_set_nonempty(sync, "revision", doc_str(json_array_get(revisions, 0), ""));
    }
    return sync;
}

Verdict verdict_reach(Comparison *comparison, bool with_resource_health)
{
    Verdict verdict = {.resources = arena_json_take(comparison->context.arena, json_array()), .health = HEALTH_HEALTHY};
    bool out_of_sync = app_namespace_metadata_changed(comparison->context.app), any = false, any_live = false;
    for (const Resource *r = comparison->resources; r < comparison->resources + comparison->count; r++) {
        json_t *status = resource_status(comparison, r);
        json_array_append_new(verdict.resources, status);
        out_of_sync |= verdict_counts(comparison, r);
        if (hook_is_skipped(r->target) || hook_is(r->live) || hook_is_skipped(r->live))
            continue;
        any = true;
        any_live |= r->live != NULL;
        verdict.health = health_worst(verdict.health, assess(comparison, r, with_resource_health ? status : NULL));
    }
    if (comparison->unreachable)
        verdict.health = HEALTH_UNKNOWN;
    else if (any && !any_live)
        verdict.health = health_worst(verdict.health, HEALTH_MISSING);
    const char *status = comparison->failed ? "Unknown" : out_of_sync ? "OutOfSync" : "Synced";
    verdict.sync = arena_json_take(comparison->context.arena, sync_of(comparison, status));
    return verdict;
}
