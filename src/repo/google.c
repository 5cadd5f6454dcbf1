/* Google access tokens, from the kinds of credentials file that gcpServiceAccountKey may hold. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "io/proxy.h"
#include "repo/tokens.h"

#define SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define TOKEN_URL "https://oauth2.googleapis.com/token"

enum { CLOCK_SKEW_S = 10, JWT_LIFE_S = 3600 };

static const char *token_url(const json_t *key)
{
    return *doc_str(key, "token_uri") ? doc_str(key, "token_uri") : TOKEN_URL;
}

static Error *ask_as_service_account(const Remote *remote, const json_t *key, json_t **reply)
{
    json_int_t issued = clock_wall_s() - CLOCK_SKEW_S;
    json_auto_t *claims = json_pack("{s:s,s:s,s:s,s:I,s:I}", "iss", doc_str(key, "client_email"), "scope", SCOPE, "aud",
                                    token_url(key), "iat", issued, "exp", issued + JWT_LIFE_S);
    AUTO(buf_drop) Buf jwt = {0};
    if (!jwt_sign(claims, doc_str(key, "private_key"), doc_str(key, "private_key_id"), &jwt))
        return error_new(ERR_INVALID, "private_key is not an unencrypted RSA key in PEM form");
    const char *const form[] = {"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion",
                                buf_text(&jwt), NULL};
    return token_post_form(remote, token_url(key), form, reply);
}

static Error *ask_as_user(const Remote *remote, const json_t *key, json_t **reply)
{
    const char *const form[] = {"grant_type", "refresh_token",           "refresh_token", doc_str(key, "refresh_token"),
                                "client_id",  doc_str(key, "client_id"), "client_secret", doc_str(key, "client_secret"),
                                NULL};
    return token_post_form(remote, token_url(key), form, reply);
}

/* Whoever can add a repository chooses both a file of this machine and where its contents are sent. */
static Error *require_google(const json_t *key, const char *field)
{
    AUTO(url_drop) Url url = {0};
    TRY(error_wrap(url_parse(doc_str(key, field), &url), "%s", field));
    if (text_ends(url.host, ".googleapis.com") || host_is_loopback(url.host))
        return NULL;
    return error_new(ERR_INVALID, "%s must be at googleapis.com", field);
}

/* Workload identity federation: a token of the Pod's own is exchanged. */
static Error *ask_as_external_account(const Remote *remote, const json_t *key, json_t **reply)
{
    const json_t *source = doc_get(key, "credential_source");
    if (!*doc_str(source, "file"))
        return error_new(ERR_INVALID, "credential_source must name a file: URLs, commands and AWS are not supported");
    TRY(require_google(key, "token_url"));
    if (*doc_str(key, "service_account_impersonation_url"))
        TRY(require_google(key, "service_account_impersonation_url"));
    AUTO(buf_drop) Buf text = {0};
    AUTO(error_drop) Error *err = fs_read(doc_str(source, "file"), MIB, &text);
    if (err)
        return error_new(ERR_FAILED, "credential_source: %s", err->message);
    json_auto_t *fields = doc_is(source, "format.type", "json") ? doc_load(buf_view(&text)) : NULL;
    AUTO_FREE char *subject = fields ? text_dup(doc_key_str(fields, doc_str(source, "format.subject_token_field_name")))
                                     : str_dup(str_trim(buf_view(&text)));
    const char *const form[] = {"grant_type",
                                "urn:ietf:params:oauth:grant-type:token-exchange",
                                "requested_token_type",
                                "urn:ietf:params:oauth:token-type:access_token",
                                "audience",
                                doc_str(key, "audience"),
                                "scope",
                                SCOPE,
                                "subject_token_type",
                                doc_str(key, "subject_token_type"),
                                "subject_token",
                                subject,
                                NULL};
    return token_post_form(remote, doc_str(key, "token_url"), form, reply);
}

static Error *ask(const Remote *remote, const json_t *key, json_t **reply)
{
    if (doc_is(key, "type", "service_account"))
        return ask_as_service_account(remote, key, reply);
    if (doc_is(key, "type", "authorized_user"))
        return ask_as_user(remote, key, reply);
    if (doc_is(key, "type", "external_account"))
        return ask_as_external_account(remote, key, reply);
    return error_new(ERR_INVALID, "it must be JSON whose type is service_account, authorized_user, external_account "
                                  "or impersonated_service_account");
}

static Error *impersonate(const Remote *remote, const json_t *key, const char *own_token, void **out)
{
    AUTO(arena_drop) Arena arena = {0};
    json_auto_t *body = json_pack("{s:[s],s:s}", "scope", SCOPE, "lifetime", "3600s");
    doc_set_copy(body, "delegates", doc_get(key, "delegates"));
    AUTO_FREE char *text = doc_dump(body);
    HttpRequest request;
    TRY(access_http_request(&arena, remote, doc_str(key, "service_account_impersonation_url"), false, &request));
    const char *headers[] = {arena_printf(&arena, "Authorization: Bearer %s", own_token),
                             "Content-Type: application/json", NULL};
    request.tls.insecure = false;
    request.method = "POST";
    request.headers = headers;
    request.body = str_of(text);
    json_auto_t *reply = NULL;
    int64_t expires_s = 0;
    TRY(token_call(remote, &request, &reply));
    if (!*doc_str(reply, "accessToken") || !time_parse(doc_str(reply, "expireTime"), &expires_s))
        return error_new(ERR_FAILED, "impersonation gave no accessToken or no expireTime");
    *out = token_new(doc_str(reply, "accessToken"), expires_s);
    return NULL;
}

static json_t *read_key(const Remote *remote)
{
    return doc_load(str_of(doc_str(remote->repository, "gcpServiceAccountKey")));
}

static Error *fetch_token(Remote *remote, const char *name, void **out)
{
    (void)name;
    json_auto_t *key = read_key(remote);
    json_auto_t *reply = NULL;
    bool has_source = doc_is(key, "type", "impersonated_service_account");
    const json_t *source = has_source ? doc_get(key, "source_credentials") : key;
    if (has_source && doc_is(source, "type", "external_account"))
        TRY(require_google(key, "service_account_impersonation_url"));
    TRY(ask(remote, source, &reply));
    if (*doc_str(key, "service_account_impersonation_url"))
        return impersonate(remote, key, doc_str(reply, "access_token"), out);
    return token_from_reply(reply, out);
}

Error *google_login(Remote *remote, char **user, char **token)
{
    static const Question question = TOKEN_QUESTION("gcpServiceAccountKey", fetch_token);
    TRY(token_get(remote, &question, token));
    json_auto_t *key = read_key(remote);
    *user = text_dup(doc_str(key, "client_email"));
    return NULL;
}
