#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "cli/probes.h"
#include "cli/render_flags.h"
#include "io/loop.h"
#include "rpc/cmp_client.h"
#include "rpc/cmp_server.h"
#include "rpc/methods.h"
#include "rpc/repo_service.h"

#define DRAIN_MS (20 * SECOND_MS)

typedef struct {
    const char *address, *metrics_address;
    int64_t port, metrics_port;
    bool disable_tls;
    const char *tls_min_version, *tls_max_version, *tls_ciphers, *client_ca, *config_root;
    int64_t max_upload_size, max_unpacked_size, plugin_timeout_ms;
    bool list_hidden_directories;
    RenderOptions render;
} Options;

#define AT(member) offsetof(Options, member)
#define REPO_SERVER(name) "ARGOCD_REPO_SERVER_" name
#define NO_REDIS "The repo-server needs no Redis"

static const Flag serving_flags[] = {
    {"address", FLAG_TEXT, AT(address), "0.0.0.0", "Where to serve gRPC", .env = REPO_SERVER("LISTEN_ADDRESS")},
    {"port", FLAG_INT, AT(port), "8081", "Its port"},
    {"metrics-address", FLAG_TEXT, AT(metrics_address), "0.0.0.0", "Where to serve /metrics and /healthz",
     .env = REPO_SERVER("METRICS_LISTEN_ADDRESS")},
    {"metrics-port", FLAG_INT, AT(metrics_port), "8084", "Their port"},
    {"disable-tls", FLAG_BOOL, AT(disable_tls), "false", "Serve gRPC in plain text", .env = REPO_SERVER("DISABLE_TLS")},
    {"tlsminversion", FLAG_TEXT, AT(tls_min_version), "1.2", "Lowest TLS version", .env = "ARGOCD_TLS_MIN_VERSION",
     .choices = "1.2|1.3"},
    {"tlsmaxversion", FLAG_TEXT, AT(tls_max_version), "1.3", "Highest TLS version", .env = "ARGOCD_TLS_MAX_VERSION",
     .choices = "1.2|1.3"},
    {"tlsciphers", FLAG_TEXT, AT(tls_ciphers), "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
     "TLS 1.2 suites, joined by colons", .env = "ARGOCD_TLS_CIPHERS"},
    {"client-ca-path", FLAG_TEXT, AT(client_ca), "/app/config/reposerver/mtls/client-ca.crt",
     "If this file exists, callers need a certificate from its CA", .env = REPO_SERVER("CLIENT_CA_PATH")},
    {NULL, FLAG_TEXT, AT(config_root), "/app/config", "Holds reposerver/tls/tls.crt and tls.key",
     .env = "ARGOCD_APP_CONF_PATH"},
    {"streamed-manifest-max-tar-size", FLAG_SIZE, AT(max_upload_size), "100M", "Largest uploaded source",
     .env = REPO_SERVER("STREAMED_MANIFEST_MAX_TAR_SIZE")},
    {"streamed-manifest-max-extracted-size", FLAG_SIZE, AT(max_unpacked_size), "1G", "The same, unpacked",
     .env = REPO_SERVER("STREAMED_MANIFEST_MAX_EXTRACTED_SIZE")},
    {"include-hidden-directories", FLAG_BOOL, AT(list_hidden_directories), "false",
     "Show Git generators the directories that start with a dot", .env = REPO_SERVER("INCLUDE_HIDDEN_DIRECTORIES")},
    {"plugin-timeout", FLAG_DURATION, AT(plugin_timeout_ms), "10m",
     "How long a run in Argo CD's own sidecar may take; 0 is for ever"},

    {"redis", FLAG_IGNORED, 0, NULL, NO_REDIS, .env = "REDIS_SERVER"},
    {"redisdb", FLAG_IGNORED, 0, "0", NO_REDIS, .env = "REDISDB"},
    {"redis-compress", FLAG_IGNORED, 0, "gzip", NO_REDIS, .env = "REDIS_COMPRESSION"},
    {"redis-use-tls", FLAG_IGNORED, 0, "false", NO_REDIS},
    {"redis-ca-certificate", FLAG_IGNORED, 0, NULL, NO_REDIS},
    {"redis-client-certificate", FLAG_IGNORED, 0, NULL, NO_REDIS},
    {"redis-client-key", FLAG_IGNORED, 0, NULL, NO_REDIS},
    {"redis-insecure-skip-tls-verify", FLAG_IGNORED, 0, "false", NO_REDIS},
    {"sentinel", FLAG_IGNORED, 0, NULL, NO_REDIS},
    {"sentinelmaster", FLAG_IGNORED, 0, "master", NO_REDIS},
    {"default-cache-expiration", FLAG_IGNORED, 0, "24h", NO_REDIS, .env = "ARGOCD_DEFAULT_CACHE_EXPIRATION"},
    {NULL, FLAG_IGNORED, 0, "1024", "Sources are sent in larger chunks", .env = "ARGOCD_CMP_CHUNK_SIZE"},
    {NULL, FLAG_IGNORED, 0, NULL, "Credentials are lent through the environment", .env = "ARGOCD_ASK_PASS_SOCK"},
    {NULL, FLAG_IGNORED, 0, NULL, "Times are RFC 3339", .env = "ARGOCD_LOG_FORMAT_TIMESTAMP"},
    {NULL, FLAG_IGNORED, 0, "false", "There is no such histogram", .env = "ARGOCD_ENABLE_GRPC_TIME_HISTOGRAM"},
    {"otlp-address", FLAG_REFUSED, 0, NULL, "traces are not exported", .env = REPO_SERVER("OTLP_ADDRESS")},
    {"otlp-insecure", FLAG_IGNORED, 0, "true", "Traces are not exported", .env = REPO_SERVER("OTLP_INSECURE")},
    {"otlp-headers", FLAG_IGNORED, 0, NULL, "Traces are not exported", .env = "ARGOCD_REPO_OTLP_HEADERS"},
    {NULL, FLAG_IGNORED, 0, NULL, "Traces are not exported", .env = REPO_SERVER("OTLP_HEADERS")},
    {"otlp-attrs", FLAG_IGNORED, 0, NULL, "Traces are not exported", .env = REPO_SERVER("OTLP_ATTRS")},
    {0},
};

