/* Repositories and their credentials.
 *
 * A Repository is a JSON object with the names of Argo CD's type: repo (the URL), type, name, project, username,
 * password, bearerToken, sshPrivateKey, tlsClientCertData, tlsClientCertKey, githubAppPrivateKey, githubAppID,
 * githubAppInstallationID, githubAppEnterpriseBaseUrl, gcpServiceAccountKey, useAzureWorkloadIdentity,
 * azureServicePrincipal{ClientId,ClientSecret,TenantId}, azureActiveDirectoryEndpoint, proxy, noProxy, insecure,
 * insecureIgnoreHostKey, insecureOCIForceHttp, forceHttpBasicAuth, enableLfs, enableOCI, inheritedCreds and depth.
 * Absent equals empty. A RepoCreds (a template for a URL prefix) is the same with url in place of repo.
 *
 * `secrets` is always an array of Secret objects as the API server returns them, or NULL. Those without the label
 * argocd.argoproj.io/secret-type = repository or repo-creds are passed over. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/hash.h"

/* The Repository for a URL as an Application of that project sees it, with a template's credentials if it has none of
 * its own. Without a match it holds only the URL. Fails only if the chosen Secret is malformed. */
MUST_USE Error *repository_lookup(const json_t *secrets, const char *url, const char *project, json_t **out);

/* Arrays for chart dependencies: the Repositories, or the RepoCreds, whose type is "helm" or "oci". Helm Repositories
 * without a name are left out, and so is a malformed Secret. The caller filters them by what the project permits. */
json_t *repository_list(const json_t *secrets, const char *type);
json_t *repository_list_templates(const json_t *secrets, const char *type);
/* The URLs of repository Secrets scoped to the project, which count among its sourceRepos. */
StrList repository_project_urls(const json_t *secrets, const char *project);

/* Covers the URL and everything that decides what a caller may read through it. It derives from secrets: use it in
 * cache keys, never in messages. */
Digest repository_identity(const json_t *repository);

/* Results below are released with free(). */
/* For comparing: trimmed, lower case, without ".git" and "ssh://", scp style made a path. "" if it is no URL. */
char *repository_normalize_url(const char *url);
/* Compares normalised forms, or the texts where there is none. */
bool repository_same_url(const char *a, const char *b);
/* For messages, logs and metrics: without a password, and for HTTP without a user name either. */
char *repository_display_url(const char *url);

/* Whether the text is 40 hexadecimal digits; or at least 7 and at most 40. */
bool revision_is_commit(const char *revision);
bool revision_is_commit_prefix(const char *revision);
