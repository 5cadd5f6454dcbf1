#include "model/project.h"

#include "base/doc.h"
#include "base/glob.h"
#include "model/integrity.h"
#include "model/repository.h"

static bool text_glob(const char *pattern, const char *text)
{
    return glob_match(GLOB_TEXT, str_of(pattern), str_of(text));
}

static bool is_negated(const char *pattern)
{
    return pattern[0] == '!';
}

/* A malformed negated pattern never passes, since what it was meant to exclude is unknown. */
static bool passes(GlobDialect dialect, const char *pattern, const char *text)
{
    if (!is_negated(pattern))
        return text_is(pattern, "*") || glob_match(dialect, str_of(pattern), str_of(text));
    return glob_is_valid(dialect, str_of(pattern + 1)) && !glob_match(dialect, str_of(pattern + 1), str_of(text));
}

bool project_permits_source(const json_t *project, const char *repo_url)
{
    AUTO_FREE char *url = repository_normalize_url(repo_url);
    bool permitted = false;
    DOC_EACH(item, doc_get(project, "spec.sourceRepos")) {
        const char *written = json_is_string(item) ? json_string_value(item) : "";
        bool negated = is_negated(written);
        AUTO_FREE char *normal = repository_normalize_url(written + negated);
        AUTO_FREE char *pattern = text_printf("%s%s", negated ? "!" : "", normal);
        /* What is no URL normalises to nothing: it must neither equal another such text, nor slip past a denial. */
        bool comparable = *normal && (*url || text_is(pattern, "*"));
        /* A registry written as IP:port has no normal form, and is permitted by its very text. */
        bool same_text = !negated && *written && text_is(written, repo_url) && !*url;
        if (same_text || (comparable && passes(GLOB_SEPARATED, pattern, url)))
            permitted = true;
        else if (negated)
            return false;
    }
    return permitted;
}

bool project_permits_destination(const json_t *project, const ProjectCluster *cluster, const char *ns)
{
    if (doc_bool(project, "spec.permitOnlyProjectScopedClusters") &&
        !doc_is(project, "metadata.name", cluster->project))
        return false;
    bool permitted = false;
    DOC_EACH(entry, doc_get(project, "spec.destinations")) {
        const char *name = doc_str(entry, "name"), *server = doc_str(entry, "server");
        const char *namespace = doc_str(entry, "namespace");
        bool name_fits = *cluster->name && passes(GLOB_TEXT, name, cluster->name);
        bool server_fits = *cluster->server && passes(GLOB_TEXT, server, cluster->server);
        bool ns_fits = passes(GLOB_TEXT, namespace, ns);
        if ((server_fits || name_fits) && ns_fits)
            permitted = true;
        else if ((is_negated(name) && !name_fits) || (is_negated(server) && !server_fits && ns_fits) ||
                 (is_negated(namespace) && !ns_fits && server_fits))
            return false;
    }
    return permitted;
}

static bool field_fits(const char *pattern, const char *text, bool if_malformed)
{
    return glob_match(GLOB_FILEPATH, str_of(pattern), str_of(text)) ||
           (if_malformed && !glob_is_valid(GLOB_FILEPATH, str_of(pattern)));
}

static bool is_listed(const json_t *list, const char *group, const char *kind, const char *name, bool if_malformed)
{
    DOC_EACH(entry, list) {
        const char *name_pattern = doc_str(entry, "name");
        if (field_fits(doc_str(entry, "kind"), kind, if_malformed) &&
            field_fits(doc_str(entry, "group"), group, if_malformed) &&
            (!name || !*name_pattern || field_fits(name_pattern, name, if_malformed)))
            return true;
    }
    return false;
}

bool project_permits_kind(const json_t *project, const char *group, const char *kind, const char *name, bool namespaced)
{
    if (!namespaced)
        return is_listed(doc_get(project, "spec.clusterResourceWhitelist"), group, kind, name, false) &&
               !is_listed(doc_get(project, "spec.clusterResourceBlacklist"), group, kind, name, true);
    const json_t *allowed = doc_get(project, "spec.namespaceResourceWhitelist");
    return (!allowed || is_listed(allowed, group, kind, NULL, false)) &&
           !is_listed(doc_get(project, "spec.namespaceResourceBlacklist"), group, kind, NULL, true);
}

bool project_permits_object(const json_t *project, const ProjectCluster *cluster, const char *group, const char *kind,
                            const char *ns, const char *name)
{
    bool namespaced = !text_empty(ns);
    return project_permits_kind(project, group, kind, name, namespaced) &&
           (!namespaced || project_permits_destination(project, cluster, ns));
}

bool project_permits_app_namespace(const json_t *project, const char *app_ns, const char *controller_ns)
{
    if (text_is(app_ns, controller_ns))
        return true;
    DOC_EACH(pattern, doc_get(project, "spec.sourceNamespaces"))
        if (glob_or_regex_match(str_of(json_string_value(pattern)), str_of(app_ns)))
            return true;
    return false;
}

