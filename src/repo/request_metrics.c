/* Argo CD's metrics of requests to repositories. */
#include "base/clock.h"
#include "base/metrics.h"
#include "repo/remote.h"

typedef struct {
    Metric total, duration;
} Family;

#define FAMILY(id, title)                                                                              \
    {                                                                                                  \
        {"argocd_" id "_request_total", title " requests.", METRIC_COUNTER, {"repo", "request_type"}}, \
            {"argocd_" id "_request_duration_seconds",                                                 \
             "Duration of " title " requests.",                                                        \
             METRIC_HISTOGRAM,                                                                         \
             {"repo", "request_type"},                                                                 \
             {0.1, 0.25, 0.5, 1, 2, 4, 10, 20}},                                                       \
    }
#define FAILURES(id)                                                    \
    {                                                                   \
        "argocd_" id "_fail_total", "Failed requests.", METRIC_COUNTER, \
        {                                                               \
            "repo"                                                      \
        }                                                               \
    }

static Family git = FAMILY("git", "Git"), oci = FAMILY("oci", "OCI");

static struct {
    Family *family;
    const char *type;
    Metric failures;
} requests[] = {
    [REQUEST_LS_REMOTE] = {&git, "ls-remote", FAILURES("git_lsremote")},
    [REQUEST_FETCH] = {&git, "fetch", FAILURES("git_fetch")},
    [REQUEST_OCI_EXTRACT] = {&oci, "extract", FAILURES("oci_extract")},
    [REQUEST_OCI_RESOLVE] = {&oci, "resolve-revision", FAILURES("oci_resolve_revision")},
    [REQUEST_OCI_METADATA] = {&oci, "digest-metadata", FAILURES("oci_digest_metadata")},
    [REQUEST_OCI_TAGS] = {&oci, "get-tags", FAILURES("oci_get_tags")},
    [REQUEST_OCI_TEST] = {&oci, "test-repo", FAILURES("oci_test_repo")},
};

Error *remote_record(const Remote *remote, RequestKind kind, int64_t started_ms, Error *err)
{
    if (error_is(err, ERR_CANCELLED))
        return err;
    Family *family = requests[kind].family;
    metric_add(&family->total, 1, LABELS(remote->shown, requests[kind].type));
    metric_observe(&family->duration, (double)(clock_ms() - started_ms) / 1000,
                   LABELS(remote->shown, requests[kind].type));
    if (err)
        metric_add(&requests[kind].failures, 1, LABELS(remote->shown));
    return err;
}

void remote_count_pending(const Remote *remote, int change)
{
    static Metric pending = {
        "argocd_repo_pending_request_total", "Requests that wait for a repository.", METRIC_GAUGE, {"repo"}};
    metric_add(&pending, change, LABELS(remote->shown));
}
