/* Helm's own configuration files, written from Repositories. No secret is in an argument. */
#include <stdlib.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "io/roots.h"
#include "repo/charts.h"

enum { MAX_FILE_SIZE = 4 << 20 };

typedef struct {
    Repos *repos;
    HelmAccess *access;
    Arena arena;
    json_t *repositories; /* repositories.yaml's list */
    json_t *logins;       /* Docker's config.json */
    StrList anonymous;    /* registries for which we have no password */
    Buf authorities;      /* the registries' private CAs */
    StrList tls_flags;
    size_t registries, plain_registries;
    bool forces_plain, has_logins;
    const char *needs_tls; /* a registry whose password must not travel in the clear */
} Builder;

static void builder_drop(Builder *builder)
{
    arena_drop(&builder->arena);
    json_decref(builder->repositories);
    json_decref(builder->logins);
    strlist_drop(&builder->anonymous);
    strlist_drop(&builder->tls_flags);
    buf_drop(&builder->authorities);
}

static Error *write_file(Builder *builder, const char *name, Str contents, const char **path)
{
    *path = arena_printf(&builder->arena, "%s/%s", builder->access->dir, name);
    return fs_write(*path, contents, 0600);
}

static Error *add_login(Builder *builder, Remote *remote, const json_t *repository, json_t *entry)
{
    const char *user = doc_str(repository, "username"), *password = doc_str(repository, "password");
    if (remote)
        TRY(access_login(&builder->arena, remote, &user, &password));
    doc_set_nonempty(entry, "username", user);
    doc_set_nonempty(entry, "password", password);
    if (*password)
        strlist_add(&builder->access->secrets, password);
    return NULL;
}

/* An entry of repositories.yaml. */
static Error *describe(Builder *builder, Remote *remote, const json_t *repository, json_t *entry)
{
    static const char *const files[][2] = {{"tlsClientCertData", "certFile"}, {"tlsClientCertKey", "keyFile"}};
    doc_set_str(entry, "name", doc_str(repository, "name"));
    doc_set_str(entry, "url", doc_str(repository, "repo"));
    doc_set_take(entry, "insecure_skip_tls_verify", json_boolean(doc_bool(repository, "insecure")));
    doc_set_take(entry, "pass_credentials_all", json_boolean(doc_bool(repository, "passCredentials")));
    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_FREE char *name = random_hex(8);
        const char *path = "";
        if (*doc_str(repository, files[i][0]))
            TRY(write_file(builder, name, str_of(doc_str(repository, files[i][0])), &path));
        doc_set_nonempty(entry, files[i][1], path);
    }
    AUTO_FREE char *ca = remote ? repos_ca_file(builder->repos, remote->url.origin) : NULL;
    doc_set_nonempty(entry, "caFile", ca);
    return add_login(builder, remote, repository, entry);
}

/* Docker Hub's login is filed under the address that it had at first. */
static const char *login_key(const char *host)
{
    return text_list_has("docker.io,registry-1.docker.io", host) ? "https://index.docker.io/v1/" : host;
}

/* Helm has one client for all registries, so their TLS settings are flags. */
static Error *add_registry(Builder *builder, Remote *remote, const json_t *repository, const json_t *entry)
{
    const char *address = doc_str(entry, "url") + strlen("oci://");
    const char *host = arena_copy(&builder->arena, (Str){address, strcspn(address, "/")});
    bool is_plain = doc_bool(repository, "insecureOCIForceHttp");
    builder->forces_plain |= is_plain;
    if (remote)
        TRY(registry_is_plain(remote, &is_plain));
    builder->registries++;
    builder->plain_registries += is_plain;
    if (doc_get(entry, "caFile")) {
        TRY(fs_read(doc_str(entry, "caFile"), MAX_FILE_SIZE, &builder->authorities));
        buf_add_char(&builder->authorities, '\n');
    }
    if (doc_get(entry, "certFile") && doc_get(entry, "keyFile")) {
        strlist_addf(&builder->tls_flags, "--cert-file=%s", doc_str(entry, "certFile"));
        strlist_addf(&builder->tls_flags, "--key-file=%s", doc_str(entry, "keyFile"));
    }
    if (doc_bool(repository, "insecure"))
        strlist_add(&builder->tls_flags, "--insecure-skip-tls-verify");
    if (!doc_get(entry, "password")) {
        strlist_add(&builder->anonymous, login_key(host));
        return NULL;
    }
    AUTO(buf_drop) Buf encoded = {0};
    base64_encode(&encoded, str_of(arena_printf(&builder->arena, "%s:%s", doc_str(entry, "username"),
                                                doc_str(entry, "password"))));
    strlist_add(&builder->access->secrets, buf_text(&encoded));
    json_object_set_new(doc_ensure(builder->logins, "auths"), login_key(host),
                        json_pack("{s:s}", "auth", buf_text(&encoded)));
    json_object_del(doc_get(builder->logins, "credHelpers"), login_key(host));
    builder->has_logins = true;
    builder->needs_tls = is_plain ? builder->needs_tls : host;
    return NULL;
}

