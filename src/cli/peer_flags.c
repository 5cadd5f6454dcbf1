#include "cli/peer_flags.h"

#include <errno.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/fs.h"
#include "io/web.h"

#define AT(member) offsetof(PeerOptions, member)
#define CONTROLLER(name) "ARGOCD_APPLICATION_CONTROLLER_" name
#define STOCK_CONTROLLER "argocd-application-controller"

const Flag peer_flags[] = {
    {"repo-server", FLAG_TEXT, AT(repo_server), DEFAULT_REPO_SERVER, "Address of the repo-server",
     .env = CONTROLLER("REPO_SERVER")},
    {"repo-server-timeout-seconds", FLAG_INT, AT(repo_server_timeout_s), "60",
     "How long one call to it may take; 0 is for ever", .env = CONTROLLER("REPO_SERVER_TIMEOUT_SECONDS")},
    {"repo-server-plaintext", FLAG_BOOL, AT(repo_server_plaintext), "false", "Speak to it without TLS",
     .env = CONTROLLER("REPO_SERVER_PLAINTEXT")},
    {"repo-server-strict-tls", FLAG_BOOL, AT(repo_server_strict_tls), "false",
     "Verify its certificate against controller/tls under the configuration root",
     .env = CONTROLLER("REPO_SERVER_STRICT_TLS")},
    {"repo-server-ca-cert-path", FLAG_TEXT, AT(repo_server_ca), NULL,
     "Verify its certificate against this file instead", .env = CONTROLLER("REPO_SERVER_CA_CERT_PATH")},
    {"repo-server-client-cert-path", FLAG_TEXT, AT(repo_server_cert), "/app/config/reposerver/mtls/client.crt",
     "Certificate to show to it, if the file exists", .env = CONTROLLER("REPO_SERVER_CLIENT_CERT_PATH")},
    {"repo-server-client-cert-key-path", FLAG_TEXT, AT(repo_server_key), "/app/config/reposerver/mtls/client.key",
     "That certificate's key", .env = CONTROLLER("REPO_SERVER_CLIENT_CERT_KEY_PATH")},
    {NULL, FLAG_TEXT, AT(config_root), "/app/config", "The configuration root", .env = "ARGOCD_APP_CONF_PATH"},
    {"redis", FLAG_TEXT, AT(redis), NULL, "Address of the Redis that Argo CD's UI reads, or none",
     .env = "REDIS_SERVER"},
    {"redisdb", FLAG_INT, AT(redis_database), "0", "Redis database", .env = "REDISDB"},
    {"redis-compress", FLAG_TEXT, AT(redis_compress), "gzip", "Must equal argocd-server's", .env = "REDIS_COMPRESSION",
     .choices = "gzip|none"},
    {"sentinel", FLAG_LIST, AT(sentinels), NULL, "Address of a Redis sentinel, which displaces --redis"},
    {"sentinelmaster", FLAG_TEXT, AT(sentinel_master), "master", "The sentinels' name for the master"},
    {"redis-use-tls", FLAG_BOOL, AT(redis_tls), "false", "Speak to Redis with TLS"},
    {"redis-ca-certificate", FLAG_TEXT, AT(redis_ca), NULL, "Verify Redis against this file, not the system's roots"},
    {"redis-client-certificate", FLAG_TEXT, AT(redis_cert), NULL, "Certificate to show to Redis"},
    {"redis-client-key", FLAG_TEXT, AT(redis_key), NULL, "Its key"},
    {"redis-insecure-skip-tls-verify", FLAG_BOOL, AT(redis_skip_verify), "false", "Do not verify Redis"},
    {"app-state-cache-expiration", FLAG_DURATION, AT(app_lifetime_ms), "1h",
     "How long entries in Redis outlive the controller", .env = "ARGOCD_APP_STATE_CACHE_EXPIRATION"},
    {"default-cache-expiration", FLAG_DURATION, AT(default_lifetime_ms), "24h", "The same, if that is 0",
     .env = "ARGOCD_DEFAULT_CACHE_EXPIRATION"},
    {NULL, FLAG_IGNORED, 0, "3", "Redis is tried until it answers", .env = "REDIS_RETRY_COUNT"},
    {NULL, FLAG_IGNORED, 0, "0", "A tree is one entry", .env = "ARGOCD_APPLICATION_TREE_SHARD_SIZE"},
    {0},
};

static Error *check_address(const char *flag, const char *address)
{
    AUTO_FREE char *host = NULL;
    int port = 0;
    Error *err = error_wrap(address_parse(address, &host, &port), "%s", flag);
    if (err)
        err->kind = ERR_USAGE;
    return err;
}

