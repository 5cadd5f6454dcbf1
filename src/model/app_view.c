#include "model/app_view.h"

#include "base/hash.h"

static const char *const sync_status_names[] = {"Unknown", "Synced", "OutOfSync"};

const char *sync_status_name(SyncStatus status)
{
    return sync_status_names[status];
}

SyncStatus sync_status_of(const json_t *holder)
{
    for (size_t i = 0; i < COUNT(sync_status_names); i++)
        if (doc_is(holder, "status", sync_status_names[i]))
            return (SyncStatus)i;
    return SYNC_UNKNOWN;
}

SyncStatus app_sync_status(const json_t *app)
{
    return sync_status_of(doc_get(app, "status.sync"));
}

RefreshRequest app_refresh_request(const json_t *app)
{
    const char *request = doc_annotation(app, REFRESH_ANNOTATION);
    return !request ? REFRESH_NONE : text_is(request, "hard") ? REFRESH_HARD : REFRESH_NORMAL;
}

SyncPolicy app_sync_policy(const json_t *app)
{
    const json_t *policy = doc_get(app, "spec.syncPolicy"), *automated = doc_get(policy, "automated");
    if (json_is_false(doc_get(automated, "enabled")))
        automated = NULL;
    return (SyncPolicy){
        .automated = automated != NULL,
        .prune = doc_bool(automated, "prune"),
        .self_heal = doc_bool(automated, "selfHeal"),
        .allow_empty = doc_bool(automated, "allowEmpty"),
        .options = doc_get(policy, "syncOptions"),
        .retry = doc_get(policy, "retry"),
        .namespace_metadata = doc_get(policy, "managedNamespaceMetadata"),
    };
}

SourceView source_view(const json_t *source)
{
    const char *url = doc_str(source, "repoURL"), *chart = doc_str(source, "chart");
    return (SourceView){
        .url = url,
        .target = doc_str(source, "targetRevision"),
        .path = doc_str(source, "path"),
        .chart = chart,
        .ref = doc_str(source, "ref"),
        .is_git = !*chart && !text_starts(url, "oci://"),
        .names_its_type = doc_get(source, "helm") || doc_get(source, "kustomize") || doc_get(source, "directory") ||
                          doc_get(source, "plugin"),
    };
}

const char *app_name(const json_t *app)
{
    return doc_str(app, "metadata.name");
}

const char *app_namespace(const json_t *app)
{
    return doc_str(app, "metadata.namespace");
}

const char *app_destination_namespace(const json_t *app)
{
    return doc_str(app, "spec.destination.namespace");
}

json_t *app_operation(const json_t *app)
{
    return doc_get(app, "operation");
}

json_t *app_operation_state(const json_t *app)
{
    return doc_get(app, "status.operationState");
}

json_t *app_resources(const json_t *app)
{
    return doc_get(app, "status.resources");
}

const char *app_condition(const json_t *app, const char *type)
{
    return condition_find(doc_get(app, "status.conditions"), type);
}

const char *app_spec_error(const json_t *app)
{
    const char *invalid = app_condition(app, "InvalidSpecError");
    return invalid ? invalid : app_condition(app, "UnknownError");
}

const char *app_comparison_error(const json_t *app)
{
    return app_spec_error(app) ? app_spec_error(app) : app_condition(app, "ComparisonError");
}

json_t *revisions_of(const json_t *holder)
{
    return app_one_or_many(holder, "revision", "revisions");
}

json_t *sources_of(const json_t *holder)
{
    return app_one_or_many(holder, "source", "sources");
}

bool app_operation_is_current(const json_t *app)
{
    const json_t *result = doc_get(app_operation_state(app), "syncResult");
    json_auto_t *synced = revisions_of(result), *compared = revisions_of(doc_get(app, "status.sync"));
    json_auto_t *synced_from = sources_of(result), *compared_to = sources_of(doc_get(app, "status.sync.comparedTo"));
    return result && json_equal(synced, compared) && doc_equal_ignoring_empty(synced_from, compared_to);
}

const json_t *app_last_deployment(const json_t *app)
{
    const json_t *history = doc_get(app, "status.history");
    return json_array_get(history, json_array_size(history) - 1);
}

static uint64_t mix_members(uint64_t hash, json_t *object)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(object, key, value)
        if (!text_is(key, REFRESH_ANNOTATION) || !doc_is(value, "", "normal"))
            hash = hash_fast(str_of(doc_str(value, "")), hash_fast(str_of(key), hash));
    return hash;
}

uint64_t app_edit_mark(const json_t *app)
{
    /* The CRD has no status subresource, so the generation counts every change outside the metadata. */
    uint64_t hash = (uint64_t)doc_int(app, "metadata.generation") * 2;
    hash = mix_members(mix_members(hash, doc_get(app, "metadata.annotations")), doc_get(app, "metadata.labels"));
    DOC_EACH(finalizer, doc_get(app, "metadata.finalizers"))
        hash = hash_fast(str_of(doc_str(finalizer, "")), hash);
    return hash_fast(str_of(doc_str(app, "metadata.deletionTimestamp")), hash) | 1;
}
