#include "model/settings.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/glob.h"
#include "base/hash.h"
#include "model/customizations.h"

typedef struct {
    Settings settings; /* first, so that a Settings pointer is one of these */
    size_t references;
    json_t *kept; /* an array that owns whatever the fields borrow */
} Owner;

static json_t *keep(Owner *owner, json_t *value)
{
    json_array_append_new(owner->kept, value);
    return value;
}

static const char *keep_text(Owner *owner, const char *text)
{
    return json_string_value(keep(owner, json_string(text)));
}

static json_t *comma_list(const char *text)
{
    AUTO(strlist_drop) StrList items = strlist_split(str_of(text), ',');
    return doc_from_strlist(&items);
}

static uint64_t hash_keys(const json_t *data, const char *const *prefixes)
{
    uint64_t sum = 0; /* a sum does not depend on the order of the keys */
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)data, key, value) {
        for (const char *const *prefix = prefixes; *prefix; prefix++)
            if (text_starts(key, *prefix))
                sum += hash_fast(str_of(json_string_value(value)), hash_fast(str_of(key), 0));
    }
    return sum;
}

static void read_hashes(Settings *settings, const json_t *data)
{
    static const char *const indexing[] = {"resource.", "application.resourceTrackingMethod",
                                           "application.instanceLabelKey", "installationID", NULL};
    static const char *const others[] = {"application.sync.",
                                         "application.allowedNodeLabels",
                                         "kustomize.",
                                         "helm.",
                                         "jsonnet.",
                                         "globalProjects",
                                         "cluster.",
                                         "repositories",
                                         "repository.credentials",
                                         NULL};
    settings->index_hash = hash_keys(data, indexing);
    settings->hash = settings->index_hash + hash_keys(data, others);
}

static Error *read_plain_keys(Owner *owner, const json_t *data)
{
    Settings *settings = &owner->settings;
    const char *label_key = doc_key_str(data, "application.instanceLabelKey");
    settings->tracking = (Tracking){
        .method = tracking_method_parse(doc_key_str(data, "application.resourceTrackingMethod")),
        .label_key = *label_key ? keep_text(owner, label_key) : DEFAULT_INSTANCE_LABEL,
        .installation_id = keep_text(owner, doc_key_str(data, "installationID")),
    };
    settings->impersonation_enabled = text_is(doc_key_str(data, "application.sync.impersonation.enabled"), "true");
    settings->impersonation_enforced = !text_is(doc_key_str(data, "application.sync.impersonation.enforced"), "false");
    settings->in_cluster_enabled = !text_is(doc_key_str(data, "cluster.inClusterEnabled"), "false");
    settings->custom_labels = keep(owner, comma_list(doc_key_str(data, "resource.customLabels")));
    settings->allowed_node_labels = keep(owner, comma_list(doc_key_str(data, "application.allowedNodeLabels")));
    settings->masked_annotations = keep(owner, comma_list(doc_key_str(data, "resource.sensitive.mask.annotations")));
    settings->include_event_labels = keep(owner, comma_list(doc_key_str(data, "resource.includeEventLabelKeys")));
    settings->exclude_event_labels = keep(owner, comma_list(doc_key_str(data, "resource.excludeEventLabelKeys")));

    Str updates = str_trim(str_of(doc_key_str(data, "resource.ignoreResourceUpdatesEnabled")));
    settings->ignore_resource_updates = true;
    if (updates.len > 0 && !str_to_bool(updates, &settings->ignore_resource_updates))
        return error_new(ERR_INVALID, "resource.ignoreResourceUpdatesEnabled: must be true or false");

    Str rbac = str_trim(str_of(doc_key_str(data, "resource.respectRBAC")));
    if (str_is(rbac, "normal"))
        settings->respect_rbac = RESPECT_RBAC_NORMAL;
    else if (str_is(rbac, "strict"))
        settings->respect_rbac = RESPECT_RBAC_STRICT;
    else if (rbac.len > 0)
        return error_new(ERR_INVALID, "resource.respectRBAC: must be normal or strict");
    return NULL;
}

