/* A GitHub App proves itself with a signed JWT, and gets a token for one installation that git uses as a password. */
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "repo/access.h"

enum { CLOCK_SKEW_S = 60, JWT_LIFE_S = 480, RENEW_BEFORE_S = 600, MAX_REPLY = 1 << 20 };

typedef struct {
    char *text;
    int64_t expires_s;
} Token;

static void add_base64url(Buf *out, Str data)
{
    AUTO(buf_drop) Buf standard = {0};
    base64_encode(&standard, data);
    for (const char *c = buf_text(&standard); *c && *c != '='; c++)
        buf_add_char(out, (char)(*c == '+' ? '-' : *c == '/' ? '_' : *c));
}

static bool sign(const char *pem, Str message, Buf *signature)
{
    BIO *source = BIO_new_mem_buf(pem, -1);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, "");
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t length = key ? (size_t)EVP_PKEY_get_size(key) : 0;
    bool done = key && EVP_PKEY_is_a(key, "RSA") && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                EVP_DigestSign(context, (unsigned char *)buf_reserve(signature, length), &length,
                               (const unsigned char *)message.ptr, message.len) == 1;
    if (done)
        buf_resize(signature, length);
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(source);
    ERR_clear_error();
    return done;
}

static Error *make_jwt(const json_t *repository, Buf *out)
{
    long long now = clock_wall_s();
    AUTO_FREE char *claims = text_printf("{\"iat\":%lld,\"exp\":%lld,\"iss\":\"%lld\"}", now - CLOCK_SKEW_S,
                                         now + JWT_LIFE_S, (long long)doc_int(repository, "githubAppID"));
    add_base64url(out, STR("{\"alg\":\"RS256\",\"typ\":\"JWT\"}"));
    buf_add_char(out, '.');
    add_base64url(out, str_of(claims));
    AUTO(buf_drop) Buf signature = {0};
    if (!sign(doc_str(repository, "githubAppPrivateKey"), buf_view(out), &signature))
        return error_new(ERR_INVALID, "githubAppPrivateKey is not an unencrypted RSA key in PEM form");
    buf_add_char(out, '.');
    add_base64url(out, buf_view(&signature));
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
    TRY(http_send(NULL, &request, &response));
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
    Token *token = NEW(Token);
    *token = (Token){text_dup(doc_str(reply, "token")), expires_s};
    *out = token;
    return NULL;
}

static void release_token(void *token)
{
    free(((Token *)token)->text);
    free(token);
}

static bool is_current(const void *token)
{
    return clock_wall_s() < ((const Token *)token)->expires_s - RENEW_BEFORE_S;
}

Error *github_app_token(Remote *remote, char **out)
{
    static const Question question = {"token", fetch_token, release_token, .keep_ms = HOUR_MS, .is_usable = is_current};
    void *token = NULL;
    TRY(error_wrap(remote_ask(remote, &question, "", (Freshness){.failure_after_ms = clock_ms()}, &token),
                   "GitHub App"));
    *out = text_dup(((const Token *)token)->text);
    return NULL;
}
