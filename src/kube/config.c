#include "kube/config.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/yaml.h"
#include "kube/server_url.h"
#include "model/cluster.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"
#define MAX_KUBECONFIG_BYTES (16 * MIB)

/* Each is also the key of its merged entries: {"clusters": {"name": {...}}, ...}. */
static const struct {
    const char *list, *item;
} sections[] = {{"clusters", "cluster"}, {"users", "user"}, {"contexts", "context"}};

static void make_absolute(json_t *entry, const char *field, const char *dir)
{
    const char *path = doc_str(entry, field);
    if (!*path || *path == '/')
        return;
    AUTO_FREE char *cwd = *dir == '/' ? NULL : getcwd(NULL, 0);
    AUTO_FREE char *base = cwd ? path_join(cwd, dir) : text_dup(dir);
    AUTO_FREE char *absolute = path_join(base, path);
    doc_set_str(entry, field, absolute);
}

static void resolve_paths(json_t *entry, const char *dir)
{
    static const char *const fields[] = {"certificate-authority", "client-certificate", "client-key", "tokenFile"};
    for (size_t i = 0; i < COUNT(fields); i++)
        make_absolute(entry, fields[i], dir);
    if (strchr(doc_str(entry, "exec.command"), '/'))
        make_absolute(entry, "exec.command", dir);
}

char *kube_config_text(const json_t *value)
{
    return !value || json_is_string(value) ? text_dup(json_string_value(value)) : doc_dump(value);
}

static Error *merge_document(json_t *merged, const json_t *file, const char *dir)
{
    if (!json_is_object(file) && !json_is_null(file))
        return error_new(ERR_INVALID, "it is not a mapping with clusters, users and contexts");
    for (size_t i = 0; i < COUNT(sections); i++) {
        const json_t *list = doc_get(file, sections[i].list);
        if (list && !json_is_array(list))
            return error_new(ERR_INVALID, "%s must be a list", sections[i].list);
        json_t *known = doc_ensure(merged, sections[i].list);
        DOC_EACH(named, list) {
            AUTO_FREE char *name = kube_config_text(doc_get(named, "name"));
            const json_t *entry = doc_get(named, sections[i].item);
            if (entry && !json_is_object(entry))
                return error_new(ERR_INVALID, "%s \"%s\" must be a mapping", sections[i].item, name);
            if (json_object_get(known, name))
                continue;
            json_t *copy = entry ? json_deep_copy(entry) : json_object();
            resolve_paths(copy, dir);
            json_object_set_new(known, name, copy);
        }
    }
    AUTO_FREE char *current = kube_config_text(doc_get(file, "current-context"));
    if (!doc_get(merged, "current-context"))
        doc_set_nonempty(merged, "current-context", current);
    return NULL;
}

static Error *merge_file(json_t *merged, const char *path)
{
    AUTO(buf_drop) Buf text = {0};
    TRY(error_wrap(fs_read(path, MAX_KUBECONFIG_BYTES, &text), "kubeconfig"));
    json_auto_t *file = NULL;
    AUTO_FREE char *dir = path_dir(path);
    Error *err = yamldoc_parse(buf_view(&text), &file);
    return error_wrap(err ? err : merge_document(merged, file, dir), "kubeconfig %s", path);
}

/* Only a file that the flag names has to exist. */
static Error *merge_files(json_t *merged, const char *flag, StrList *searched)
{
    if (!text_empty(flag)) {
        strlist_add(searched, flag);
        return merge_file(merged, flag);
    }
    *searched = strlist_split(str_of(getenv("KUBECONFIG")), ':');
    if (searched->len == 0 && !text_empty(getenv("HOME")))
        strlist_addf(searched, "%s/.kube/config", getenv("HOME"));
    for (size_t i = 0; i < searched->len; i++)
        if (fs_exists(searched->items[i]))
            TRY(merge_file(merged, searched->items[i]));
    return NULL;
}

/* Copies into *out the entry that the flag names, else the one that `from` names; an empty one if neither does. */
static Error *pick(const json_t *merged, const char *list, const char *flag, const json_t *from, const char *field,
                   json_t **out)
{
    AUTO_FREE char *name = text_empty(flag) ? kube_config_text(doc_get(from, field)) : text_dup(flag);
    const json_t *entry = json_object_get(doc_get(merged, list), name);
    if (!entry && *name)
        return error_new(ERR_INVALID, "the kubeconfig's %s have none named \"%s\"", list, name);
    *out = entry ? json_deep_copy(entry) : json_object();
    return NULL;
}

static void override(json_t *entry, const char *field, const char *value, const char *displaced)
{
    if (text_empty(value))
        return;
    doc_set_str(entry, field, value);
    if (displaced)
        doc_remove(entry, displaced);
}