static Error *add_repository(Builder *builder, const json_t *repository)
{
    AUTO(remote_release) Remote *remote = NULL;
    json_auto_t *entry = json_object();
    if (builder->repos)
        TRY(remote_hold(builder->repos, repository, true, &remote));
    TRY(describe(builder, remote, repository, entry));
    if (text_starts(doc_str(repository, "repo"), "oci://"))
        return add_registry(builder, remote, repository, entry);
    json_array_append(builder->repositories, entry);
    return NULL;
}

static Error *add_flags(Builder *builder)
{
    StrList *flags = &builder->access->flags;
    if (builder->forces_plain || (builder->registries > 0 && builder->plain_registries == builder->registries)) {
        if (builder->needs_tls)
            return error_new(ERR_INVALID,
                             "one registry has insecureOCIForceHttp, which Helm applies to all: it would send the "
                             "password of %s without TLS",
                             builder->needs_tls);
        strlist_add(flags, "--plain-http");
        return NULL;
    }
    strlist_extend(flags, &builder->tls_flags);
    /* Unless it has a TLS flag, Helm 3 goes on in plain HTTP with any host that answers so. */
    if (builder->authorities.len == 0 && !builder->needs_tls)
        return NULL;
    /* The file replaces the system's roots, which a registry's storage or another registry may need. */
    const char *path = NULL;
    roots_write(&builder->authorities);
    TRY(write_file(builder, "ca.pem", buf_view(&builder->authorities), &path));
    strlist_addf(flags, "--ca-file=%s", path);
    return NULL;
}

/* The logins that this process was given. Helm itself falls back on those of DOCKER_CONFIG. */
static Error *read_inherited_logins(json_t **out)
{
    const char *path = getenv("HELM_REGISTRY_CONFIG");
    AUTO(buf_drop) Buf text = {0};
    if (!text_empty(path) && fs_exists(path))
        TRY(error_wrap(fs_read(path, MAX_FILE_SIZE, &text), "HELM_REGISTRY_CONFIG"));
    *out = str_trim(buf_view(&text)).len > 0 ? doc_load(buf_view(&text)) : json_object();
    return json_is_object(*out) ? NULL : error_new(ERR_INVALID, "HELM_REGISTRY_CONFIG: %s is not a JSON object", path);
}

/* A credsStore would hide our logins, so it is kept only as the helper of the other registries. */
static void narrow_credential_store(Builder *builder)
{
    json_t *store = doc_get(builder->logins, "credsStore");
    if (!store || !builder->has_logins)
        return;
    json_t *helpers = doc_ensure(builder->logins, "credHelpers");
    for (size_t i = 0; i < builder->anonymous.len; i++)
        if (!json_object_get(helpers, builder->anonymous.items[i]))
            json_object_set(helpers, builder->anonymous.items[i], store);
    doc_remove(builder->logins, "credsStore");
}

static Error *add_configuration(Builder *builder, const char *variable, const json_t *contents)
{
    AUTO_FREE char *text = doc_dump(contents);
    AUTO_FREE char *name = text_printf("%s.json", variable);
    const char *path = NULL;
    TRY(write_file(builder, name, str_of(text), &path));
    strlist_addf(&builder->access->env, "%s=%s", variable, path);
    return NULL;
}

void repos_helm_home(const char *home, StrList *env)
{
    static const char *const paths[][2] = {
        {"XDG_CACHE_HOME", "cache"},
        {"XDG_CONFIG_HOME", "config"},
        {"XDG_DATA_HOME", "data"},
        {"HELM_CONFIG_HOME", "config"},
        {"HELM_CACHE_HOME", "cache"},
        {"HELM_CONTENT_CACHE", "cache/content"},
        {"HELM_REPOSITORY_CACHE", HELM_INDEX_DIR},
        {"HELM_REPOSITORY_CONFIG", "config/repositories.yaml"},
    };
    for (size_t i = 0; i < COUNT(paths); i++)
        strlist_addf(env, "%s=%s/%s", paths[i][0], home, paths[i][1]);
}

Error *repos_helm_access(Repos *repos, const json_t *repositories, HelmAccess *out)
{
    AUTO(builder_drop) Builder builder = {repos, out, .repositories = json_array()};
    if (repos)
        TRY(fs_make_dirs(repos->keys_dir, 0700));
    TRY(temp_dir_new(repos ? repos->keys_dir : NULL, "helm", &out->dir));
    TRY(read_inherited_logins(&builder.logins));
    DOC_EACH(repository, repositories)
        TRY(add_repository(&builder, repository));
    TRY(add_flags(&builder));
    narrow_credential_store(&builder);
    json_auto_t *file = json_pack("{s:O}", "repositories", builder.repositories);
    TRY(add_configuration(&builder, "HELM_REPOSITORY_CONFIG", file));
    return add_configuration(&builder, "HELM_REGISTRY_CONFIG", builder.logins);
}

void repos_helm_redact(const HelmAccess *access, char *text)
{
    for (size_t i = 0; i < access->secrets.len; i++)
        access_redact(text, access->secrets.items[i]);
}

void repos_helm_access_drop(HelmAccess *access)
{
    strlist_drop(&access->env);
    strlist_drop(&access->flags);
    strlist_drop(&access->secrets);
    temp_dir_drop(&access->dir);
}
