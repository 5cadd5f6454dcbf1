#include "cli/controller_flags.h"

#include <limits.h>
#include <unistd.h>

#include "base/log.h"
#include "budget/container.h"
#include "budget/pass_budget.h"
#include "health/health.h"
#include "sync/deletion.h"

#define AT(member) offsetof(ControllerFlags, member)
#define ARGOCD(name) "ARGOCD_APPLICATION_CONTROLLER_" name
#define GO_ONLY "Tunes Go or its libraries"
#define OWN_SHARDING "Shards find each other through Leases; see --shard-by"

const Flag controller_flags[] = {
    {"shard-name", FLAG_TEXT, AT(options.shard_name), NULL, "This shard's name (default: the host name)"},
    {"shard-by", FLAG_TEXT, AT(options.shard_by), "application", "What stays together on one shard",
     .choices = "application|project|cluster"},
    {"lease-duration", FLAG_DURATION, AT(options.lease_ms), "10s", "How long a silent shard keeps its Applications"},
    {"shadow", FLAG_BOOL, AT(options.shadow), "false", "Write nothing, and report where we disagree with Argo CD"},
    {"max-prune", FLAG_TEXT, AT(max_prune), NULL,
     "An automated sync that would delete more objects waits for a person; off holds no mass deletion (default: those "
     "of over half of an Application and over 10 objects are held)"},
    {"memory-limit", FLAG_SIZE, AT(options.memory_limit), "0",
     "Memory that the controller keeps within; 0 is the container's limit, or half of that for `up`"},
    {"health-scripts", FLAG_TEXT, AT(health_scripts), NULL,
     "Directory of Lua health checks, laid out as Argo CD's resource_customizations"},
    {"dashboard-address", FLAG_TEXT, AT(dashboard_address), NULL,
     "HOST:PORT of the read-only dashboard (default: off)"},
    {"webhook-address", FLAG_TEXT, AT(webhook_address), NULL,
     "HOST:PORT at which a Git host reports pushes, to /api/webhook (default: off)"},
    {"webhook-allow-unsigned", FLAG_BOOL, AT(webhook_allow_unsigned), "false",
     "Take those reports without a valid signature too"},
    {"metrics-address", FLAG_TEXT, AT(metrics_address), "0.0.0.0", "Where to serve /metrics, /healthz and /readyz"},
    {"metrics-port", FLAG_INT, AT(metrics_port), "8082", "Their port"},
    {"metrics-application-labels", FLAG_LIST, AT(options.metrics.app_labels), NULL,
     "Labels to export in argocd_app_labels"},
    {"metrics-application-conditions", FLAG_LIST, AT(options.metrics.app_conditions), NULL,
     "Conditions to export in argocd_app_condition"},
    {"metrics-cluster-labels", FLAG_LIST, AT(options.metrics.cluster_labels), NULL,
     "Labels to export in argocd_cluster_labels"},
    {"application-namespaces", FLAG_LIST, AT(options.app_namespaces), NULL,
     "Further namespaces that hold Applications, as globs or /regex/", .env = "ARGOCD_APPLICATION_NAMESPACES"},
    {"app-resync", FLAG_DURATION, AT(options.resync_ms), "120s", "Time between polls of a repository; 0 is never",
     .env = "ARGOCD_RECONCILIATION_TIMEOUT"},
    {"app-resync-jitter", FLAG_DURATION, AT(options.resync_jitter_ms), "60s", "Longest random delay added to that",
     .env = "ARGOCD_RECONCILIATION_JITTER"},
    {"app-hard-resync", FLAG_DURATION, AT(options.hard_resync_ms), "0",
     "Time between renders that bypass the cache; 0 is never", .env = "ARGOCD_HARD_RECONCILIATION_TIMEOUT"},
    {"repo-error-grace-period-seconds", FLAG_DURATION, AT(options.repo_error_grace_ms), "180s",
     "How long a repository may be out of reach before a poll reports it",
     .env = "ARGOCD_REPO_ERROR_GRACE_PERIOD_SECONDS"},
    {"status-processors", FLAG_INT, AT(options.workers), "20", "Applications worked on at once",
     .env = ARGOCD("STATUS_PROCESSORS")},
    {"self-heal-timeout-seconds", FLAG_DURATION, AT(options.self_heal.fixed_ms), "0",
     "Fixed time between self-heals, if the backoff is 0", .env = ARGOCD("SELF_HEAL_TIMEOUT_SECONDS")},
    {"self-heal-backoff-timeout-seconds", FLAG_DURATION, AT(options.self_heal.initial_ms), "2s",
     "Time before a second self-heal", .env = ARGOCD("SELF_HEAL_BACKOFF_TIMEOUT_SECONDS")},
    {"self-heal-backoff-factor", FLAG_INT, AT(options.self_heal.factor), "3", "By how much that grows",
     .env = ARGOCD("SELF_HEAL_BACKOFF_FACTOR")},
    {"self-heal-backoff-cap-seconds", FLAG_DURATION, AT(options.self_heal.cap_ms), "300s", "And up to what",
     .env = ARGOCD("SELF_HEAL_BACKOFF_CAP_SECONDS")},
    {"sync-timeout", FLAG_DURATION, AT(options.sync_timeout_ms), "0",
     "Time after which a sync is terminated; 0 is never", .env = ARGOCD("SYNC_TIMEOUT")},
    {"sync-wave-delay", FLAG_DURATION, AT(options.wave_delay_ms), "2s", "Pause after each wave but the last",
     .env = "ARGOCD_SYNC_WAVE_DELAY"},
    {"persist-resource-health", FLAG_BOOL, AT(options.persist_resource_health), "false",
     "Write each resource's health into the Application, as is done anyway without Redis",
     .env = ARGOCD("PERSIST_RESOURCE_HEALTH")},
    {"server-side-diff-enabled", FLAG_BOOL, AT(options.server_side_diff), "false",
     "Compare through a server-side dry run", .env = ARGOCD("SERVER_SIDE_DIFF")},
    {"enable-k8s-event", FLAG_LIST, AT(options.event_reasons), "all", "Reasons of the Events to send, or all, or none",
     .env = "ARGOCD_ENABLE_K8S_EVENT"},

    {"hydrator-enabled", FLAG_REFUSED, 0, "false", "there is no source hydrator; keep Argo CD's controller for it",
     .env = "ARGOCD_HYDRATOR_ENABLED"},
    {"otlp-address", FLAG_REFUSED, 0, NULL, "traces are not exported", .env = ARGOCD("OTLP_ADDRESS")},
    {"commit-server", FLAG_IGNORED, 0, NULL, "Only for the hydrator", .env = ARGOCD("COMMIT_SERVER")},
    {"hydration-processors", FLAG_IGNORED, 0, NULL, "Only for the hydrator", .env = ARGOCD("HYDRATION_PROCESSORS")},
    {"otlp-insecure", FLAG_IGNORED, 0, "true", "Only for traces", .env = ARGOCD("OTLP_INSECURE")},
    {"otlp-headers", FLAG_IGNORED, 0, NULL, "Only for traces", .env = ARGOCD("OTLP_HEADERS")},
    {"otlp-attrs", FLAG_IGNORED, 0, NULL, "Only for traces", .env = ARGOCD("OTLP_ATTRS")},
    {"operation-processors", FLAG_IGNORED, 0, NULL, "A waiting operation holds no worker",
     .env = ARGOCD("OPERATION_PROCESSORS")},
    {"kubectl-parallelism-limit", FLAG_IGNORED, 0, NULL, "Concurrency adapts to the API server",
     .env = ARGOCD("KUBECTL_PARALLELISM_LIMIT")},
    {"self-heal-backoff-cooldown-seconds", FLAG_IGNORED, 0, NULL, "Unused by Argo CD too",
     .env = ARGOCD("SELF_HEAL_BACKOFF_COOLDOWN_SECONDS")},
    {"ignore-normalizer-jq-execution-timeout-seconds", FLAG_IGNORED, 0, NULL, "The limit is fixed",
     .env = "ARGOCD_IGNORE_NORMALIZER_JQ_TIMEOUT"},
    {"metrics-cache-expiration", FLAG_IGNORED, 0, NULL, "Series go with their Application",
     .env = ARGOCD("METRICS_CACHE_EXPIRATION")},
    {"sharding-method", FLAG_IGNORED, 0, NULL, OWN_SHARDING, .env = "ARGOCD_CONTROLLER_SHARDING_ALGORITHM"},
    {"dynamic-cluster-distribution-enabled", FLAG_IGNORED, 0, "false", OWN_SHARDING,
     .env = "ARGOCD_ENABLE_DYNAMIC_CLUSTER_DISTRIBUTION"},
    {NULL, FLAG_IGNORED, 0, NULL, OWN_SHARDING, .env = "ARGOCD_CONTROLLER_REPLICAS"},
    {NULL, FLAG_IGNORED, 0, NULL, OWN_SHARDING, .env = "ARGOCD_CONTROLLER_SHARD"},
    {"gloglevel", FLAG_IGNORED, 0, NULL, GO_ONLY},
    {"wq-bucket-size", FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "WORKQUEUE_BUCKET_SIZE"},
    {"wq-bucket-qps", FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "WORKQUEUE_BUCKET_QPS"},
    {"wq-cooldown-ns", FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "WORKQUEUE_FAILURE_COOLDOWN_NS"},
    {"wq-basedelay-ns", FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "WORKQUEUE_BASE_DELAY_NS"},
    {"wq-maxdelay-ns", FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "WORKQUEUE_MAX_DELAY_NS"},
    {"wq-backoff-factor", FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "WORKQUEUE_BACKOFF_FACTOR"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_K8S_CLIENT_QPS"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_K8S_CLIENT_BURST"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_K8S_CLIENT_MAX_IDLE_CONNECTIONS"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_K8S_TCP_TIMEOUT"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_K8S_TCP_KEEPALIVE"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_K8S_TCP_IDLE_TIMEOUT"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_K8S_TLS_HANDSHAKE_TIMEOUT"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_K8SCLIENT_RETRY_MAX"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_K8SCLIENT_RETRY_BASE_BACKOFF"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_CLUSTER_CACHE_BATCH_EVENTS_PROCESSING"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_CLUSTER_CACHE_EVENTS_PROCESSING_INTERVAL"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_CLUSTER_CACHE_RESYNC_DURATION"},
    {NULL, FLAG_IGNORED, 0, NULL, GO_ONLY, .env = "ARGOCD_CLUSTER_CACHE_LIST_PAGE_SIZE"},
    {0},
};

