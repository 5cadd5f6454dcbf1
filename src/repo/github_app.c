/* A GitHub App proves itself with a signed JWT, and gets a token for one installation that git uses as a password. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "repo/tokens.h"

enum { CLOCK_SKEW_S = 60, JWT_LIFE_S = 480, MAX_REPLY = 1 << 20 };

static Error *make_jwt(const json_t *repository, Buf *out)
{
    json_int_t now = clock_wall_s();
    json_auto_t *claims = json_pack("{s:I,s:I,s:o}", "iat", now - CLOCK_SKEW_S, "exp", now + JWT_LIFE_S, "iss",
                                    json_sprintf("%lld", (long long)doc_int(repository, "githubAppID")));
    if (!jwt_sign(claims, doc_str(repository, "githubAppPrivateKey"), "", out))
        return error_new(ERR_INVALID, "githubAppPrivateKey is not an unencrypted RSA key in PEM form");
    return NULL;
}

static Error *call_api(const Remote *remote, const char *method, const char *path, json_t **out)
{
    AUTO(arena_drop) Arena arena = {0};
    AUTO(buf_drop) Buf jwt = {0};
    TRY(make_jwt(remote->repository, &jwt));
    Str base = str_trim(str_of(doc_str(remote->repository, "githubAppEnterpriseBaseUrl")));
    base = base.len == 0 ? STR("https://api.github.com") : (Str){base.ptr, base.len - str_ends(base, "/")};

    HttpRequest request;
    TRY(access_http_request(&arena, remote, arena_printf(&arena, STR_FMT "%s", STR_ARG(base), path), true, &request));
    const char *headers[] = {arena_printf(&arena, "Authorization: Bearer %s", buf_text(&jwt)),
                             "Accept: application/vnd.github+json", NULL};
    request.method = method;
    request.headers = headers;
    request.username = request.password = NULL;
    request.max_bytes = MAX_REPLY;
    request.timeout_ms = remote->repos->options.request_timeout_ms;
    AUTO(http_response_drop) HttpResponse response = {0};
    TRY(access_http_send(remote, &request, NULL, &response));
    TRY(access_http_status(&response, path));
    *out = doc_load(buf_view(&response.body));
    return *out ? NULL : error_new(ERR_FAILED, "%s: the reply is not JSON", path);
}

static Error *find_installation(const Remote *remote, int64_t *id)
{
    *id = doc_int(remote->repository, "githubAppInstallationID");
    if (*id)
        return NULL;
    AUTO(strlist_drop) StrList names = strlist_split(str_of(remote->url.path), '/');
    if (names.len < 2)
        return error_new(ERR_INVALID, "githubAppInstallationID is not set, and the URL names no owner and repository");
    Str name = str_of(names.items[1]);
    name.len -= str_ends(name, ".git") ? strlen(".git") : 0;
    AUTO_FREE char *path = text_printf("/repos/%s/" STR_FMT "/installation", names.items[0], STR_ARG(name));
    json_auto_t *installation = NULL;
    TRY(call_api(remote, "GET", path, &installation));
    *id = doc_int(installation, "id");
    return NULL;
}

static Error *fetch_token(Remote *remote, const char *key, void **out)
{
    (void)key;
    int64_t installation = 0, expires_s = 0;
    TRY(find_installation(remote, &installation));
    AUTO_FREE char *path = text_printf("/app/installations/%lld/access_tokens", (long long)installation);
    json_auto_t *reply = NULL;
    TRY(call_api(remote, "POST", path, &reply));
    if (!*doc_str(reply, "token") || !time_parse(doc_str(reply, "expires_at"), &expires_s))
        return error_new(ERR_FAILED, "%s: the reply lacks a token or its expiry", path);
    *out = token_new(doc_str(reply, "token"), expires_s);
    return NULL;
}

Error *github_app_token(Remote *remote, char **out)
{
    static const Question question = TOKEN_QUESTION("GitHub App", fetch_token);
    return token_get(remote, &question, out);
}
