#include "model/repository.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/doc.h"

typedef enum { FIELD_TEXT, FIELD_FLAG, FIELD_NUMBER } FieldType;
enum {
    SHARED = 1,   /* a template has it too */
    ACCESS = 2,   /* it decides whom we talk to, or as whom */
    IDENTITY = 4, /* a repository that has it takes nothing from a template */
};

static const struct {
    const char *name;
    FieldType type;
    unsigned traits;
    const char *other_key; /* Argo CD spells it so in a repo-creds Secret */
} fields[] = {
    {"type", FIELD_TEXT, SHARED},
    {"username", FIELD_TEXT, SHARED | ACCESS | IDENTITY},
    {"password", FIELD_TEXT, SHARED | ACCESS | IDENTITY},
    {"bearerToken", FIELD_TEXT, SHARED | ACCESS | IDENTITY},
    {"sshPrivateKey", FIELD_TEXT, SHARED | ACCESS | IDENTITY},
    {"tlsClientCertData", FIELD_TEXT, SHARED | ACCESS | IDENTITY},
    {"tlsClientCertKey", FIELD_TEXT, SHARED | ACCESS},
    {"githubAppPrivateKey", FIELD_TEXT, SHARED | ACCESS | IDENTITY},
    {"githubAppEnterpriseBaseUrl", FIELD_TEXT, SHARED | ACCESS},
    {"githubAppID", FIELD_NUMBER, SHARED | ACCESS},
    {"githubAppInstallationID", FIELD_NUMBER, SHARED | ACCESS},
    {"gcpServiceAccountKey", FIELD_TEXT, SHARED | ACCESS},
    {"useAzureWorkloadIdentity", FIELD_FLAG, SHARED | ACCESS | IDENTITY},
    {"azureServicePrincipalClientId", FIELD_TEXT, SHARED | ACCESS, "azureServicePrincipalClientID"},
    {"azureServicePrincipalClientSecret", FIELD_TEXT, SHARED | ACCESS | IDENTITY},
    {"azureServicePrincipalTenantId", FIELD_TEXT, SHARED | ACCESS, "azureServicePrincipalTenantID"},
    {"azureActiveDirectoryEndpoint", FIELD_TEXT, SHARED | ACCESS},
    {"proxy", FIELD_TEXT, SHARED | ACCESS},
    {"noProxy", FIELD_TEXT, SHARED | ACCESS},
    {"enableOCI", FIELD_FLAG, SHARED | ACCESS},
    {"insecureOCIForceHttp", FIELD_FLAG, SHARED | ACCESS},
    {"forceHttpBasicAuth", FIELD_FLAG, SHARED | ACCESS},
    {"name", FIELD_TEXT, 0},
    {"project", FIELD_TEXT, 0},
    {"insecure", FIELD_FLAG, ACCESS},
    {"insecureIgnoreHostKey", FIELD_FLAG, ACCESS},
    {"enableLfs", FIELD_FLAG, ACCESS},
    {"depth", FIELD_NUMBER, ACCESS},
};

static bool secret_is(const json_t *secret, const char *type)
{
    return text_is(doc_label(secret, "argocd.argoproj.io/secret-type"), type);
}

/* NULL if the key is absent. */
static char *secret_value(const json_t *secret, const char *key)
{
    const char *encoded = json_string_value(json_object_get(doc_get(secret, "data"), key));
    AUTO(buf_drop) Buf value = {0};
    return encoded && base64_decode(&value, str_of(encoded)) ? buf_take(&value) : NULL;
}

static Error *secret_parse(const json_t *secret, bool is_template, json_t **out)
{
    json_auto_t *result = json_object();
    AUTO_FREE char *url = secret_value(secret, "url");
    doc_set_str(result, is_template ? "url" : "repo", url ? url : "");
    for (size_t i = 0; i < COUNT(fields); i++) {
        const char *name = fields[i].name;
        AUTO_FREE char *text = secret_value(secret, name);
        if (!text && fields[i].other_key)
            text = secret_value(secret, fields[i].other_key);
        if (!text || (is_template && !(fields[i].traits & SHARED)))
            continue;
        bool flag = false;
        int64_t number = 0;
        if (fields[i].type == FIELD_TEXT)
            doc_set_nonempty(result, name, text);
        else if (fields[i].type == FIELD_FLAG && str_to_bool(str_of(text), &flag))
            doc_set_take(result, name, flag ? json_true() : NULL);
        else if (fields[i].type == FIELD_NUMBER && str_to_int(str_of(text), &number))
            doc_set_take(result, name, number ? json_integer(number) : NULL);
        else
            return error_new(ERR_INVALID, "Secret %s: %s must be %s, with no spaces or line break",
                             doc_str(secret, "metadata.name"), name,
                             fields[i].type == FIELD_FLAG ? "true or false" : "a whole number");
    }
    *out = MOVE(result);
    return NULL;
}

static bool has_credentials(const json_t *repository)
{
    for (size_t i = 0; i < COUNT(fields); i++)
        if ((fields[i].traits & IDENTITY) && !doc_is_empty(json_object_get(repository, fields[i].name)))
            return true;
    return false;
}

