#include "kube/server_url.h"

#include <curl/curl.h>

#include "base/doc.h"

static void url_drop(CURLU **url)
{
    curl_url_cleanup(*url);
}

static void part_drop(char **part)
{
    curl_free(*part);
}

/* client-go chooses https only if something about TLS is set. Credentials also count here, as they need it. */
static const char *implied_scheme(const json_t *cluster, const json_t *user)
{
    static const char *const tls[] = {"certificate-authority", "certificate-authority-data",
                                      "insecure-skip-tls-verify"};
    json_auto_t *nobody = json_object();
    bool secure = !doc_equal_ignoring_empty(user, nobody);
    for (size_t i = 0; i < COUNT(tls); i++)
        secure |= !doc_is_empty(doc_get(cluster, tls[i]));
    return secure ? "https://" : "http://";
}

static void move_login(CURLU *url, json_t *user)
{
    AUTO(part_drop) char *name = NULL;
    AUTO(part_drop) char *password = NULL;
    curl_url_get(url, CURLUPART_USER, &name, CURLU_URLDECODE);
    curl_url_get(url, CURLUPART_PASSWORD, &password, CURLU_URLDECODE);
    if (name && !*doc_str(user, "username") && !*doc_str(user, "token") && !*doc_str(user, "tokenFile")) {
        doc_set_str(user, "username", name);
        doc_set_nonempty(user, "password", password);
    }
    curl_url_set(url, CURLUPART_USER, NULL, 0);
    curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
}

Error *kube_server_url_settle(json_t *cluster, json_t *user)
{
    const char *written = doc_str(cluster, "server");
    Str address = str_trim((Str){written, strcspn(written, "?#")});
    AUTO_FREE char *whole =
        text_printf("%s" STR_FMT, str_contains(address, "://") ? "" : implied_scheme(cluster, user), STR_ARG(address));
    if (strncasecmp(whole, "https://", strlen("https://")) != 0 &&
        strncasecmp(whole, "http://", strlen("http://")) != 0)
        return error_new(ERR_INVALID, "server must be an https:// or http:// URL");
    AUTO(url_drop) CURLU *url = curl_url();
    CURLUcode code = curl_url_set(url, CURLUPART_URL, whole, 0);
    if (code != CURLUE_OK)
        return error_new(ERR_INVALID, "server is not a URL: %s", curl_url_strerror(code));
    move_login(url, user);

    AUTO(part_drop) char *path = NULL;
    AUTO(part_drop) char *origin = NULL;
    curl_url_get(url, CURLUPART_PATH, &path, 0);
    curl_url_set(url, CURLUPART_PATH, NULL, 0);
    curl_url_get(url, CURLUPART_URL, &origin, 0);
    AUTO(buf_drop) Buf server = {0};
    AUTO(strlist_drop) StrList segments = strlist_split(str_of(path), '/');
    buf_append(&server, (Str){origin, strlen(origin) - text_ends(origin, "/")});
    for (size_t i = 0; i < segments.len; i++)
        buf_printf(&server, "/%s", segments.items[i]);
    doc_set_str(cluster, "server", buf_text(&server));
    return NULL;
}
