/* Short-lived tokens that a repository's credentials are exchanged for. Private to this folder. Functions that return
 * an Error wait. Results are released with free(). */
#pragma once

#include "repo/access.h"

/* An installation token of the remote's GitHub App. */
MUST_USE Error *github_app_token(Remote *remote, char **out);
/* The login for Google's Git hosts, from gcpServiceAccountKey. */
MUST_USE Error *google_login(Remote *remote, char **user, char **token);

/* Whether the repository has useAzureWorkloadIdentity or a service principal. */
bool azure_is_configured(const json_t *repository);
/* A bearer token for Azure DevOps. */
MUST_USE Error *azure_devops_token(Remote *remote, char **out);
/* The password of AZURE_REGISTRY_USER at the remote's Azure Container Registry. */
MUST_USE Error *azure_registry_token(Remote *remote, char **out);
#define AZURE_REGISTRY_USER "00000000-0000-0000-0000-000000000000"

/* What the providers above share. */

/* A Question whose fetch gives a value from token_new. */
#define TOKEN_QUESTION(name, fetch)                                                \
    {                                                                              \
        name, fetch, token_free, .keep_ms = HOUR_MS, .is_usable = token_is_current \
    }
void *token_new(const char *text, int64_t expires_s);
void token_free(void *token);
bool token_is_current(const void *token);
/* The remembered token, or a new one if that is about to expire. */
MUST_USE Error *token_get(Remote *remote, const Question *question, char **out);

/* POSTs a form, given as a NULL-terminated list of names and values of which empty ones are left out. */
MUST_USE Error *token_post_form(const Remote *remote, const char *url, const char *const *fields, json_t **reply);
/* Sends a request to a token service, over HTTPS unless that is on loopback, and reads its JSON reply. */
MUST_USE Error *token_call(const Remote *remote, HttpRequest *request, json_t **reply);
/* The token in an OAuth 2.0 reply. */
MUST_USE Error *token_from_reply(const json_t *reply, void **out);

/* Appends a JWT signed with RS256. False if pem is not an unencrypted RSA key. key_id may be "". */
bool jwt_sign(const json_t *claims, const char *pem, const char *key_id, Buf *out);