static void inherit_from(json_t *repository, const json_t *template)
{
    for (size_t i = 0; i < COUNT(fields); i++) {
        const char *name = fields[i].name;
        if ((fields[i].traits & SHARED) && (fields[i].type == FIELD_FLAG || doc_is_empty(doc_get(repository, name))))
            doc_set_copy(repository, name, doc_get(template, name));
    }
    doc_set_take(repository, "inheritedCreds", json_true());
}

/* From the template whose URL is the longest prefix of the repository's. */
static Error *inherit_from_secrets(json_t *repository, const json_t *secrets)
{
    if (has_credentials(repository) || json_array_size(secrets) == 0)
        return NULL;
    AUTO_FREE char *normalized = repository_normalize_url(doc_str(repository, "repo"));
    const json_t *best = NULL;
    size_t longest = 0;
    DOC_EACH(secret, secrets) {
        AUTO_FREE char *url = secret_is(secret, "repo-creds") ? secret_value(secret, "url") : NULL;
        AUTO_FREE char *prefix = url ? repository_normalize_url(url) : NULL;
        if (prefix && strlen(prefix) > longest && text_starts(normalized, prefix)) {
            best = secret;
            longest = strlen(prefix);
        }
    }
    if (!best)
        return NULL;
    json_auto_t *template = NULL;
    TRY(secret_parse(best, true, &template));
    inherit_from(repository, template);
    return NULL;
}

static const json_t *find_secret(const json_t *secrets, const char *url, const char *project)
{
    const json_t *unscoped = NULL;
    DOC_EACH(secret, secrets) {
        AUTO_FREE char *its_url = secret_is(secret, "repository") ? secret_value(secret, "url") : NULL;
        if (!its_url || !repository_same_url(its_url, url))
            continue;
        AUTO_FREE char *its_project = secret_value(secret, "project");
        if (text_is(its_project, project))
            return secret;
        if (text_empty(its_project) && !unscoped)
            unscoped = secret;
    }
    return unscoped;
}

Error *repository_lookup(const json_t *secrets, const char *url, const char *project, json_t **out)
{
    const json_t *secret = find_secret(secrets, url, project);
    json_auto_t *repository = NULL;
    if (secret) {
        TRY(secret_parse(secret, false, &repository));
    } else {
        repository = json_object();
        doc_set_str(repository, "repo", url);
    }
    TRY(inherit_from_secrets(repository, secrets));
    *out = MOVE(repository);
    return NULL;
}

json_t *repository_list(const json_t *secrets, const char *type)
{
    json_t *list = json_array();
    DOC_EACH(secret, secrets) {
        json_auto_t *repository = NULL;
        if (!secret_is(secret, "repository") || error_discard(secret_parse(secret, false, &repository)))
            continue;
        if (!doc_is(repository, "type", type) || (text_is(type, "helm") && text_empty(doc_str(repository, "name"))))
            continue;
        if (!error_discard(inherit_from_secrets(repository, secrets)))
            json_array_append(list, repository);
    }
    return list;
}

json_t *repository_list_templates(const json_t *secrets, const char *type)
{
    json_t *list = json_array();
    DOC_EACH(secret, secrets) {
        json_auto_t *template = NULL;
        if (secret_is(secret, "repo-creds") && !error_discard(secret_parse(secret, true, &template)) &&
            strcasecmp(doc_str(template, "type"), type) == 0)
            json_array_append(list, template);
    }
    return list;
}

StrList repository_project_urls(const json_t *secrets, const char *project)
{
    StrList urls = {0};
    DOC_EACH(secret, secrets) {
        AUTO_FREE char *its_project = secret_is(secret, "repository") ? secret_value(secret, "project") : NULL;
        char *url = !text_empty(its_project) && text_is(its_project, project) ? secret_value(secret, "url") : NULL;
        if (url)
            strlist_add_take(&urls, url);
    }
    return urls;
}

Digest repository_identity(const json_t *repository)
{
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    /* Not the normalised URL: a server may tell apart what that folds together. */
    sha256_add_field(hash, str_trim(str_of(doc_str(repository, "repo"))));
    for (size_t i = 0; i < COUNT(fields); i++) {
        const json_t *value = json_object_get(repository, fields[i].name);
        if (!(fields[i].traits & ACCESS) || doc_is_empty(value))
            continue;
        AUTO_FREE char *text = doc_dump(value);
        sha256_add_field(hash, str_of(fields[i].name));
        sha256_add_field(hash, str_of(text));
    }
    return sha256_finish(hash);
}

/* user@host:path or ssh://user@host/path. */
static bool is_ssh_url(const char *url)
{
    const char *rest = text_starts(url, "ssh://") ? url + strlen("ssh://") : url, *at = strrchr(rest, '@');
    return at && at[1] && strcspn(rest, "/:") >= (size_t)(at - rest);
}

