/* The rules that a project takes from scoped Secrets and from global projects. */
#include "base/doc.h"
#include "model/known_fields.h"
#include "model/project.h"

static const char *const inherited_lists[] = {
    "clusterResourceWhitelist",
    "clusterResourceBlacklist",
    "namespaceResourceWhitelist",
    "namespaceResourceBlacklist",
    "syncWindows",
    "sourceRepos",
    "destinations",
    "destinationServiceAccounts",
};

/* The list is replaced, not changed, because the original project shares it. */
static void extend(json_t *spec, const char *list, json_t *more)
{
    if (json_array_size(more) == 0)
        return;
    json_t *joined = json_array();
    json_array_extend(joined, json_object_get(spec, list));
    json_array_extend(joined, more);
    json_object_set_new(spec, list, joined);
}

static void add_scoped(json_t *spec, const char *name, const ProjectScope *scope)
{
    json_auto_t *urls = json_array();
    json_auto_t *destinations = json_array();
    DOC_EACH(repository, scope->repositories)
        if (doc_is(repository, "project", name))
            json_array_append(urls, doc_get(repository, "url"));
    DOC_EACH(cluster, scope->clusters) {
        if (!doc_is(cluster, "project", name))
            continue;
        const char *server = doc_str(cluster, "server");
        const json_t *namespaces = doc_get(cluster, "namespaces");
        DOC_EACH(ns, namespaces)
            json_array_append_new(destinations, json_pack("{s:s,s:O}", "server", server, "namespace", ns));
        if (json_array_size(namespaces) == 0)
            json_array_append_new(destinations, json_pack("{s:s,s:s}", "server", server, "namespace", "*"));
    }
    extend(spec, "sourceRepos", urls);
    extend(spec, "destinations", destinations);
}

static Error *selector_matches(const json_t *selector, const json_t *object, bool *out)
{
    *out = true;
    const char *key;
    json_t *wanted;
    json_object_foreach(doc_get(selector, "matchLabels"), key, wanted) {
        const char *value = doc_label(object, key);
        if (!json_is_string(wanted))
            return error_new(ERR_INVALID, "matchLabels.%s is not a string", key);
        *out = *out && value && text_is(value, json_string_value(wanted));
    }
    DOC_EACH(expression, doc_get(selector, "matchExpressions")) {
        const char *value = doc_label(object, doc_str(expression, "key")), *test = doc_str(expression, "operator");
        bool listed = value && doc_array_has(doc_get(expression, "values"), value);
        if (text_is(test, "In") || text_is(test, "NotIn"))
            *out = *out && listed == text_is(test, "In");
        else if (text_is(test, "Exists") || text_is(test, "DoesNotExist"))
            *out = *out && (value != NULL) == text_is(test, "Exists");
        else
            return error_new(ERR_INVALID, "'%s' is not a label selector operator", test);
    }
    return NULL;
}

static Error *check_fields(const json_t *project)
{
    AUTO_FREE char *unknown = project_unknown_field(project);
    return unknown ? error_new(ERR_INVALID, "project %s: %s is not a field that Flotilla knows",
                               doc_str(project, "metadata.name"), unknown)
                   : NULL;
}

static Error *add_global(json_t *spec, const json_t *project, const json_t *setting, const ProjectScope *scope)
{
    const char *name = doc_str(setting, "projectName");
    bool applies = false;
    if (!doc_is(project, "metadata.name", name))
        TRY(error_wrap(selector_matches(doc_get(setting, "labelSelector"), project, &applies),
                       "argocd-cm: globalProjects: %s", name));
    if (!applies)
        return NULL;
    json_auto_t *global = scope->find ? scope->find(scope->user, name) : NULL;
    if (!global)
        return error_new(ERR_INVALID, "argocd-cm: globalProjects: project %s does not exist", name);
    TRY(check_fields(global));
    for (size_t i = 0; i < COUNT(inherited_lists); i++)
        extend(spec, inherited_lists[i], json_object_get(doc_get(global, "spec"), inherited_lists[i]));
    return NULL;
}

Error *project_effective(const json_t *project, const ProjectScope *scope, json_t **out)
{
    TRY(check_fields(project));
    json_auto_t *effective = json_copy((json_t *)project);
    json_t *own = doc_get(project, "spec"), *spec = json_is_object(own) ? json_copy(own) : json_object();
    json_object_set_new(effective, "spec", spec);
    add_scoped(spec, doc_str(project, "metadata.name"), scope);
    DOC_EACH(setting, scope->globals)
        TRY(add_global(spec, project, setting, scope));
    *out = MOVE(effective);
    return NULL;
}
