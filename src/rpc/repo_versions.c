#include "rpc/repo_versions.h"

#include "base/doc.h"
#include "base/semver.h"

static const char *const since_3_5[] = {"source.tagPrefix", "repo.azureServicePrincipalClientId"};

static const char *field_of_3_5(const json_t *message)
{
    for (size_t i = 0; i < COUNT(since_3_5); i++)
        if (*doc_str(message, since_3_5[i]))
            return since_3_5[i];
    return NULL;
}

bool repo_version_matters(const json_t *message)
{
    return field_of_3_5(message) || *doc_str(message, "source.kustomize.version");
}

/* Before 3.2 the caller chose the binary. */
static Error *choose_kustomize(json_t *message)
{
    const char *wanted = doc_str(message, "source.kustomize.version");
    DOC_EACH(known, doc_get(message, "kustomizeOptions.versions"))
        if (doc_is(known, "name", wanted)) {
            doc_set_take(message, "kustomizeOptions",
                         json_pack("{s:s,s:s}", "binaryPath", doc_str(known, "path"), "buildOptions",
                                   doc_str(known, "buildOptions")));
            return NULL;
        }
    return error_new(ERR_INVALID, "kustomize version %s is not registered", wanted);
}

/* A version that cannot be read is taken for an old one. */
static bool is_before(const char *version, uint64_t major, uint64_t minor)
{
    Semver number;
    return !semver_parse((Str){version, strcspn(version, "+-")}, &number) ||
           semver_compare(&number, &(Semver){major, minor}) < 0;
}

Error *repo_version_adapt(json_t *message, const char *version)
{
    if (field_of_3_5(message) && is_before(version, 3, 5))
        return error_new(ERR_INVALID,
                         "%s needs a repo-server of Argo CD 3.5 or later, or Flotilla's; this one is %.60s",
                         field_of_3_5(message), version);
    bool names_kustomize = *doc_str(message, "source.kustomize.version") && doc_get(message, "kustomizeOptions");
    return names_kustomize && is_before(version, 3, 2) ? choose_kustomize(message) : NULL;
}