static Error *use_health_scripts(const char *dir)
{
    if (*dir)
        TRY(error_wrap(health_scripts_use(dir), "--health-scripts"));
    if (health_scripts_count() == 0)
        log_warn("no Lua health scripts: custom resources are judged by their conditions alone, unless argocd-cm has a "
                 "script; see --health-scripts");
    return NULL;
}

Error *controller_flags_finish(ControllerFlags *flags, bool beside_renders)
{
    static char host_name[HOST_NAME_MAX + 1];
    ControllerOptions *options = &flags->options;
    bool is_off = text_is(flags->max_prune, "off");
    options->max_prune = is_off ? MAX_PRUNE_OFF : MAX_PRUNE_DEFAULT;
    if (*flags->max_prune && !is_off &&
        (!str_to_int(str_of(flags->max_prune), &options->max_prune) || options->max_prune < 0))
        return error_new(ERR_USAGE, "--max-prune: \"%s\" is not a whole number, 0 or more, nor \"off\"",
                         flags->max_prune);
    if (options->workers == 0)
        return error_new(ERR_USAGE, "--status-processors must be at least 1");
    if (options->shadow && *flags->webhook_address)
        return error_new(ERR_USAGE, "--webhook-address is not for --shadow, which writes nothing");
    if (options->memory_limit == 0)
        options->memory_limit = MAX(container_memory() / (beside_renders ? 2 : 1), SMALLEST_MEMORY_LIMIT);
    if (options->memory_limit < SMALLEST_MEMORY_LIMIT)
        return error_new(ERR_USAGE, "--memory-limit must be at least %dMi", SMALLEST_MEMORY_LIMIT >> 20);
    if (flags->metrics_port > UINT16_MAX)
        return error_new(ERR_USAGE, "--metrics-port must be at most %d", UINT16_MAX);
    if (!*options->shard_name) {
        if (gethostname(host_name, sizeof host_name - 1) != 0)
            return error_errno("no --shard-name, and no host name");
        options->shard_name = host_name;
    }
    log_set_shard(options->shard_name);
    return use_health_scripts(flags->health_scripts);
}
