#include "io/http_options.h"

#include <openssl/ssl.h>
#include <strings.h>

#include "base/version.h"
#include "io/proxy.h"
#include "io/roots.h"
#include "io/url_parts.h"

enum { CONNECT_TIMEOUT_MS = 15000, KEEPALIVE_IDLE_S = 15, KEEPALIVE_INTERVAL_S = 10 };

static void add_header(HttpHandle *handle, const char *line)
{
    handle->headers = curl_slist_append(handle->headers, line);
}

/* curl verifies the URL's host, so the name to verify goes into the URL, and the real host is where it connects. */
static Error *set_url_with_server_name(HttpHandle *handle, const char *text, const char *server_name)
{
    AUTO(parsed_url_drop) CURLU *url = curl_url();
    if (curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
        return error_new(ERR_INVALID, "the URL is malformed");
    AUTO_FREE char *host = parsed_url_part(url, CURLUPART_HOST, 0);
    AUTO_FREE char *port = parsed_url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    if (curl_url_set(url, CURLUPART_HOST, server_name, 0) != CURLUE_OK)
        return error_new(ERR_INVALID, "the TLS server name \"%s\" is not a host name", server_name);
    AUTO_FREE char *renamed = parsed_url_part(url, CURLUPART_URL, 0);
    AUTO_FREE char *route = text_printf("%s:%s:%s:%s", server_name, port, host, port);
    AUTO_FREE char *host_header = text_printf("Host: %s:%s", host, port);
    add_header(handle, host_header);
    handle->connect_to = curl_slist_append(NULL, route);
    curl_easy_setopt(handle->curl, CURLOPT_CONNECT_TO, handle->connect_to);
    curl_easy_setopt(handle->curl, CURLOPT_URL, renamed);
    return NULL;
}

static void set_blob(CURL *curl, CURLoption option, Str pem)
{
    struct curl_blob blob = {(void *)pem.ptr, pem.len, CURL_BLOB_COPY};
    if (pem.len > 0)
        curl_easy_setopt(curl, option, &blob);
}

static CURLcode use_system_roots(CURL *curl, void *context, void *user)
{
    (void)curl, (void)user;
    SSL_CTX_set1_cert_store(context, roots_store());
    return CURLE_OK;
}

static void set_tls(CURL *curl, const HttpTls *tls)
{
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    set_blob(curl, CURLOPT_CAINFO_BLOB, tls->ca);
    set_blob(curl, CURLOPT_SSLCERT_BLOB, tls->cert);
    set_blob(curl, CURLOPT_SSLKEY_BLOB, tls->key);
    curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    if (tls->ca.len == 0 && !tls->insecure)
        curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, use_system_roots);
    if (tls->insecure) {
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    }
}

static void set_method(HttpHandle *handle, const HttpRequest *request)
{
    const char *method = request->method ? request->method : "GET";
    if (text_is(method, "HEAD")) {
        curl_easy_setopt(handle->curl, CURLOPT_NOBODY, 1L);
        return;
    }
    if (request->body.len > 0 || text_is(method, "POST") || text_is(method, "PUT")) {
        curl_easy_setopt(handle->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        curl_easy_setopt(handle->curl, CURLOPT_COPYPOSTFIELDS, request->body.len ? request->body.ptr : "");
        curl_easy_setopt(handle->curl, CURLOPT_UPLOAD_BUFFERSIZE, 16384L);
        add_header(handle, "Expect:");
    }
    if (!text_is(method, "GET") && !text_is(method, "POST"))
        curl_easy_setopt(handle->curl, CURLOPT_CUSTOMREQUEST, method);
}

static void set_transport(CURL *curl, const HttpRequest *request, bool secure)
{
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2TLS);
    curl_easy_setopt(curl, CURLOPT_PIPEWAIT, (long)secure);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_IDLE_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_INTERVAL_S);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                     (long)(request->timeout_ms > 0 ? request->timeout_ms : HTTP_DEFAULT_TIMEOUT_MS));
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    AUTO_FREE char *proxy = proxy_for_url(request->url, request->proxy, request->no_proxy);
    curl_easy_setopt(curl, CURLOPT_PROXY, proxy);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    if (request->compress)
        curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
}

Error *http_handle_init(HttpHandle *handle, const HttpRequest *request)
{
    bool secure = strncasecmp(request->url, "https://", strlen("https://")) == 0;
    if (!secure && strncasecmp(request->url, "http://", strlen("http://")) != 0)
        return error_new(ERR_INVALID, "the URL does not start with http:// or https://");
    CURL *curl = handle->curl = curl_easy_init();
    if (!curl)
        return error_new(ERR_FAILED, "libcurl could not be initialised");
    for (const char *const *line = request->headers; line && *line; line++) {
        if (strpbrk(*line, "\r\n"))
            return error_new(ERR_INVALID, "the header %.*s holds a line break", (int)strcspn(*line, ":\r\n"), *line);
        add_header(handle, *line);
    }
    if (secure && !text_empty(request->tls.server_name))
        TRY(set_url_with_server_name(handle, request->url, request->tls.server_name));
    else
        curl_easy_setopt(curl, CURLOPT_URL, request->url);
    if (!text_empty(request->username) || !text_empty(request->password)) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, request->username ? request->username : "");
        curl_easy_setopt(curl, CURLOPT_PASSWORD, request->password ? request->password : "");
    }
    set_method(handle, request);
    set_tls(curl, &request->tls);
    set_transport(curl, request, secure);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "flotilla/" FLOTILLA_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, handle->headers);
    return NULL;
}

void http_handle_drop(HttpHandle *handle)
{
    curl_easy_cleanup(MOVE(handle->curl));
    curl_slist_free_all(MOVE(handle->headers));
    curl_slist_free_all(MOVE(handle->connect_to));
}

char *http_handle_redirect(const HttpHandle *handle)
{
    char *target = NULL;
    curl_easy_getinfo(handle->curl, CURLINFO_REDIRECT_URL, &target);
    return target ? text_dup(target) : NULL;
}

static char *origin_of(const char *text)
{
    AUTO(parsed_url_drop) CURLU *url = curl_url();
    curl_url_set(url, CURLUPART_URL, text, 0);
    AUTO_FREE char *scheme = parsed_url_part(url, CURLUPART_SCHEME, 0);
    AUTO_FREE char *host = parsed_url_part(url, CURLUPART_HOST, 0);
    AUTO_FREE char *port = parsed_url_part(url, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    return text_printf("%s://%s:%s", scheme, host, port);
}

bool http_redirect_keeps_login(const char *from, const char *to)
{
    AUTO_FREE char *before = origin_of(from);
    AUTO_FREE char *after = origin_of(to);
    AUTO_FREE char *secured = text_printf("https%s", strchr(before, ':'));
    return strcasecmp(before, after) == 0 || strcasecmp(secured, after) == 0;
}
