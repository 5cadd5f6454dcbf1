#include "model/known_fields.h"

#include "base/doc.h"

/* A list ends with a field without a name. One without members is not looked into; a list's members are its items'. */
typedef struct Field {
    const char *name;
    const struct Field *members;
} Field;

#define FIELDS(...) ((const Field[]){__VA_ARGS__, {0}})

// clang-format off
static const Field variable[] = {{"name"}, {"value"}, {"code"}, {0}};
static const Field source[] = {
    {"repoURL"}, {"path"}, {"targetRevision"}, {"chart"}, {"ref"}, {"name"}, {"tagPrefix"},
    {"directory", FIELDS({"recurse"}, {"include"}, {"exclude"},
                         {"jsonnet", FIELDS({"extVars", variable}, {"tlas", variable}, {"libs"})})},
    {"helm", FIELDS({"releaseName"}, {"namespace"}, {"valueFiles"}, {"values"}, {"valuesObject"},
                    {"parameters", FIELDS({"name"}, {"value"}, {"forceString"})},
                    {"fileParameters", FIELDS({"name"}, {"path"})}, {"ignoreMissingValueFiles"}, {"passCredentials"},
                    {"skipCrds"}, {"skipTests"}, {"skipSchemaValidation"}, {"kubeVersion"}, {"apiVersions"},
                    {"version"})},
    {"kustomize", FIELDS({"namePrefix"}, {"nameSuffix"}, {"namespace"}, {"images"},
                         {"replicas", FIELDS({"name"}, {"count"})}, {"patches"}, {"components"},
                         {"ignoreMissingComponents"}, {"commonLabels"}, {"forceCommonLabels"}, {"labelWithoutSelector"},
                         {"labelIncludeTemplates"}, {"commonAnnotations"}, {"forceCommonAnnotations"},
                         {"commonAnnotationsEnvsubst"}, {"kubeVersion"}, {"apiVersions"}, {"version"})},
    {"plugin", FIELDS({"name"}, {"env", FIELDS({"name"}, {"value"})},
                      {"parameters", FIELDS({"name"}, {"string"}, {"array"}, {"map"})})},
    {0},
};
static const Field destination[] = {{"server"}, {"name"}, {"namespace"}, {0}};
static const Field retry[] = {
    {"limit"}, {"refresh"}, {"backoff", FIELDS({"duration"}, {"factor"}, {"maxDuration"})}, {0},
};
static const Field app_spec[] = {
    {"project"}, {"source", source}, {"destination", destination},
    {"syncPolicy", FIELDS({"automated", FIELDS({"prune"}, {"selfHeal"}, {"allowEmpty"}, {"enabled"})}, {"syncOptions"},
                          {"retry", retry}, {"managedNamespaceMetadata", FIELDS({"labels"}, {"annotations"})})},
    {"sources", source},
    {"ignoreDifferences", FIELDS({"group"}, {"kind"}, {"name"}, {"namespace"}, {"jsonPointers"}, {"jqPathExpressions"},
                                 {"managedFieldsManagers"})},
    {"revisionHistoryLimit"}, {"info"}, {"sourceHydrator"}, {0},
};
static const Field operation[] = {
    {"sync", FIELDS({"revision"}, {"revisions"}, {"source", source}, {"sources", source}, {"prune"}, {"dryRun"},
                    {"syncOptions"}, {"manifests"}, {"autoHealAttemptsCount"},
                    {"resources", FIELDS({"group"}, {"kind"}, {"name"}, {"namespace"})},
                    {"syncStrategy", FIELDS({"apply", FIELDS({"force"})}, {"hook", FIELDS({"force"})})})},
    {"retry", retry}, {"initiatedBy"}, {"info"}, {0},
};
static const Field kinds[] = {{"group"}, {"kind"}, {0}};
static const Field objects[] = {{"group"}, {"kind"}, {"name"}, {0}};
static const Field project_spec[] = {
    {"sourceRepos"}, {"destinations", destination}, {"sourceNamespaces"}, {"permitOnlyProjectScopedClusters"},
    {"clusterResourceWhitelist", objects}, {"clusterResourceBlacklist", objects},
    {"namespaceResourceWhitelist", kinds}, {"namespaceResourceBlacklist", kinds},
    {"syncWindows", FIELDS({"kind"}, {"schedule"}, {"duration"}, {"timeZone"}, {"applications"}, {"clusters"},
                           {"namespaces"}, {"andOperator"}, {"manualSync"}, {"syncOverrun"}, {"description"})},
    {"signatureKeys", FIELDS({"keyID"})},
    {"sourceIntegrity", FIELDS({"git", FIELDS({"policies", FIELDS({"repos", FIELDS({"url"})},
                                                                  {"gpg", FIELDS({"mode"}, {"keys"})})})})},
    {"destinationServiceAccounts", FIELDS({"server"}, {"namespace"}, {"defaultServiceAccount"})},
    {"orphanedResources", FIELDS({"warn"}, {"ignore", objects})},
    {"description"}, {"roles"}, {0},
};
// clang-format on

/* The path is relative to value, and starts with a dot or a bracket. */
static char *find_unknown(const json_t *value, const Field *known)
{
    DOC_EACH(item, value) {
        AUTO_FREE char *inner = json_is_object(item) ? find_unknown(item, known) : NULL;
        if (inner)
            return text_printf("[%zu]%s", item_index, inner);
    }
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)value, key, member) {
        const Field *field = known;
        while (field->name && !text_is(field->name, key))
            field++;
        AUTO_FREE char *inner = field->members ? find_unknown(member, field->members) : NULL;
        if (inner || (!field->name && !json_is_null(member)))
            return text_printf(".%s%s", key, inner ? inner : "");
    }
    return NULL;
}

static char *unknown_under(const json_t *object, const char *name, const Field *known)
{
    AUTO_FREE char *inner = find_unknown(doc_get(object, name), known);
    return inner ? text_printf("%s%s", name, inner) : NULL;
}

char *app_unknown_field(const json_t *app)
{
    char *path = unknown_under(app, "spec", app_spec);
    return path ? path : unknown_under(app, "operation", operation);
}

char *project_unknown_field(const json_t *project)
{
    return unknown_under(project, "spec", project_spec);
}
