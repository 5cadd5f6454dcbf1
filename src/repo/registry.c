/* Requests to an OCI registry, and the two ways in which it asks for a login. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "repo/charts.h"

enum { MAX_TOKEN_REPLY = 1 << 20 };

static bool is_plain_http(const Remote *remote)
{
    return doc_bool(remote->repository, "insecureOCIForceHttp") || text_is(remote->url.scheme, "http");
}

/* One value of `Bearer realm="...",service="..."`, or "". */
static char *challenge_parameter(const char *challenge, const char *name)
{
    for (const char *at = challenge + strcspn(challenge, " "); *at;) {
        at += strspn(at, " ,");
        Str key = {at, strcspn(at, "=")};
        at += key.len + (at[key.len] == '=');
        bool is_quoted = *at == '"';
        Str value = {at + is_quoted, strcspn(at + is_quoted, is_quoted ? "\"" : ", ")};
        if (key.len == strlen(name) && strncasecmp(key.ptr, name, key.len) == 0)
            return str_dup(value);
        at = value.ptr + value.len;
        at += is_quoted && *at;
    }
    return text_dup("");
}

static Error *fetch_token(const Remote *remote, const char *challenge, Buf *header)
{
    static const char *const parameters[] = {"service", "scope"};
    AUTO_FREE char *realm = challenge_parameter(challenge, "realm");
    if (!text_starts(realm, "https://") && !(is_plain_http(remote) && text_starts(realm, "http://")))
        return error_new(ERR_DENIED, "the registry's token service does not use HTTPS");
    AUTO(buf_drop) Buf url = {0};
    buf_add(&url, realm);
    for (size_t i = 0; i < COUNT(parameters); i++) {
        AUTO_FREE char *value = challenge_parameter(challenge, parameters[i]);
        if (!*value)
            continue;
        buf_printf(&url, "%c%s=", strchr(buf_text(&url), '?') ? '&' : '?', parameters[i]);
        buf_add_url_escaped(&url, str_of(value));
    }
    AUTO(arena_drop) Arena arena = {0};
    AUTO(http_response_drop) HttpResponse response = {0};
    HttpRequest request;
    TRY(access_http_request(&arena, remote, buf_text(&url), true, &request));
    request.max_bytes = MAX_TOKEN_REPLY;
    TRY(error_wrap(http_send(NULL, &request, &response), "the registry's token service"));
    TRY(access_http_status(&response, "the registry's token service"));
    json_auto_t *reply = doc_load(buf_view(&response.body));
    const char *token = *doc_str(reply, "token") ? doc_str(reply, "token") : doc_str(reply, "access_token");
    if (!*token)
        return error_new(ERR_FAILED, "the registry's token service gave no token");
    buf_printf(header, "Authorization: Bearer %s", token);
    return NULL;
}

/* Leaves header empty if there is nothing to answer the challenge with. */
static Error *log_in(const Remote *remote, const HttpRequest *request, const HttpResponse *refusal, Buf *header)
{
    AUTO_FREE char *challenge = str_dup(http_header(refusal, "WWW-Authenticate"));
    if (strncasecmp(challenge, "Bearer ", strlen("Bearer ")) == 0)
        return fetch_token(remote, challenge, header);
    if (request->username) {
        AUTO_FREE char *pair = text_printf("%s:%s", request->username, request->password);
        buf_add(header, "Authorization: Basic ");
        base64_encode(header, str_of(pair));
    }
    return NULL;
}

static Error *send_once(HttpRequest request, const RegistryRequest *wanted, const char *authorization,
                        HttpResponse *response)
{
    AUTO_FREE char *accept = text_printf("Accept: %s", wanted->accept ? wanted->accept : "*/*");
    const char *headers[] = {accept, authorization, NULL};
    request.headers = headers;
    request.username = request.password = NULL;
    request.max_bytes = download_limit(wanted->max_size);
    return wanted->file ? http_download(NULL, &request, wanted->file, response) : http_send(NULL, &request, response);
}

Error *registry_get(Remote *remote, const RegistryRequest *wanted, HttpResponse *response)
{
    AUTO(arena_drop) Arena arena = {0};
    const char *url = arena_printf(&arena, "%s%s%s", is_plain_http(remote) ? "http" : "https",
                                   strchr(remote->url.origin, ':'), wanted->path);
    HttpRequest request;
    TRY(access_http_request(&arena, remote, url, true, &request));
    TRY(error_wrap(send_once(request, wanted, remote->registry_authorization, response), "%s", url));
    AUTO(buf_drop) Buf header = {0};
    if (response->status == 401)
        TRY(log_in(remote, &request, response, &header));
    if (header.len > 0) {
        text_set(&remote->registry_authorization, buf_text(&header));
        http_response_drop(response);
        *response = (HttpResponse){0};
        TRY(error_wrap(send_once(request, wanted, buf_text(&header), response), "%s", url));
    }
    return access_http_status(response, url);
}

Error *registry_test(Remote *remote)
{
    AUTO(http_response_drop) HttpResponse response = {0};
    int64_t started_ms = clock_ms();
    Error *err = registry_get(remote, &(RegistryRequest){"/v2/", .max_size = MIB}, &response);
    return remote_record(remote, REQUEST_OCI_TEST, started_ms, err);
}
