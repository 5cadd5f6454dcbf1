#include "model/cluster.h"

#include "base/doc.h"
#include "base/hash.h"

bool cluster_is_secret(const json_t *secret)
{
    return text_is(doc_label(secret, "argocd.argoproj.io/secret-type"), "cluster");
}

static Str without_trailing_slashes(Str url)
{
    while (str_ends(url, "/"))
        url.len--;
    return url;
}

static Error *decode_data(const json_t *secret, json_t *decoded)
{
    static const char *const keys[] = {"server", "name", "project", "namespaces", "clusterResources", "config"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        AUTO(buf_drop) Buf value = {0};
        if (!base64_decode(&value, str_of(doc_key_str(doc_get(secret, "data"), keys[i]))))
            return error_new(ERR_INVALID, "%s is not base64", keys[i]);
        json_object_set_new(decoded, keys[i], doc_string(buf_view(&value)));
    }
    return NULL;
}

/* A value of the wrong type would read as absent, and so change how the cluster is reached without a word. */
static Error *check_config(const json_t *config)
{
    static const struct {
        const char *path;
        json_type type;
        const char *expected;
    } fields[] = {
        {"username", JSON_STRING, "a string"},
        {"password", JSON_STRING, "a string"},
        {"bearerToken", JSON_STRING, "a string"},
        {"proxyUrl", JSON_STRING, "a string"},
        {"disableCompression", JSON_TRUE, "true or false"},
        {"tlsClientConfig", JSON_OBJECT, "an object"},
        {"tlsClientConfig.insecure", JSON_TRUE, "true or false"},
        {"tlsClientConfig.serverName", JSON_STRING, "a string"},
        {"tlsClientConfig.caData", JSON_STRING, "a string"},
        {"tlsClientConfig.certData", JSON_STRING, "a string"},
        {"tlsClientConfig.keyData", JSON_STRING, "a string"},
        {"awsAuthConfig", JSON_OBJECT, "an object"},
        {"awsAuthConfig.clusterName", JSON_STRING, "a string"},
        {"awsAuthConfig.roleARN", JSON_STRING, "a string"},
        {"awsAuthConfig.profile", JSON_STRING, "a string"},
        {"execProviderConfig", JSON_OBJECT, "an object"},
        {"execProviderConfig.command", JSON_STRING, "a string"},
        {"execProviderConfig.args", JSON_ARRAY, "a list"},
        {"execProviderConfig.env", JSON_OBJECT, "an object"},
    };
    for (size_t i = 0; i < COUNT(fields); i++) {
        const json_t *value = doc_get(config, fields[i].path);
        if (value && (json_is_boolean(value) ? JSON_TRUE : json_typeof(value)) != fields[i].type)
            return error_new(ERR_INVALID, "config: %s must be %s", fields[i].path, fields[i].expected);
    }
    return NULL;
}

static Error *parse_config(Str text, json_t *cluster)
{
    if (str_trim(text).len == 0)
        return NULL;
    /* The parser's own message quotes the text, which holds credentials. */
    json_error_t where;
    json_auto_t *config = json_loadb(text.ptr, text.len, JSON_DECODE_ANY, &where);
    if (json_is_null(config))
        return NULL;
    if (!config)
        return error_new(ERR_INVALID, "config is not JSON (line %d, column %d)", where.line, where.column);
    if (!json_is_object(config))
        return error_new(ERR_INVALID, "config must be a JSON object");
    doc_fold_keys(config, "username,password,bearerToken,tlsClientConfig,awsAuthConfig,execProviderConfig,"
                          "disableCompression,proxyUrl");
    doc_fold_keys(doc_get(config, "tlsClientConfig"), "insecure,serverName,caData,certData,keyData");
    doc_fold_keys(doc_get(config, "awsAuthConfig"), "clusterName,roleARN,profile");
    doc_fold_keys(doc_get(config, "execProviderConfig"),
                  "command,args,env,apiVersion,installHint,provideClusterInfo,config");
    TRY(check_config(config));
    json_object_set(cluster, "config", config);
    return NULL;
}

