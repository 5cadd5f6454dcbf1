#include "render/override.h"

#include "base/doc.h"

/* Paths are joined by dots, with * for any list item or member of a free map. Unknown fields pass, as in Argo CD. */
static const struct {
    json_type type; /* JSON_TRUE stands for both booleans */
    const char *expected, *paths;
} field_types[] = {
    {JSON_OBJECT, "a mapping",
     "helm,kustomize,directory,plugin,helm.valuesObject,helm.parameters.*,helm.fileParameters.*,directory.jsonnet,"
     "kustomize.commonLabels,kustomize.commonAnnotations,kustomize.replicas.*,kustomize.patches.*,plugin.env.*,"
     "directory.jsonnet.extVars.*,directory.jsonnet.tlas.*,plugin.parameters.*,plugin.parameters.*.map"},
    {JSON_ARRAY, "a list",
     "helm.valueFiles,helm.parameters,helm.fileParameters,helm.apiVersions,kustomize.images,kustomize.replicas,"
     "kustomize.patches,kustomize.components,kustomize.apiVersions,directory.jsonnet.extVars,directory.jsonnet.tlas,"
     "directory.jsonnet.libs,plugin.env,plugin.parameters,plugin.parameters.*.array"},
    {JSON_TRUE, "true or false",
     "helm.passCredentials,helm.ignoreMissingValueFiles,helm.skipCrds,helm.skipTests,helm.skipSchemaValidation,"
     "helm.parameters.*.forceString,kustomize.forceCommonLabels,kustomize.forceCommonAnnotations,"
     "kustomize.commonAnnotationsEnvsubst,kustomize.ignoreMissingComponents,kustomize.labelWithoutSelector,"
     "kustomize.labelIncludeTemplates,directory.recurse,directory.jsonnet.extVars.*.code,directory.jsonnet.tlas.*."
     "code"},
    {JSON_STRING, "a string; quote it",
     "helm.releaseName,helm.values,helm.version,helm.namespace,helm.kubeVersion,helm.valueFiles.*,helm.apiVersions.*,"
     "helm.parameters.*.name,helm.parameters.*.value,helm.fileParameters.*.name,helm.fileParameters.*.path,"
     "kustomize.namePrefix,kustomize.nameSuffix,kustomize.version,kustomize.namespace,kustomize.kubeVersion,"
     "kustomize.images.*,kustomize.components.*,kustomize.apiVersions.*,kustomize.commonLabels.*,"
     "kustomize.commonAnnotations.*,kustomize.replicas.*.name,directory.include,directory.exclude,"
     "directory.jsonnet.libs.*,directory.jsonnet.extVars.*.name,directory.jsonnet.extVars.*.value,"
     "directory.jsonnet.tlas.*.name,directory.jsonnet.tlas.*.value,plugin.name,plugin.env.*.name,plugin.env.*.value,"
     "plugin.parameters.*.name,plugin.parameters.*.string,plugin.parameters.*.array.*,plugin.parameters.*.map.*"},
};
static const char free_maps[] = "kustomize.commonLabels,kustomize.commonAnnotations,plugin.parameters.*.map";

static Error *check_members(const json_t *container, const char *path);

static Error *check_value(const json_t *value, const char *parent, const char *name)
{
    AUTO_FREE char *path = text_printf("%s%s%s", parent, *parent ? "." : "", name);
    for (size_t i = 0; !json_is_null(value) && i < COUNT(field_types); i++) {
        if (!text_list_has(field_types[i].paths, path))
            continue;
        if ((json_is_false(value) ? JSON_TRUE : json_typeof(value)) != field_types[i].type)
            return error_new(ERR_INVALID, "%s must be %s", path, field_types[i].expected);
        return check_members(value, path);
    }
    return NULL;
}

static Error *check_members(const json_t *container, const char *path)
{
    DOC_EACH(item, container)
        TRY(check_value(item, path, "*"));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)container, key, value)
        TRY(check_value(value, path, *path && text_list_has(free_maps, path) ? "*" : key));
    return NULL;
}

Error *source_override_check(const json_t *patch)
{
    if (!json_is_object(patch))
        return error_new(ERR_INVALID, "expected a mapping, such as helm: or kustomize:");
    return check_members(patch, "");
}
