/* Requests to an OCI registry, and the two ways in which it asks for a login. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "io/proxy.h"
#include "repo/charts.h"

enum { MAX_TOKEN_REPLY = 1 << 20 };

static Error *probe_plain_http(Remote *remote, const char *key, void **out)
{
    (void)key;
    AUTO(arena_drop) Arena arena = {0};
    AUTO(http_response_drop) HttpResponse response = {0};
    HttpRequest request;
    TRY(access_http_request(&arena, remote, arena_printf(&arena, "http%s/v2/", strchr(remote->url.origin, ':')), false,
                            &request));
    request.follow_redirects = false;
    request.timeout_ms = remote->repos->options.request_timeout_ms;
    bool *is_plain = NEW(bool);
    *is_plain = !error_discard(access_http_send(remote, &request, NULL, &response)) &&
                (response.status == 200 || response.status == 401);
    *out = is_plain;
    return NULL;
}

Error *registry_is_plain(Remote *remote, bool *out)
{
    static const Question question = {"plain", probe_plain_http, free, .expires = true, .keep_ms = 4 * MINUTE_MS};
    *out = doc_bool(remote->repository, "insecureOCIForceHttp") || text_is(remote->url.scheme, "http");
    if (*out || !host_is_loopback(remote->url.host) || !text_is(remote->url.scheme, "oci"))
        return NULL;
    void *is_plain = NULL;
    TRY(remote_ask(remote, &question, "", (Freshness){0}, &is_plain));
    *out = *(const bool *)is_plain;
    return NULL;
}

char *registry_challenge_parameter(const char *challenge, const char *name)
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

static Error *fetch_token(Remote *remote, bool is_plain, const char *challenge, Buf *header)
{
    static const char *const parameters[] = {"service", "scope"};
    AUTO_FREE char *realm = registry_challenge_parameter(challenge, "realm");
    if (!text_starts(realm, "https://") && !(is_plain && text_starts(realm, "http://")))
        return error_new(ERR_DENIED, "the registry's token service does not use HTTPS");
    AUTO(buf_drop) Buf url = {0};
    buf_add(&url, realm);
    for (size_t i = 0; i < COUNT(parameters); i++) {
        AUTO_FREE char *value = registry_challenge_parameter(challenge, parameters[i]);
        if (!*value)
            continue;
        buf_printf(&url, "%c%s=", strchr(buf_text(&url), '?') ? '&' : '?', parameters[i]);
        buf_add_url_escaped(&url, str_of(value));
    }
    AUTO(arena_drop) Arena arena = {0};
    AUTO(http_response_drop) HttpResponse response = {0};
    HttpRequest request;
    TRY(access_http_request(&arena, remote, buf_text(&url), true, &request));
    TRY(access_login(&arena, remote, &request.username, &request.password));
    request.max_bytes = MAX_TOKEN_REPLY;
    TRY(error_wrap(access_http_send(remote, &request, NULL, &response), "the registry's token service"));
    TRY(access_http_status(&response, "the registry's token service"));
    json_auto_t *reply = doc_load(buf_view(&response.body));
    const char *token = *doc_str(reply, "token") ? doc_str(reply, "token") : doc_str(reply, "access_token");
    if (!*token)
        return error_new(ERR_FAILED, "the registry's token service gave no token");
    buf_printf(header, "Authorization: Bearer %s", token);
    return NULL;
}

/* Leaves header empty if there is nothing to answer the challenge with. */
static Error *log_in(Remote *remote, bool is_plain, const HttpResponse *refusal, Buf *header)
{
    AUTO(arena_drop) Arena arena = {0};
    const char *challenge = arena_copy(&arena, http_header(refusal, "WWW-Authenticate")), *user = "", *password = "";
    if (strncasecmp(challenge, "Bearer ", strlen("Bearer ")) == 0)
        return fetch_token(remote, is_plain, challenge, header);
    TRY(access_login(&arena, remote, &user, &password));
    if (*user || *password) {
        buf_add(header, "Authorization: Basic ");
        base64_encode(header, str_of(arena_printf(&arena, "%s:%s", user, password)));
    }
    return NULL;
}

static Error *send_once(const Remote *remote, const char *url, const RegistryRequest *wanted, const char *authorization,
                        HttpResponse *response)
{
    AUTO(arena_drop) Arena arena = {0};
    HttpRequest request;
    TRY(access_http_request(&arena, remote, url, true, &request));
    const char *headers[] = {arena_printf(&arena, "Accept: %s", wanted->accept ? wanted->accept : "*/*"), authorization,
                             NULL};
    request.headers = headers;
    request.max_bytes = download_limit(wanted->max_size);
    http_response_drop(response);
    return error_wrap(access_http_send(remote, &request, wanted->file, response), "%s", url);
}

Error *registry_get(Remote *remote, const RegistryRequest *wanted, HttpResponse *response)
{
    bool is_plain = false;
    TRY(registry_is_plain(remote, &is_plain));
    const char *host = strstr(remote->url.origin, "://") + strlen("://");
    AUTO_FREE char *url = text_printf("%s://%s%s", is_plain ? "http" : "https",
                                      text_is(host, "docker.io") ? "registry-1.docker.io" : host, wanted->path);
    AUTO_FREE char *earlier = NULL;
    text_set(&earlier, remote->registry_authorization);
    TRY(send_once(remote, url, wanted, earlier, response));
    /* Registries differ in how they refuse a token that has expired, but all challenge a request that has none. */
    if (earlier && response->status >= 400 && response->status <= 403) {
        mem_drop(&remote->registry_authorization);
        TRY(send_once(remote, url, wanted, NULL, response));
    }
    AUTO(buf_drop) Buf header = {0};
    if (response->status == 401)
        TRY(log_in(remote, is_plain, response, &header));
    if (header.len > 0) {
        text_set(&remote->registry_authorization, buf_text(&header));
        TRY(send_once(remote, url, wanted, buf_text(&header), response));
    }
    return access_http_status(response, url);
}

Error *registry_test(Remote *remote)
{
    AUTO(http_response_drop) HttpResponse response = {0};
    AUTO(strlist_drop) StrList tags = {0};
    int64_t started_ms = clock_ms();
    Error *err = registry_get(remote, &(RegistryRequest){"/v2/", .max_size = MIB}, &response);
    /* GHCR refuses this request to anonymous callers, although they may pull. */
    if (error_is(err, ERR_DENIED) && !error_discard(artifact_tags(remote, "", started_ms, &tags)))
        error_drop(&err);
    return remote_record(remote, REQUEST_OCI_TEST, started_ms, err);
}