static Error *server_tls(const Options *options, SSL_CTX **out)
{
    if (options->disable_tls && fs_exists(options->client_ca))
        return error_new(ERR_USAGE, "--client-ca-path cannot be used with --disable-tls");
    if (options->disable_tls)
        return NULL;
    AUTO_FREE char *cert = path_join(options->config_root, "reposerver/tls/tls.crt");
    AUTO_FREE char *key = path_join(options->config_root, "reposerver/tls/tls.key");
    TlsServerOptions tls = {cert,
                            key,
                            options->tls_min_version,
                            options->tls_max_version,
                            options->tls_ciphers,
                            .client_ca_file = options->client_ca};
    return tls_server_new(&tls, out);
}

static Error *serve(const Options *options, SSL_CTX *tls, RepoService *service)
{
    AUTO(web_drop) Web *web = NULL;
    TRY(probes_listen(options->metrics_address, options->metrics_port, &web));

    bool bare_ipv6 = strchr(options->address, ':') && options->address[0] != '[';
    AUTO_FREE char *address = text_printf(bare_ipv6 ? "[%s]:%" PRId64 : "%s:%" PRId64, options->address, options->port);
    AUTO(grpc_server_drop) GrpcServer *grpc = NULL;
    TRY(grpc_listen(address, tls, &grpc));
    grpc_serve(grpc, repo_service_routes, service);
    grpc_serve(grpc, repo_tree_routes, service);
    grpc_serve(grpc, rpc_probe_routes, NULL);

    log_info("serving on %s %s TLS", address, tls ? "with" : "without");
    loop_wait_for_stop();
    grpc_drain(grpc, DRAIN_MS);
    return NULL;
}

static Error *repo_server_run(void *parsed, const StrList *operands)
{
    (void)operands;
    const Options *options = parsed;
    if (options->port > UINT16_MAX)
        return error_new(ERR_USAGE, "--port must be at most %d", UINT16_MAX);
    loop_catch_stop();
    AUTO(tls_drop) SSL_CTX *tls = NULL;
    TRY(server_tls(options, &tls));

    TRY(rendering_open_budget(&options->render));
    const char *temp_dir = temp_root();
    AUTO(cmp_client_drop)
    CmpClient *sidecars = cmp_client_new(&(CmpClientOptions){
        .socket_dir = cmp_socket_dir(),
        .temp_dir = temp_dir,
        .parallelism = (size_t)options->render.parallelism,
        .timeout_ms = options->plugin_timeout_ms ? options->plugin_timeout_ms : NO_TIMEOUT,
    });
    AUTO(rendering_drop) Rendering rendering = {0};
    TRY(rendering_start(&options->render, cmp_client_provider(sidecars), true, &rendering));
    RepoService service = {
        .renderer = rendering.renderer,
        .repos = rendering.repos,
        .sidecars = sidecars,
        .temp_dir = temp_dir,
        .max_upload_size = (uint64_t)options->max_upload_size,
        .max_unpacked_size = (uint64_t)options->max_unpacked_size,
        .list_hidden_directories = options->list_hidden_directories,
    };
    return serve(options, tls, &service);
}

const Command repo_server_command = {
    .name = "repo-server",
    .summary = "Fetch and render for a controller, in place of argocd-repo-server",
    .examples = "flotilla repo-server --parallelismlimit 2 --cache-dir /var/cache/flotilla\n",
    .groups = (const FlagGroup[]){{"Serving", serving_flags}, {"Rendering", render_flags, AT(render)}, {0}},
    .options_size = sizeof(Options),
    .run = repo_server_run,
    .argocd_name = "argocd-repo-server",
    .env_prefix = REPO_SERVER(""),
};