static void add_message(json_t *messages, char *text)
{
    json_array_append_new(messages, doc_string(str_of(text)));
    mem_drop(&text);
}

/* False if the source is too incomplete to judge anything else. */
static bool check_source(const json_t *project, const json_t *source, bool one_of_many, json_t *messages)
{
    const char *url = doc_str(source, "repoURL"), *chart = doc_str(source, "chart");
    const char *lack = NULL;
    if (!*url || !(*doc_str(source, "path") || *chart || (one_of_many && *doc_str(source, "ref"))))
        lack = one_of_many ? "spec.source.repoURL and either source.path, source.chart, or source.ref are required "
                             "for every source"
                           : "spec.source.repoURL and either spec.source.path or spec.source.chart are required";
    else if (*chart && !*doc_str(source, "targetRevision"))
        lack = "spec.source.targetRevision is required if the manifest source is a helm chart";
    if (lack) {
        add_message(messages, text_dup(lack));
    } else if (!project_permits_source(project, url)) {
        AUTO_FREE char *shown = repository_display_url(url);
        add_message(messages, text_printf("application repo %s is not permitted in project '%s'", shown,
                                          doc_str(project, "metadata.name")));
    }
    return !lack;
}

json_t *project_check_app(const json_t *project, const json_t *app, const ProjectCluster *cluster)
{
    json_t *messages = json_array();
    const json_t *sources = doc_get(app, "spec.sources");
    DOC_EACH(source, sources)
        if (!check_source(project, source, true, messages))
            return messages;
    if (json_array_size(sources) == 0 && !check_source(project, doc_get(app, "spec.source"), false, messages))
        return messages;
    const char *ns = doc_str(app, "spec.destination.namespace");
    if (cluster && !project_permits_destination(project, cluster, ns))
        add_message(messages, text_printf("application destination server '%s' and namespace '%s' do not match any of "
                                          "the allowed destinations in project '%s'",
                                          *doc_str(app, "spec.destination.name") ? cluster->name : cluster->server, ns,
                                          doc_str(project, "metadata.name")));
    return messages;
}

Error *project_impersonated_user(const json_t *project, const json_t *app, const char *server, bool enforced,
                                 char **out)
{
    const char *destination_ns = doc_str(app, "spec.destination.namespace");
    const char *ns = *destination_ns ? destination_ns : doc_str(app, "metadata.namespace");
    DOC_EACH(entry, doc_get(project, "spec.destinationServiceAccounts")) {
        const char *servers = doc_str(entry, "server"), *namespaces = doc_str(entry, "namespace");
        if (!glob_is_valid(GLOB_TEXT, str_of(servers)) || !glob_is_valid(GLOB_TEXT, str_of(namespaces)))
            return error_new(ERR_INVALID, "invalid glob pattern in destinationServiceAccounts[%zu]", entry_index);
        if (!text_glob(servers, server) || !text_glob(namespaces, destination_ns))
            continue;
        const char *account = doc_str(entry, "defaultServiceAccount");
        if (!*account || strpbrk(account, "!*[]{}\\/ \t\r\n"))
            return error_new(ERR_INVALID, "default service account contains invalid chars '%s'", account);
        *out = strchr(account, ':') ? text_printf("system:serviceaccount:%s", account)
                                    : text_printf("system:serviceaccount:%s:%s", ns, account);
        return NULL;
    }
    if (!enforced) {
        *out = NULL;
        return NULL;
    }
    return error_new(ERR_INVALID, "no matching service account found for destination server %s and namespace %s",
                     server, ns);
}

bool project_tracks_orphans(const json_t *project)
{
    return doc_get(project, "spec.orphanedResources") != NULL;
}

bool project_warns_of_orphans(const json_t *project)
{
    return doc_bool(project, "spec.orphanedResources.warn");
}

bool project_ignores_orphan(const json_t *project, const char *group, const char *kind, const char *ns,
                            const char *name)
{
    if (text_empty(group) && ((text_is(kind, "ServiceAccount") && text_is(name, "default")) ||
                              (text_is(kind, "ConfigMap") && text_is(name, "kube-root-ca.crt")) ||
                              (text_is(kind, "Service") && text_is(ns, "default") && text_is(name, "kubernetes"))))
        return true;
    DOC_EACH(entry, doc_get(project, "spec.orphanedResources.ignore")) {
        const char *kinds = doc_str(entry, "kind"), *names = doc_str(entry, "name");
        if (text_glob(doc_str(entry, "group"), group) && (!*kinds || text_glob(kinds, kind)) &&
            (!*names || text_glob(names, name)))
            return true;
    }
    return false;
}

bool project_requires_signature(const json_t *project)
{
    return json_array_size(doc_get(project, "spec.signatureKeys")) > 0 || project_source_integrity(project);
}
