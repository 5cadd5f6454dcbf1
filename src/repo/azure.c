/* Microsoft Entra tokens, for Azure DevOps and Azure Container Registry. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "repo/charts.h"
#include "repo/tokens.h"

#define PUBLIC_AUTHORITY "https://login.microsoftonline.com"
#define DEVOPS_SCOPE "499b84ac-1321-427f-aa17-267ca6975798/.default"
#define PUBLIC_MANAGEMENT "https://management.core.windows.net"

enum { REGISTRY_TOKEN_LIFE_S = 3600 }; /* it lasts three hours */

typedef struct {
    const char *authority, *tenant, *client, *secret;
    const char *assertion; /* a service account token, in place of the secret */
} Identity;

bool azure_is_configured(const json_t *repository)
{
    return doc_bool(repository, "useAzureWorkloadIdentity") ||
           *doc_str(repository, "azureServicePrincipalClientSecret");
}

static const char *trimmed(Arena *arena, const char *text)
{
    return arena_copy(arena, str_trim(str_of(text)));
}

static Error *identity_of_secret(Arena *arena, const json_t *repository, Identity *out)
{
    *out = (Identity){trimmed(arena, doc_str(repository, "azureActiveDirectoryEndpoint")),
                      trimmed(arena, doc_str(repository, "azureServicePrincipalTenantId")),
                      trimmed(arena, doc_str(repository, "azureServicePrincipalClientId")),
                      trimmed(arena, doc_str(repository, "azureServicePrincipalClientSecret")), ""};
    if (!*out->tenant || !*out->client)
        return error_new(ERR_INVALID, "azureServicePrincipalClientSecret needs azureServicePrincipalClientId and "
                                      "azureServicePrincipalTenantId beside it");
    return NULL;
}

/* The file is read each time, as the kubelet replaces it. */
static Error *identity_of_pod(Arena *arena, Identity *out)
{
    const char *file = getenv("AZURE_FEDERATED_TOKEN_FILE");
    *out = (Identity){trimmed(arena, getenv("AZURE_AUTHORITY_HOST")), trimmed(arena, getenv("AZURE_TENANT_ID")),
                      trimmed(arena, getenv("AZURE_CLIENT_ID")), trimmed(arena, getenv("AZURE_CLIENT_SECRET")), ""};
    if (!*out->tenant || !*out->client || (!*out->secret && text_empty(file)))
        return error_new(ERR_INVALID, "useAzureWorkloadIdentity needs AZURE_TENANT_ID, AZURE_CLIENT_ID, and "
                                      "AZURE_FEDERATED_TOKEN_FILE or AZURE_CLIENT_SECRET: label the repo-server's Pod "
                                      "azure.workload.identity/use=true. A node's managed identity is not supported");
    if (*out->secret)
        return NULL;
    AUTO(buf_drop) Buf token = {0};
    AUTO(error_drop) Error *err = fs_read(file, MIB, &token);
    out->assertion = trimmed(arena, buf_text(&token));
    return err ? error_new(ERR_FAILED, "AZURE_FEDERATED_TOKEN_FILE: %s", err->message) : NULL;
}

static Error *ask_entra(const Remote *remote, const char *scope, json_t **reply)
{
    AUTO(arena_drop) Arena arena = {0};
    Identity identity;
    TRY(doc_bool(remote->repository, "useAzureWorkloadIdentity")
            ? identity_of_pod(&arena, &identity)
            : identity_of_secret(&arena, remote->repository, &identity));
    AUTO(buf_drop) Buf url = {0};
    buf_printf(&url, "%s%s", *identity.authority ? identity.authority : PUBLIC_AUTHORITY,
               text_ends(identity.authority, "/") ? "" : "/");
    buf_add_url_escaped(&url, str_of(identity.tenant));
    buf_add(&url, "/oauth2/v2.0/token");
    const char *assertion_type = *identity.assertion ? "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" : "";
    const char *const form[] = {"grant_type",
                                "client_credentials",
                                "scope",
                                scope,
                                "client_id",
                                identity.client,
                                "client_secret",
                                identity.secret,
                                "client_assertion",
                                identity.assertion,
                                "client_assertion_type",
                                assertion_type,
                                NULL};
    return token_post_form(remote, buf_text(&url), form, reply);
}

static Error *fetch_devops_token(Remote *remote, const char *key, void **out)
{
    (void)key;
    json_auto_t *reply = NULL;
    TRY(ask_entra(remote, DEVOPS_SCOPE, &reply));
    return token_from_reply(reply, out);
}

Error *azure_devops_token(Remote *remote, char **out)
{
    static const Question question = TOKEN_QUESTION("Azure login", fetch_devops_token);
    return token_get(remote, &question, out);
}

/* Where the registry exchanges tokens, and the name under which it does. */
static Error *find_exchange(Arena *arena, const Remote *remote, const char **url, const char **service)
{
    const char *root = arena_printf(arena, "https%s/v2/", strchr(remote->url.origin, ':'));
    HttpRequest request;
    AUTO(http_response_drop) HttpResponse response = {0};
    TRY(access_http_request(arena, remote, root, false, &request));
    TRY(error_wrap(access_http_send(remote, &request, NULL, &response), "%s", root));
    const char *challenge = arena_copy(arena, http_header(&response, "WWW-Authenticate"));
    AUTO_FREE char *realm = registry_challenge_parameter(challenge, "realm");
    AUTO_FREE char *name = registry_challenge_parameter(challenge, "service");
    AUTO(url_drop) Url parsed = {0};
    if (!*name || error_discard(url_parse(realm, &parsed)))
        return error_new(ERR_FAILED, "%s names no token service, so it is no Azure Container Registry", root);
    *url = arena_printf(arena, "%s/oauth2/exchange", parsed.origin);
    *service = arena_text(arena, name);
    return NULL;
}

static Error *fetch_registry_token(Remote *remote, const char *key, void **out)
{
    (void)key;
    AUTO(arena_drop) Arena arena = {0};
    const char *resource = getenv("AZURE_ARM_TOKEN_RESOURCE"), *url = NULL, *service = NULL;
    json_auto_t *entra = NULL;
    json_auto_t *reply = NULL;
    TRY(ask_entra(remote, arena_printf(&arena, "%s/.default", text_empty(resource) ? PUBLIC_MANAGEMENT : resource),
                  &entra));
    TRY(find_exchange(&arena, remote, &url, &service));
    const char *const form[] = {
        "grant_type", "access_token", "service", service, "access_token", doc_str(entra, "access_token"), NULL};
    TRY(token_post_form(remote, url, form, &reply));
    if (!*doc_str(reply, "refresh_token"))
        return error_new(ERR_FAILED, "the registry gave no refresh_token");
    *out = token_new(doc_str(reply, "refresh_token"), clock_wall_s() + REGISTRY_TOKEN_LIFE_S);
    return NULL;
}

Error *azure_registry_token(Remote *remote, char **out)
{
    static const Question question = TOKEN_QUESTION("Azure registry login", fetch_registry_token);
    return token_get(remote, &question, out);
}
