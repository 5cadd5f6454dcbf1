#include "model/app.h"

#include "base/clock.h"
#include "base/glob.h"
#include "model/cluster.h"

/* Keeps an Application far below etcd's limit, whatever a tool printed. */
enum { MAX_MESSAGE_BYTES = 8192, MAX_CONDITIONS = 100 };

char *app_instance_name(const char *ns, const char *name, const char *controller_ns)
{
    return text_is(ns, controller_ns) ? text_dup(name) : text_printf("%s_%s", ns, name);
}

const char *app_project(const json_t *app)
{
    const char *name = doc_str(app, "spec.project");
    return *name ? name : "default";
}

char *app_shard_key(const json_t *app, const char *mode)
{
    if (text_is(mode, "project"))
        return text_dup(app_project(app));
    if (!text_is(mode, "cluster"))
        return text_printf("%s/%s", doc_str(app, "metadata.namespace"), doc_str(app, "metadata.name"));
    /* From the spec alone: shards may see a cluster Secret change at different moments. */
    Str server = str_of(doc_str(app, "spec.destination.server"));
    while (str_ends(server, "/"))
        server.len--;
    const char *name = doc_str(app, "spec.destination.name");
    return server.len > 0 ? str_dup(server) : text_dup(text_is(name, CLUSTER_LOCAL_NAME) ? CLUSTER_LOCAL_SERVER : name);
}

bool app_has_multiple_sources(const json_t *app)
{
    return json_array_size(doc_get(app, "spec.sources")) > 0;
}

json_t *app_one_or_many(const json_t *holder, const char *one, const char *many)
{
    json_t *all = json_array();
    json_array_extend(all, doc_get(holder, many));
    if (json_array_size(all) == 0 && doc_get(holder, one))
        json_array_append(all, doc_get(holder, one));
    return all;
}

json_t *app_sources(const json_t *app)
{
    return app_one_or_many(doc_get(app, "spec"), "source", "sources");
}

bool app_is_deleted(const json_t *app)
{
    return doc_get(app, "metadata.deletionTimestamp") != NULL;
}

bool annotations_skip_reconcile(const json_t *annotations)
{
    bool skip = false;
    return str_to_bool(str_of(doc_key_str(annotations, SKIP_RECONCILE_ANNOTATION)), &skip) && skip;
}

static bool was_compared(const json_t *app, const char *field)
{
    return doc_equal_ignoring_empty(doc_get(doc_get(app, "spec"), field),
                                    doc_get(doc_get(app, "status.sync.comparedTo"), field));
}

bool app_compared_sources(const json_t *app)
{
    return was_compared(app, app_has_multiple_sources(app) ? "sources" : "source");
}

bool app_compared_destination(const json_t *app)
{
    return was_compared(app, "destination") && was_compared(app, "ignoreDifferences");
}

bool app_namespace_metadata_changed(const json_t *app)
{
    const json_t *wanted = doc_get(app, "spec.syncPolicy.managedNamespaceMetadata");
    const json_t *result = doc_get(app, "status.operationState.syncResult");
    const json_t *applied = doc_get(result, "managedNamespaceMetadata");
    return wanted && result && (!applied || !doc_equal_ignoring_empty(wanted, applied));
}

static bool says_nothing(const json_t *block)
{
    return block && doc_equal_ignoring_empty(block, NULL);
}

void app_normalize_spec(json_t *app)
{
    static const char *const blocks[] = {"spec.source.helm", "spec.source.kustomize", "spec.source.directory"};
    if (!*doc_str(app, "spec.project"))
        doc_set_str(app, "spec.project", "default");
    /* These mean something even when empty. */
    const json_t *policy = doc_get(app, "spec.syncPolicy");
    if (says_nothing(policy) && !doc_get(policy, "automated") && !doc_get(policy, "retry") &&
        !doc_get(policy, "managedNamespaceMetadata"))
        doc_remove(app, "spec.syncPolicy");
    /* As does a value of false, 0 or "" among Helm's. */
    bool has_values = !doc_is_empty(doc_get(app, "spec.source.helm.valuesObject"));
    for (size_t i = has_values; i < COUNT(blocks) && !app_has_multiple_sources(app); i++)
        if (says_nothing(doc_get(app, blocks[i])))
            doc_remove(app, blocks[i]);
}

void condition_add(json_t *conditions, const char *type, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = text_vprintf(format, args);
    va_end(args);
    size_t length = strlen(message);
    /* A tool names the cause last. */
    AUTO_FREE char *kept = length <= MAX_MESSAGE_BYTES
                               ? MOVE(message)
                               : text_printf("%.*s ... %s", MAX_MESSAGE_BYTES / 2, message,
                                             message + length - MAX_MESSAGE_BYTES / 2 + strlen(" ... "));
    if (json_array_size(conditions) < MAX_CONDITIONS || text_ends(type, "Error"))
        json_array_append_new(conditions, json_pack("{s:s,s:o}", "type", type, "message", doc_string(str_of(kept))));
}

const char *condition_find(const json_t *conditions, const char *type)
{
    DOC_EACH(condition, conditions)
        if (doc_is(condition, "type", type))
            return doc_str(condition, "message");
    return NULL;
}

static int compare_conditions(const json_t *a, const json_t *b)
{
    int order = strcmp(doc_str(a, "type"), doc_str(b, "type"));
    return order != 0 ? order : strcmp(doc_str(a, "message"), doc_str(b, "message"));
}

void app_set_conditions(json_t *app, const char *types, const json_t *conditions, int64_t now_s)
{
    const json_t *before = doc_get(app, "status.conditions");
    json_auto_t *after = json_array();
    DOC_EACH(old, before)
        if (!text_list_has(types, doc_str(old, "type")) && !condition_find(conditions, doc_str(old, "type")))
            json_array_append(after, old);
    DOC_EACH(condition, conditions) {
        json_t *stamped = json_deep_copy(condition);
        doc_set_str(stamped, "lastTransitionTime", time_format(now_s).text);
        DOC_EACH(old, before)
            if (compare_conditions(old, condition) == 0)
                doc_set_copy(stamped, "lastTransitionTime", doc_get(old, "lastTransitionTime"));
        json_array_append_new(after, stamped);
    }
    doc_array_sort(after, compare_conditions);
    doc_set_take(app, "status.conditions", json_array_size(after) > 0 ? MOVE(after) : NULL);
}

void app_set_condition(json_t *app, const char *type, const char *message, int64_t now_s)
{
    json_auto_t *conditions = json_array();
    if (message)
        condition_add(conditions, type, "%s", message);
    app_set_conditions(app, type, conditions, now_s);
}

bool app_has_finalizer(const json_t *object, const char *finalizer)
{
    return doc_array_has(doc_get(object, "metadata.finalizers"), finalizer);
}

void app_set_finalizer(json_t *object, const char *finalizer, bool present)
{
    if (app_has_finalizer(object, finalizer) == present)
        return;
    json_auto_t *finalizers = json_array();
    DOC_EACH(other, doc_get(object, "metadata.finalizers"))
        if (!doc_is(other, "", finalizer))
            json_array_append(finalizers, other);
    if (present)
        json_array_append_new(finalizers, json_string(finalizer));
    doc_set_take(object, "metadata.finalizers", json_array_size(finalizers) > 0 ? MOVE(finalizers) : NULL);
}

bool app_namespace_is_served(const StrList *patterns, const char *own, const char *ns)
{
    for (size_t i = 0; i < patterns->len; i++)
        if (glob_or_regex_match(str_of(patterns->items[i]), str_of(ns)))
            return true;
    return text_is(ns, own);
}