static int is_enabled(const json_t *data, const char *key)
{
    const char *value = doc_key_str(data, key);
    return !*value || text_is(value, "true");
}

static int compare_names(const json_t *a, const json_t *b)
{
    return strcmp(doc_str(a, "name"), doc_str(b, "name"));
}

static Error *read_tool_options(Owner *owner, const json_t *data)
{
    Settings *settings = &owner->settings;
    settings->enabled_source_types =
        keep(owner,
             json_pack("{sbsbsbsb}", "Kustomize", is_enabled(data, "kustomize.enable"), "Helm",
                       is_enabled(data, "helm.enable"), "Directory", is_enabled(data, "jsonnet.enable"), "Plugin", 1));
    const char *schemes = json_string_value(json_object_get(data, "helm.valuesFileSchemes"));
    settings->helm_options =
        keep(owner, json_pack("{so}", "valuesFileSchemes", comma_list(schemes ? schemes : "https,http")));

    json_t *versions = json_array();
    settings->kustomize_options = keep(
        owner, json_pack("{ssso}", "buildOptions", doc_key_str(data, "kustomize.buildOptions"), "versions", versions));
    const char *key;
    json_t *path;
    json_object_foreach((json_t *)data, key, path) {
        if (!text_starts(key, "kustomize.path.") && !text_starts(key, "kustomize.version."))
            continue;
        const char *name = strchr(key + strlen("kustomize."), '.') + 1;
        DOC_EACH(version, versions)
            if (doc_is(version, "name", name))
                return error_new(ERR_INVALID, "%s: found duplicate kustomize version: %s", key, name);
        AUTO_FREE char *options_key = text_printf("kustomize.buildOptions.%s", name);
        json_array_append_new(versions, json_pack("{sssOss}", "name", name, "path", path, "buildOptions",
                                                  doc_key_str(data, options_key)));
    }
    doc_array_sort(versions, compare_names);
    return NULL;
}

static Error *check_globs(const json_t *patterns)
{
    DOC_EACH(pattern, patterns)
        if (!glob_is_valid(GLOB_TEXT, str_of(json_string_value(pattern))))
            return error_new(ERR_INVALID, "\"%s\" is not a valid pattern", json_string_value(pattern));
    return NULL;
}

static Error *read_filters(Owner *owner, const char *text, const json_t **out)
{
    static const char *const lists[] = {"apiGroups", "kinds", "clusters", NULL};
    json_t *filters = NULL;
    TRY(setting_parse_yaml(text, JSON_ARRAY, &filters));
    *out = keep(owner, filters);
    DOC_EACH(filter, filters) {
        doc_fold_keys(filter, "apiGroups,kinds,clusters");
        TRY(error_wrap(setting_check_lists(filter, lists), "item %zu", filter_index + 1));
        TRY(check_globs(doc_get(filter, "apiGroups")));
        TRY(check_globs(doc_get(filter, "clusters")));
    }
    return NULL;
}

static void respell_global_project(json_t *project)
{
    doc_fold_keys(project, "projectName,labelSelector");
    doc_fold_keys(doc_get(project, "labelSelector"), "matchLabels,matchExpressions");
    doc_fold_keys(doc_get(project, "labelSelector.matchExpressions"), "key,operator,values");
}

static Error *read_global_projects(Owner *owner, const char *text)
{
    json_t *projects = NULL;
    TRY(setting_parse_yaml(text, JSON_ARRAY, &projects));
    owner->settings.global_projects = keep(owner, projects);
    DOC_EACH(project, projects) {
        respell_global_project(project);
        const json_t *selector = doc_get(project, "labelSelector");
        const json_t *labels = doc_get(selector, "matchLabels"), *expressions = doc_get(selector, "matchExpressions");
        if (!*doc_str(project, "projectName"))
            return error_new(ERR_INVALID, "item %zu has no projectName", project_index + 1);
        if ((selector && !json_is_object(selector)) || (labels && !json_is_object(labels)) ||
            (expressions && !json_is_array(expressions)))
            return error_new(ERR_INVALID, "item %zu: labelSelector is not a label selector", project_index + 1);
    }
    return NULL;
}