static Error *repo_server_tls(const PeerOptions *options, SSL_CTX **out)
{
    static const char *const names[] = {"tls.crt", "ca.crt"};
    AUTO(strlist_drop) StrList roots = {0};
    bool ca_is_named = !text_empty(options->repo_server_ca);
    if (ca_is_named)
        strlist_add(&roots, options->repo_server_ca);
    for (size_t i = 0; i < COUNT(names) && !ca_is_named; i++) {
        AUTO_FREE char *path = text_printf("%s/controller/tls/%s", options->config_root, names[i]);
        if (fs_exists(path))
            strlist_add(&roots, path);
    }
    if (options->repo_server_strict_tls && roots.len == 0)
        return error_new(ERR_INVALID, "--repo-server-strict-tls: %s/controller/tls has neither tls.crt nor ca.crt",
                         options->config_root);
    if (text_empty(options->repo_server_cert) != text_empty(options->repo_server_key))
        return error_new(ERR_USAGE,
                         "--repo-server-client-cert-path and --repo-server-client-cert-key-path go together");
    TlsClientOptions tls = {.verify = options->repo_server_strict_tls || ca_is_named,
                            .ca_files = &roots,
                            .cert_file = fs_exists(options->repo_server_cert) ? options->repo_server_cert : NULL,
                            .key_file = options->repo_server_key,
                            .http2 = true};
    return error_wrap(tls_client_new(&tls, out), "repo-server");
}

Error *peer_repo_client_new(const PeerOptions *options, ManifestSource **out)
{
    /* gRPC's own way to write an address that is looked up in DNS, as all of ours are. */
    const char *address = options->repo_server;
    if (text_starts(address, "dns:///"))
        address += strlen("dns:///");
    TRY(check_address("--repo-server", address));
    SSL_CTX *tls = NULL;
    if (!options->repo_server_plaintext)
        TRY(repo_server_tls(options, &tls));
    *out = repo_client_new(address, tls, MIN(options->repo_server_timeout_s, INT32_MAX) * SECOND_MS);
    return NULL;
}

static Error *read_logins(Arena *arena, RedisOptions *redis)
{
    const struct {
        const char **value, *variable, *file;
    } logins[] = {
        {&redis->username, "REDIS_USERNAME", "auth_username"},
        {&redis->password, "REDIS_PASSWORD", "auth"},
        {&redis->sentinel_username, "REDIS_SENTINEL_USERNAME", "sentinel_username"},
        {&redis->sentinel_password, "REDIS_SENTINEL_PASSWORD", "sentinel_auth"},
    };
    const char *dir = getenv("REDIS_CREDS_DIR_PATH");
    if (!text_empty(dir) && !fs_is_dir(dir))
        return error_new(ERR_INVALID, "REDIS_CREDS_DIR_PATH: %s is not a directory", dir);
    for (size_t i = 0; i < COUNT(logins); i++) {
        *logins[i].value = getenv(logins[i].variable);
        if (text_empty(dir))
            continue;
        AUTO_FREE char *path = path_join(dir, logins[i].file);
        AUTO(buf_drop) Buf text = {0};
        if (fs_exists(path))
            TRY(fs_read(path, 64 * KIB, &text));
        *logins[i].value = arena_copy(arena, str_trim(buf_view(&text)));
    }
    return NULL;
}

static Error *redis_tls(const PeerOptions *options, SSL_CTX **out)
{
    if (!options->redis_tls) {
        if (!text_empty(options->redis_ca) || !text_empty(options->redis_cert) || !text_empty(options->redis_key))
            return error_new(ERR_USAGE, "Redis certificates are given without --redis-use-tls");
        return NULL;
    }
    if (text_empty(options->redis_cert) != text_empty(options->redis_key))
        return error_new(ERR_USAGE, "--redis-client-certificate and --redis-client-key go together");
    AUTO(strlist_drop) StrList roots = strlist_of(options->redis_ca);
    TlsClientOptions tls = {!options->redis_skip_verify, text_empty(options->redis_ca) ? NULL : &roots,
                            options->redis_cert, options->redis_key};
    return error_wrap(tls_client_new(&tls, out), "Redis");
}

/* The stock manifests name no Redis, and count on the default. */
static const char *redis_address(const PeerOptions *options)
{
    if (!text_empty(options->redis))
        return text_is(options->redis, "none") ? NULL : options->redis;
    bool stock_pod = text_is(program_invocation_short_name, STOCK_CONTROLLER) ||
                     text_is(getenv("ARGOCD_BINARY_NAME"), STOCK_CONTROLLER);
    return stock_pod ? "argocd-redis:6379" : NULL;
}

Error *peer_app_cache_new(const PeerOptions *options, AppCacheLost *on_lost, void *user, AppCache **out)
{
    const int64_t shortest_lifetime_ms = 10 * SECOND_MS;
    AppCacheOptions cache = {
        .redis = {.address = redis_address(options),
                  .sentinels = &options->sentinels,
                  .master = options->sentinel_master,
                  .database = options->redis_database},
        .gzip = text_is(options->redis_compress, "gzip"),
        .lifetime_ms = MAX(options->app_lifetime_ms ? options->app_lifetime_ms : options->default_lifetime_ms,
                           shortest_lifetime_ms),
        .on_lost = on_lost,
        .user = user,
    };
    *out = NULL;
    if (!cache.redis.address && options->sentinels.len == 0)
        return NULL;
    for (size_t i = 0; i < options->sentinels.len; i++)
        TRY(check_address("--sentinel", options->sentinels.items[i]));
    if (options->sentinels.len == 0)
        TRY(check_address("--redis", cache.redis.address));
    AUTO(arena_drop) Arena arena = {0};
    TRY(read_logins(&arena, &cache.redis));
    TRY(redis_tls(options, &cache.redis.tls));
    *out = app_cache_new(&cache);
    return NULL;
}