static bool is_char_of(unsigned char c, const char *punctuation)
{
    return isalnum(c) || (c && strchr(punctuation, c));
}

static bool has_valid_escapes(Str text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] == '%' && (i + 2 >= text.len || !isxdigit((unsigned char)text.ptr[i + 1]) ||
                                   !isxdigit((unsigned char)text.ptr[i + 2])))
            return false;
    return true;
}

static bool is_valid_authority(Str authority)
{
    const char *at = memrchr(authority.ptr, '@', authority.len), *end = authority.ptr + authority.len;
    const char *host = at ? at + 1 : authority.ptr, *port = NULL;
    for (const char *c = host; c < end; c++) {
        if ((unsigned char)*c < 0x80 && !is_char_of((unsigned char)*c, "-_.~!$&'()*+,;=:[]<>\"%"))
            return false;
        if (*c == ':' || *c == ']')
            port = *c == ':' ? c + 1 : NULL;
    }
    return has_valid_escapes(authority) && (!port || port + strspn(port, "0123456789") == end);
}

/* Go keeps a path as written if all of it is safe, and otherwise escapes it afresh. */
static void add_path(Buf *out, Str path)
{
    bool safe = true;
    for (size_t i = 0; i < path.len; i++)
        safe &= is_char_of((unsigned char)path.ptr[i], "-_.~!$&'()*+,;=:@[]/%");
    for (size_t i = 0; i < path.len; i++) {
        unsigned char c = (unsigned char)path.ptr[i];
        if (!safe && c == '%') {
            c = (unsigned char)strtoul((char[]){path.ptr[i + 1], path.ptr[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        if (safe || is_char_of(c, "-_.~$&+,;=:@/"))
            buf_add_char(out, (char)c);
        else
            buf_printf(out, "%%%02X", c);
    }
}

/* What Go's url.Parse and String make of lower-case text. */
static bool reprint_url(Buf *out, const char *url)
{
    for (const char *c = url; *c; c++)
        if (iscntrl((unsigned char)*c))
            return false;
    size_t scheme = islower((unsigned char)*url) ? strspn(url, "abcdefghijklmnopqrstuvwxyz0123456789+-.") : 0;
    const char *path = scheme && url[scheme] == ':' ? url + scheme + 1 : url;
    if (path != url && *path != '/') {
        buf_add(out, url);
        return true;
    }
    if (path == url && memchr(url, ':', strcspn(url, "/?#")))
        return false;
    if (text_starts(path, "//")) {
        Str authority = {path + 2, strcspn(path + 2, "/?#")};
        if (!is_valid_authority(authority))
            return false;
        path = authority.ptr + authority.len;
    }
    Str path_text = {path, strcspn(path, "?#")};
    if (!has_valid_escapes(path_text))
        return false;
    buf_append(out, (Str){url, (size_t)(path - url)});
    add_path(out, path_text);
    buf_add(out, path + path_text.len);
    return true;
}

char *repository_normalize_url(const char *url)
{
    AUTO_FREE char *lower = str_dup(str_trim(str_of(url)));
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    bool is_scp = is_ssh_url(lower) && !text_starts(lower, "ssh://");
    char *colon = strchr(lower, ':');
    if (is_scp && colon)
        *colon = '/';
    if (text_ends(lower, ".git"))
        lower[strlen(lower) - strlen(".git")] = '\0';
    AUTO_FREE char *whole = text_printf("%s%s", is_scp ? "ssh://" : "", lower);
    AUTO(buf_drop) Buf printed = {0};
    if (!reprint_url(&printed, whole))
        return text_dup("");
    if (text_starts(buf_text(&printed), "ssh://"))
        buf_consume(&printed, strlen("ssh://"));
    return buf_take(&printed);
}

bool repository_same_url(const char *a, const char *b)
{
    if (text_is(a, b))
        return true;
    AUTO_FREE char *left = repository_normalize_url(a);
    AUTO_FREE char *right = repository_normalize_url(b);
    return *left && text_is(left, right);
}

char *repository_display_url(const char *url)
{
    const char *text = url ? url : "", *separator = strstr(text, "://");
    const char *start = separator ? separator + strlen("://") : text;
    const char *at = memrchr(start, '@', strcspn(start, "/"));
    /* A password with an unescaped slash makes no valid URL, but must not be shown either. */
    if (!at && separator && !is_valid_authority((Str){start, strcspn(start, "/")}))
        at = strrchr(start, '@');
    if (!at)
        return text_dup(text);
    int before = (int)(start - text);
    if (separator && !text_starts(text, "ssh://"))
        return text_printf("%.*s%s", before, text, at + 1);
    return text_printf("%.*s%s", before + (int)strcspn(start, ":@"), text, at);
}

bool revision_is_commit_prefix(const char *revision)
{
    size_t length = revision ? strspn(revision, "0123456789abcdefABCDEF") : 0;
    return length >= 7 && length <= 40 && !revision[length];
}

bool revision_is_commit(const char *revision)
{
    return revision_is_commit_prefix(revision) && strlen(revision) == 40;
}