/* Appends fields, if there are any, as a rule for the kinds that key names. */
static void add_rule(json_t *rules, const char *key, const json_t *fields)
{
    if (!fields)
        return;
    Str group, kind;
    if (!str_cut(str_of(key), '/', &group, &kind)) {
        kind = group;
        group = STR("");
    }
    json_t *rule = json_copy((json_t *)fields);
    json_object_del(rule, "name");
    json_object_del(rule, "namespace");
    json_object_set_new(rule, "group", doc_string(group));
    json_object_set_new(rule, "kind", doc_string(kind));
    json_array_append_new(rules, rule);
}

static void add_status_rule(json_t *rules, const json_t *options)
{
    const json_t *written = doc_get(options, "ignoreResourceStatusField");
    const char *scope = json_string_value(written);
    if (json_is_false(written) || text_is(scope, "none") || text_is(scope, "off") || text_is(scope, "false"))
        return;
    json_auto_t *fields = json_pack("{s[s]}", "jsonPointers", "/status");
    add_rule(rules, text_is(scope, "crd") ? "apiextensions.k8s.io/CustomResourceDefinition" : "*/*", fields);
}

static Error *parse_compare_options(const char *text, json_t **out)
{
    static const char *const flags[] = {"ignoreAggregatedRoles", "ignoreDifferencesOnResourceUpdates"};
    json_auto_t *options = NULL;
    TRY(setting_parse_yaml(text, JSON_OBJECT, &options));
    doc_fold_keys(options, "ignoreAggregatedRoles,ignoreDifferencesOnResourceUpdates,ignoreResourceStatusField");
    for (size_t i = 0; i < COUNT(flags); i++) {
        const json_t *flag = doc_get(options, flags[i]);
        if (flag && !json_is_boolean(flag))
            return error_new(ERR_INVALID, "%s must be true or false", flags[i]);
    }
    *out = MOVE(options);
    return NULL;
}

static Error *read_customizations(Owner *owner, const json_t *data)
{
    json_auto_t *options = NULL, *all = NULL;
    TRY(error_wrap(parse_compare_options(doc_key_str(data, "resource.compareoptions"), &options),
                   "resource.compareoptions"));
    TRY(customizations_parse(data, &all));

    json_t *differences = keep(owner, json_array()), *updates = keep(owner, json_array());
    json_t *known = keep(owner, json_object()), *scripts = keep(owner, json_object());
    json_object_set_new(known, "argoproj.io/Rollout",
                        json_pack("[{ssss}]", "field", "spec.template.spec", "type", "core/v1/PodSpec"));
    const char *key;
    json_t *entry;
    json_object_foreach(all, key, entry) {
        add_rule(differences, key, doc_get(entry, "ignoreDifferences"));
        add_rule(updates, key, doc_get(entry, "ignoreResourceUpdates"));
        if (json_array_size(doc_get(entry, "knownTypeFields")) > 0)
            json_object_set(known, key, doc_get(entry, "knownTypeFields"));
        if (*doc_str(entry, "health"))
            json_object_set_new(scripts, key,
                                json_pack("{sOsb}", "script", doc_get(entry, "health"), "useOpenLibs",
                                          (int)doc_bool(entry, "useOpenLibs")));
    }
    add_status_rule(differences, options);
    if (!json_is_false(doc_get(options, "ignoreDifferencesOnResourceUpdates")))
        json_array_extend(updates, differences);
    json_auto_t *bookkeeping = json_pack("{s[sss]}", "jsonPointers", "/metadata/resourceVersion",
                                         "/metadata/generation", "/metadata/managedFields");
    add_rule(updates, "*/*", bookkeeping);

    Settings *settings = &owner->settings;
    settings->ignore_aggregated_roles = doc_bool(options, "ignoreAggregatedRoles");
    settings->ignore_differences = differences;
    settings->ignore_updates = updates;
    settings->known_type_fields = known;
    settings->health_scripts = scripts;
    return NULL;
}