static Error *parse_secret(const json_t *secret, json_t *cluster)
{
    json_auto_t *data = json_object();
    TRY(decode_data(secret, data));
    Str server = without_trailing_slashes(str_trim(str_of(doc_str(data, "server"))));
    if (server.len == 0)
        return error_new(ERR_INVALID, "server is missing");
    doc_set_take(cluster, "server", doc_string(server));
    doc_set_str(cluster, "name", doc_str(data, "name"));
    doc_set_nonempty(cluster, "project", doc_str(data, "project"));
    doc_set_nonempty(cluster, "id", doc_str(secret, "metadata.uid"));
    doc_set_nonempty(cluster, "secretName", doc_str(secret, "metadata.name"));
    doc_set_copy(cluster, "labels", doc_get(secret, "metadata.labels"));
    doc_set_copy(cluster, "annotations", doc_get(secret, "metadata.annotations"));
    /* It repeats the Secret's data. */
    json_object_del(doc_get(cluster, "annotations"), "kubectl.kubernetes.io/last-applied-configuration");
    AUTO(strlist_drop) StrList namespaces = strlist_split(str_of(doc_str(data, "namespaces")), ',');
    strlist_sort_unique(&namespaces);
    if (namespaces.len > 0)
        doc_set_take(cluster, "namespaces", doc_from_strlist(&namespaces));
    if (doc_is(data, "clusterResources", "true"))
        doc_set_take(cluster, "clusterResources", json_true());
    return parse_config(str_of(doc_str(data, "config")), cluster);
}

Error *cluster_from_secret(const json_t *secret, json_t **out)
{
    json_auto_t *cluster = json_object();
    TRY(error_wrap(parse_secret(secret, cluster), "cluster Secret %s", doc_str(secret, "metadata.name")));
    *out = MOVE(cluster);
    return NULL;
}

static Error *resolve_server(const json_t *clusters, Str server, bool local_enabled, json_t **out)
{
    bool local = str_is(server, CLUSTER_LOCAL_SERVER);
    if (local && !local_enabled)
        return error_new(ERR_NOT_FOUND, "cluster \"%s\" is disabled", CLUSTER_LOCAL_SERVER);
    /* Of two Secrets for one server, every shard must pick the same, in whatever order it saw them. */
    json_t *found = NULL;
    DOC_EACH(cluster, clusters)
        if (str_is(server, doc_str(cluster, "server")) &&
            (!found || strcmp(doc_str(cluster, "secretName"), doc_str(found, "secretName")) < 0))
            found = cluster;
    if (!found && !local)
        return error_new(ERR_NOT_FOUND, "cluster \"" STR_FMT "\" not found", STR_ARG(server));
    *out =
        found ? json_incref(found) : json_pack("{ss ss}", "server", CLUSTER_LOCAL_SERVER, "name", CLUSTER_LOCAL_NAME);
    return NULL;
}

Error *cluster_resolve(const json_t *clusters, const json_t *destination, bool local_enabled, json_t **out)
{
    const char *server = doc_str(destination, "server"), *name = doc_str(destination, "name");
    if (*server && *name)
        return error_new(ERR_INVALID, "application destination can't have both name and server defined: %s %s", name,
                         server);
    if (!*server && !*name)
        return error_new(ERR_INVALID, "destination server missing from app spec");
    if (*server)
        return resolve_server(clusters, without_trailing_slashes(str_of(server)), local_enabled, out);

    AUTO(strlist_drop) StrList servers = {0};
    DOC_EACH(cluster, clusters)
        if (doc_is(cluster, "name", name))
            strlist_add(&servers, doc_str(cluster, "server"));
    if (servers.len == 0 && text_is(name, CLUSTER_LOCAL_NAME))
        strlist_add(&servers, CLUSTER_LOCAL_SERVER);
    if (servers.len == 0)
        return error_new(ERR_NOT_FOUND, "there are no clusters with this name: %s", name);
    if (servers.len > 1) {
        AUTO_FREE char *all = strlist_join(&servers, " ");
        return error_new(ERR_INVALID, "there are %zu clusters with the same name: [%s]", servers.len, all);
    }
    return resolve_server(clusters, str_of(servers.items[0]), local_enabled, out);
}

bool cluster_same_access(const json_t *before, const json_t *after)
{
    static const char *const fields[] = {"server", "config", "namespaces", "clusterResources"};
    for (size_t i = 0; i < COUNT(fields); i++)
        if (!doc_equal_ignoring_empty(doc_get(before, fields[i]), doc_get(after, fields[i])))
            return false;
    const char *refresh = doc_key_str(doc_get(after, "annotations"), "argocd.argoproj.io/refresh");
    return text_empty(refresh) ||
           text_is(refresh, doc_key_str(doc_get(before, "annotations"), "argocd.argoproj.io/refresh"));
}