static void apply_overrides(KubeConfig *config, const KubeOverrides *flags)
{
    json_t *cluster = config->cluster, *user = config->user;
    override(cluster, "server", flags->server, NULL);
    override(cluster, "tls-server-name", flags->tls_server_name, NULL);
    override(cluster, "proxy-url", flags->proxy_url, NULL);
    override(cluster, "certificate-authority", flags->certificate_authority, "certificate-authority-data");
    if (!text_empty(flags->certificate_authority))
        doc_remove(cluster, "insecure-skip-tls-verify");
    if (flags->insecure_skip_tls_verify)
        doc_set_take(cluster, "insecure-skip-tls-verify", json_true());
    if (flags->disable_compression)
        doc_set_take(cluster, "disable-compression", json_true());
    override(user, "token", flags->token, "tokenFile");
    override(user, "client-certificate", flags->client_certificate, "client-certificate-data");
    override(user, "client-key", flags->client_key, "client-key-data");
    override(user, "username", flags->username, NULL);
    override(user, "password", flags->password, NULL);
    override(user, "as", flags->as, NULL);
    override(user, "as-uid", flags->as_uid, NULL);
    if (flags->as_groups.len > 0)
        doc_set_take(user, "as-groups", doc_from_strlist(&flags->as_groups));
    if (!text_empty(flags->token)) {
        doc_remove(user, "exec");
        doc_remove(user, "auth-provider");
    }
    resolve_paths(cluster, ".");
    resolve_paths(user, ".");
    if (!text_empty(flags->namespace))
        text_set(&config->namespace, flags->namespace);
    config->request_timeout_ms = flags->request_timeout_ms;
}

static bool use_service_account(KubeConfig *config)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    if (text_empty(host) || text_empty(port) || !fs_exists(SERVICE_ACCOUNT "token"))
        return false;
    AUTO_FREE char *server =
        strchr(host, ':') ? text_printf("https://[%s]:%s", host, port) : text_printf("https://%s:%s", host, port);
    doc_set_str(config->cluster, "server", server);
    doc_set_str(config->cluster, "certificate-authority", SERVICE_ACCOUNT "ca.crt");
    doc_set_str(config->user, "tokenFile", SERVICE_ACCOUNT "token");
    AUTO(buf_drop) Buf name = {0};
    if (!text_empty(getenv("POD_NAMESPACE")))
        buf_add(&name, getenv("POD_NAMESPACE"));
    else
        error_discard(fs_read(SERVICE_ACCOUNT "namespace", KIB, &name));
    if (text_empty(config->namespace)) {
        free(config->namespace);
        config->namespace = str_dup(str_trim(buf_view(&name)));
    }
    return true;
}

static Error *check_base64(const json_t *entry, const char *field)
{
    AUTO(buf_drop) Buf decoded = {0};
    if (!base64_decode(&decoded, str_of(doc_str(entry, field))))
        return error_new(ERR_INVALID, "%s is not base64", field);
    return NULL;
}

static Error *finish(KubeConfig *config)
{
    TRY(kube_server_url_settle(config->cluster, config->user));
    const json_t *user = config->user;
    if (doc_get(user, "auth-provider"))
        return error_new(ERR_INVALID, "auth-provider is not supported: use an exec credential plugin");
    if (doc_get(user, "exec") && !*doc_str(user, "exec.command"))
        return error_new(ERR_INVALID, "exec has no command");
    if (doc_is(user, "exec.interactiveMode", "Always"))
        return error_new(ERR_INVALID, "exec.interactiveMode Always is not supported: the command gets no terminal");
    bool has_cert = *doc_str(user, "client-certificate") || *doc_str(user, "client-certificate-data");
    bool has_key = *doc_str(user, "client-key") || *doc_str(user, "client-key-data");
    if (has_cert != has_key)
        return error_new(ERR_INVALID, "a client certificate and its key must be given together");
    TRY(check_base64(config->cluster, "certificate-authority-data"));
    TRY(check_base64(user, "client-certificate-data"));
    TRY(check_base64(user, "client-key-data"));
    if (text_empty(config->namespace))
        text_set(&config->namespace, "default");
    return NULL;
}

