#include "model/push.h"

#include <stdlib.h>

#include "base/hash.h"

enum { MOST_CLONE_LINKS = 8 };

static const struct {
    const char *key, *header;
    const char *hmac_prefix; /* NULL: the header is the secret itself */
} proofs[] = {
    {"webhook.github.secret", "X-Hub-Signature-256", "sha256="},
    {"webhook.gitlab.secret", "X-Gitlab-Token"},
    {"webhook.bitbucket.uuid", "X-Hook-UUID"},
    {"webhook.bitbucketserver.secret", "X-Hub-Signature", "sha256="},
    {"webhook.gogs.secret", "X-Gogs-Signature", ""},
};

static bool has_azure_login(const PushRequest *request, const json_t *secrets)
{
    const char *password = doc_key_str(secrets, "webhook.azuredevops.password");
    AUTO_FREE char *login = text_printf("%s:%s", doc_key_str(secrets, "webhook.azuredevops.username"), password);
    AUTO(buf_drop) Buf expected = {0};
    buf_printf(&expected, "Basic ");
    base64_encode(&expected, str_of(login));
    return *password && secret_equals(str_of(request->header(request->user, "Authorization")), buf_view(&expected));
}

bool push_is_signed(const PushRequest *request, const json_t *secrets)
{
    for (size_t i = 0; i < COUNT(proofs); i++) {
        const char *secret = doc_key_str(secrets, proofs[i].key), *prefix = proofs[i].hmac_prefix;
        const char *given = request->header(request->user, proofs[i].header);
        if (!*secret || !*given)
            continue;
        AUTO_FREE char *expected =
            prefix ? text_printf("%s%s", prefix, hmac_sha256_of(str_of(secret), request->body).hex) : text_dup(secret);
        if (secret_equals(str_of(given), str_of(expected)))
            return true;
    }
    return has_azure_login(request, secrets);
}

static void add_url(StrList *urls, const char *url)
{
    if (*url)
        strlist_add(urls, url);
}

StrList push_urls(const json_t *payload)
{
    static const char *const paths[] = {
        "repository.html_url",                                                                /* GitHub and Gitea */
        "repository.clone_url",          "repository.ssh_url",  "project.web_url",            /* GitLab */
        "project.git_http_url",          "project.git_ssh_url", "repository.links.html.href", /* Bitbucket Cloud */
        "resource.repository.remoteUrl",                                                      /* Azure DevOps */
    };
    StrList urls = {0};
    for (size_t i = 0; i < COUNT(paths); i++)
        add_url(&urls, doc_str(payload, paths[i]));
    DOC_EACH(link, doc_get(payload, "repository.links.clone")) /* Bitbucket Data Center */
        if (link_index < MOST_CLONE_LINKS)
            add_url(&urls, doc_str(link, "href"));
    return urls;
}
