#include "repo/tokens.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "io/proxy.h"

enum { RENEW_BEFORE_S = 600, MAX_REPLY = 1 << 20 };

typedef struct {
    char *text;
    int64_t expires_s;
} Token;

void *token_new(const char *text, int64_t expires_s)
{
    Token *token = NEW(Token);
    *token = (Token){text_dup(text), expires_s};
    return token;
}

void token_free(void *token)
{
    free(((Token *)token)->text);
    free(token);
}

bool token_is_current(const void *token)
{
    return clock_wall_s() + RENEW_BEFORE_S < ((const Token *)token)->expires_s;
}

Error *token_get(Remote *remote, const Question *question, char **out)
{
    void *token = NULL;
    TRY(error_wrap(remote_ask(remote, question, "", (Freshness){.failure_after_ms = clock_ms()}, &token), "%s",
                   question->name));
    *out = text_dup(((const Token *)token)->text);
    return NULL;
}

Error *token_call(const Remote *remote, HttpRequest *request, json_t **reply)
{
    AUTO(url_drop) Url url = {0};
    TRY(error_wrap(url_parse(request->url, &url), "the token service"));
    if (!text_is(url.scheme, "https") && !host_is_loopback(url.host))
        return error_new(ERR_INVALID, "the token service %s does not use HTTPS", url.origin);
    request->follow_redirects = false;
    request->max_bytes = MAX_REPLY;
    request->timeout_ms = remote->repos->options.request_timeout_ms;
    AUTO(http_response_drop) HttpResponse response = {0};
    TRY(error_wrap(access_http_send(remote, request, NULL, &response), "%s", url.origin));
    json_auto_t *body = doc_load(buf_view(&response.body));
    /* The description beside the code may quote what was sent, so only the code is shown. */
    if (response.status / 100 == 4 && response.status != 429 && *doc_str(body, "error"))
        return error_new(ERR_DENIED, "%s: authentication required: %.40s (HTTP %d)", url.origin, doc_str(body, "error"),
                         response.status);
    TRY(access_http_status(&response, url.origin));
    *reply = MOVE(body);
    return NULL;
}

Error *token_post_form(const Remote *remote, const char *url, const char *const *fields, json_t **reply)
{
    AUTO(buf_drop) Buf form = {0};
    for (; *fields; fields += 2) {
        if (!*fields[1])
            continue;
        buf_printf(&form, "%s%s=", form.len ? "&" : "", fields[0]);
        buf_add_url_escaped(&form, str_of(fields[1]));
    }
    AUTO(arena_drop) Arena arena = {0};
    AUTO(url_drop) Url service = {0};
    HttpRequest request;
    TRY(error_wrap(url_parse(url, &service), "the token service"));
    TRY(access_http_request(&arena, remote, url, false, &request));
    /* `insecure` speaks of the repository, and not of whoever issues its tokens. */
    request.tls.insecure &= url_same_host(&service, &remote->url);
    request.method = "POST";
    request.headers = (const char *const[]){"Content-Type: application/x-www-form-urlencoded", NULL};
    request.body = buf_view(&form);
    return token_call(remote, &request, reply);
}

Error *token_from_reply(const json_t *reply, void **out)
{
    int64_t life_s = doc_int(reply, "expires_in");
    if (!*doc_str(reply, "access_token"))
        return error_new(ERR_FAILED, "the token service gave no access_token");
    if (!life_s && !str_to_int(str_of(doc_str(reply, "expires_in")), &life_s))
        life_s = 0;
    *out = token_new(doc_str(reply, "access_token"), clock_wall_s() + MIN(life_s, INT32_MAX));
    return NULL;
}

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

bool jwt_sign(const json_t *claims, const char *pem, const char *key_id, Buf *out)
{
    json_auto_t *header = json_pack("{s:s,s:s}", "alg", "RS256", "typ", "JWT");
    doc_set_nonempty(header, "kid", key_id);
    AUTO_FREE char *header_text = doc_dump(header);
    AUTO_FREE char *claims_text = doc_dump(claims);
    add_base64url(out, str_of(header_text));
    buf_add_char(out, '.');
    add_base64url(out, str_of(claims_text));
    AUTO(buf_drop) Buf signature = {0};
    if (!sign(pem, buf_view(out), &signature))
        return false;
    buf_add_char(out, '.');
    add_base64url(out, buf_view(&signature));
    return true;
}