Error *kube_config_load(const KubeOverrides *overrides, KubeConfig **out)
{
    const KubeOverrides *flags = overrides ? overrides : &(KubeOverrides){0};
    json_auto_t *merged = json_object();
    json_auto_t *context = NULL;
    AUTO(strlist_drop) StrList searched = {0};
    AUTO(kube_config_drop) KubeConfig *config = NEW(KubeConfig);
    TRY(merge_files(merged, flags->kubeconfig, &searched));
    AUTO_FREE char *files = strlist_join(&searched, ", ");
    Error *err = pick(merged, "contexts", flags->context, merged, "current-context", &context);
    err = err ? err : pick(merged, "clusters", flags->cluster, context, "cluster", &config->cluster);
    err = err ? err : pick(merged, "users", flags->user, context, "user", &config->user);
    TRY(error_wrap(err, "%s", files));
    config->namespace = kube_config_text(doc_get(context, "namespace"));

    bool has_server = *doc_str(config->cluster, "server") || !text_empty(flags->server);
    /* A kubeconfig that has clusters but selects none is a mistake, and the pod's own cluster is no safe guess. */
    if (!has_server && json_object_size(doc_get(merged, "clusters")) > 0)
        return error_new(ERR_INVALID, "%s selects no cluster with a server: set current-context or pass --context",
                         files);
    if (!has_server && !use_service_account(config))
        return error_new(ERR_NOT_FOUND,
                         "no cluster is configured%s%s, and this is not a pod with a service account: set KUBECONFIG "
                         "or pass --kubeconfig",
                         *files ? " in " : "", files);
    apply_overrides(config, flags);
    TRY(error_wrap(finish(config), "kubeconfig %s", files));
    *out = MOVE(config);
    return NULL;
}

static json_t *aws_command(const json_t *aws)
{
    json_t *args = json_pack("[sss]", "aws", "--cluster-name", doc_str(aws, "clusterName"));
    static const char *const optional[][2] = {{"roleARN", "--role-arn"}, {"profile", "--profile"}};
    for (size_t i = 0; i < COUNT(optional); i++) {
        if (!*doc_str(aws, optional[i][0]))
            continue;
        json_array_append_new(args, json_string(optional[i][1]));
        json_array_append(args, doc_get(aws, optional[i][0]));
    }
    return json_pack("{ss ss so}", "apiVersion", "client.authentication.k8s.io/v1beta1", "command", "argocd-k8s-auth",
                     "args", args);
}

static json_t *provider_command(const json_t *provider)
{
    json_t *exec = json_deep_copy(provider), *env = json_array(), *value;
    const char *name;
    json_object_foreach(doc_get(provider, "env"), name, value)
        json_array_append_new(env, json_pack("{ss sO}", "name", name, "value", value));
    doc_set_take(exec, "env", env);
    return exec;
}

static json_t *plain_credentials(const json_t *access)
{
    json_t *user = json_object();
    doc_set_nonempty(user, "username", doc_str(access, "username"));
    doc_set_nonempty(user, "password", doc_str(access, "password"));
    doc_set_nonempty(user, "token", doc_str(access, "bearerToken"));
    return user;
}

static void configure_remote(KubeConfig *config, const json_t *cluster)
{
    const json_t *access = doc_get(cluster, "config"), *tls = doc_get(access, "tlsClientConfig");
    config->cluster = json_pack("{ss sb}", "server", doc_str(cluster, "server"), "insecure-skip-tls-verify",
                                doc_bool(tls, "insecure"));
    doc_set_nonempty(config->cluster, "tls-server-name", doc_str(tls, "serverName"));
    doc_set_nonempty(config->cluster, "certificate-authority-data", doc_str(tls, "caData"));
    if (doc_get(access, "awsAuthConfig"))
        config->user = json_pack("{so}", "exec", aws_command(doc_get(access, "awsAuthConfig")));
    else if (doc_get(access, "execProviderConfig"))
        config->user = json_pack("{so}", "exec", provider_command(doc_get(access, "execProviderConfig")));
    else
        config->user = plain_credentials(access);
    doc_set_nonempty(config->user, "client-certificate-data", doc_str(tls, "certData"));
    doc_set_nonempty(config->user, "client-key-data", doc_str(tls, "keyData"));
}

Error *kube_config_for_cluster(const json_t *cluster, const KubeConfig *local, KubeConfig **out)
{
    const json_t *access = doc_get(cluster, "config");
    AUTO(kube_config_drop) KubeConfig *config = NEW(KubeConfig);
    if (doc_is(cluster, "server", CLUSTER_LOCAL_SERVER)) {
        json_auto_t *own = plain_credentials(access);
        config->cluster = json_deep_copy(local->cluster);
        config->user = json_deep_copy(json_object_size(own) > 0 ? own : local->user);
        config->namespace = text_dup(local->namespace);
    } else {
        configure_remote(config, cluster);
    }
    config->request_timeout_ms = local->request_timeout_ms;
    override(config->cluster, "proxy-url", doc_str(access, "proxyUrl"), NULL);
    if (doc_bool(access, "disableCompression"))
        doc_set_take(config->cluster, "disable-compression", json_true());
    TRY(error_wrap(finish(config), "cluster Secret %s", doc_str(cluster, "secretName")));
    *out = MOVE(config);
    return NULL;
}

const char *kube_config_server(const KubeConfig *config)
{
    return doc_str(config->cluster, "server");
}

void kube_config_drop(KubeConfig **config)
{
    KubeConfig *self = MOVE(*config);
    if (!self)
        return;
    json_decref(self->cluster);
    json_decref(self->user);
    free(self->namespace);
    free(self);
}