/* Nothing in them has an effect, so nothing in them is an error. */
static void read_old_repository_keys(Owner *owner, const json_t *data)
{
    static const char *const keys[] = {"repositories", "repository.credentials", "helm.repositories"};
    json_t *found = keep(owner, json_object());
    owner->settings.old_repository_keys = found;
    for (size_t i = 0; i < COUNT(keys); i++) {
        json_auto_t *list = NULL;
        bool malformed = error_discard(setting_parse_yaml(doc_key_str(data, keys[i]), JSON_ARRAY, &list));
        doc_fold_keys(list, "url");
        if (malformed || json_array_size(list) > 0)
            json_object_set_new(found, keys[i], malformed ? json_array() : json_incref(list));
    }
}

static Error *read_all(Owner *owner, const json_t *data)
{
    Settings *settings = &owner->settings;
    read_hashes(settings, data);
    read_old_repository_keys(owner, data);
    TRY(read_plain_keys(owner, data));
    TRY(read_tool_options(owner, data));
    TRY(error_wrap(read_filters(owner, doc_key_str(data, "resource.exclusions"), &settings->exclusions),
                   "resource.exclusions"));
    TRY(error_wrap(read_filters(owner, doc_key_str(data, "resource.inclusions"), &settings->inclusions),
                   "resource.inclusions"));
    TRY(error_wrap(read_global_projects(owner, doc_key_str(data, "globalProjects")), "globalProjects"));
    return read_customizations(owner, data);
}

Error *settings_parse(const json_t *data, Settings **out)
{
    Owner *owner = NEW(Owner);
    owner->references = 1;
    owner->kept = json_array();
    AUTO(settings_drop) Settings *settings = &owner->settings;
    TRY(error_wrap(read_all(owner, data), "argocd-cm"));
    *out = MOVE(settings);
    return NULL;
}

Settings *settings_default(void)
{
    Settings *settings = NULL;
    if (error_discard(settings_parse(NULL, &settings)))
        abort();
    return settings;
}

Settings *settings_ref(const Settings *settings)
{
    Owner *owner = (Owner *)settings;
    owner->references++;
    return &owner->settings;
}

void settings_drop(Settings **settings)
{
    Owner *owner = (Owner *)MOVE(*settings);
    if (!owner || --owner->references > 0)
        return;
    json_decref(owner->kept);
    free(owner);
}

static bool globs_admit(const json_t *patterns, const char *text)
{
    DOC_EACH(pattern, patterns)
        if (glob_match(GLOB_TEXT, str_of(json_string_value(pattern)), str_of(text)))
            return true;
    return json_array_size(patterns) == 0;
}

static bool filter_matches(const json_t *filter, const char *group, const char *kind, const char *server)
{
    const json_t *kinds = doc_get(filter, "kinds");
    return (json_array_size(kinds) == 0 || doc_array_has(kinds, kind) || doc_array_has(kinds, "*")) &&
           globs_admit(doc_get(filter, "apiGroups"), group) && globs_admit(doc_get(filter, "clusters"), server);
}

bool settings_excludes(const Settings *settings, const char *group, const char *kind, const char *server)
{
    if (text_is(group, "events.k8s.io") || text_is(group, "metrics.k8s.io") ||
        (text_empty(group) && text_is(kind, "Event")) ||
        (text_is(group, "coordination.k8s.io") && text_is(kind, "Lease")))
        return true;
    DOC_EACH(filter, settings->exclusions)
        if (filter_matches(filter, group, kind, server))
            return true;
    bool cluster_has_inclusions = false;
    DOC_EACH(filter, settings->inclusions) {
        if (filter_matches(filter, group, kind, server))
            return false;
        cluster_has_inclusions = cluster_has_inclusions || globs_admit(doc_get(filter, "clusters"), server);
    }
    return cluster_has_inclusions;
}
