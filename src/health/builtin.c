#include "health/builtin.h"

#include <inttypes.h>

#include "base/doc.h"
#include "health/conventions.h"
#include "health/result.h"

#define ROLLOUT "Waiting for rollout to finish: "
#define V1_CONDITIONS_ANNOTATION "autoscaling.alpha.kubernetes.io/conditions"

static bool is_unobserved(const json_t *live)
{
    return doc_int(live, "metadata.generation") > doc_int(live, "status.observedGeneration");
}

/* Replica counts are 32-bit in the API, which keeps their differences from overflowing here. */
static int64_t count_at(const json_t *live, const char *path)
{
    return (int32_t)doc_int(live, path);
}

static Health deployment_health(const json_t *live)
{
    int64_t wanted = count_at(live, "spec.replicas"), existing = count_at(live, "status.replicas");
    int64_t updated = count_at(live, "status.updatedReplicas"), available = count_at(live, "status.availableReplicas");
    if (doc_bool(live, "spec.paused"))
        return health_of(HEALTH_SUSPENDED, "Deployment is paused");
    if (is_unobserved(live))
        return health_of(HEALTH_PROGRESSING, ROLLOUT "observed deployment generation less than desired generation");
    if (doc_is(health_condition(live, "Progressing"), "reason", "ProgressDeadlineExceeded"))
        return health_of(HEALTH_DEGRADED, "Deployment \"%s\" exceeded its progress deadline",
                         doc_str(live, "metadata.name"));
    if (updated < wanted)
        return health_of(HEALTH_PROGRESSING, ROLLOUT "%" PRId64 " out of %" PRId64 " new replicas have been updated...",
                         updated, wanted);
    if (existing > updated)
        return health_of(HEALTH_PROGRESSING, ROLLOUT "%" PRId64 " old replicas are pending termination...",
                         existing - updated);
    if (available < updated)
        return health_of(HEALTH_PROGRESSING, ROLLOUT "%" PRId64 " of %" PRId64 " updated replicas are available...",
                         available, updated);
    return (Health){HEALTH_HEALTHY};
}

static Health stateful_set_health(const json_t *live)
{
    int64_t wanted = count_at(live, "spec.replicas"), ready = count_at(live, "status.readyReplicas");
    int64_t updated = count_at(live, "status.updatedReplicas");
    const json_t *strategy = doc_get(live, "spec.updateStrategy");
    if (doc_int(live, "status.observedGeneration") == 0 || is_unobserved(live))
        return health_of(HEALTH_PROGRESSING, "Waiting for statefulset spec update to be observed...");
    if (ready < wanted)
        return health_of(HEALTH_PROGRESSING, "Waiting for %" PRId64 " pods to be ready...", wanted - ready);
    if (doc_is(strategy, "type", "RollingUpdate") && doc_get(strategy, "rollingUpdate")) {
        int64_t due = wanted - count_at(strategy, "rollingUpdate.partition");
        if (doc_get(strategy, "rollingUpdate.partition") && updated < due)
            return health_of(HEALTH_PROGRESSING,
                             "Waiting for partitioned roll out to finish: %" PRId64 " out of %" PRId64
                             " new pods have been updated...",
                             updated, due);
        return health_of(HEALTH_HEALTHY, "partitioned roll out complete: %" PRId64 " new pods have been updated...",
                         updated);
    }
    if (doc_is(strategy, "type", "OnDelete"))
        return health_of(HEALTH_HEALTHY, "statefulset has %" PRId64 " ready pods", ready);
    const char *current = doc_str(live, "status.currentRevision"), *next = doc_str(live, "status.updateRevision");
    if (!text_is(current, next))
        return health_of(HEALTH_PROGRESSING,
                         "waiting for statefulset rolling update to complete %" PRId64 " pods at revision %s...",
                         updated, next);
    return health_of(HEALTH_HEALTHY, "statefulset rolling update complete %" PRId64 " pods at revision %s...",
                     count_at(live, "status.currentReplicas"), current);
}

static Health daemon_set_health(const json_t *live)
{
    const char *name = doc_str(live, "metadata.name");
    int64_t wanted = count_at(live, "status.desiredNumberScheduled");
    int64_t updated = count_at(live, "status.updatedNumberScheduled");
    int64_t available = count_at(live, "status.numberAvailable");
    if (is_unobserved(live))
        return health_of(HEALTH_PROGRESSING, ROLLOUT "observed daemon set generation less than desired generation");
    if (doc_is(live, "spec.updateStrategy.type", "OnDelete"))
        return health_of(HEALTH_HEALTHY, "daemon set %" PRId64 " out of %" PRId64 " new pods have been updated",
                         updated, wanted);
    if (updated < wanted)
        return health_of(HEALTH_PROGRESSING,
                         "Waiting for daemon set \"%s\" rollout to finish: %" PRId64 " out of %" PRId64
                         " new pods have been updated...",
                         name, updated, wanted);
    if (available < wanted)
        return health_of(HEALTH_PROGRESSING,
                         "Waiting for daemon set \"%s\" rollout to finish: %" PRId64 " of %" PRId64
                         " updated pods are available...",
                         name, available, wanted);
    return (Health){HEALTH_HEALTHY};
}

static Health replica_set_health(const json_t *live)
{
    int64_t wanted = count_at(live, "spec.replicas"), available = count_at(live, "status.availableReplicas");
    const json_t *failure = health_condition(live, "ReplicaFailure");
    if (is_unobserved(live))
        return health_of(HEALTH_PROGRESSING, ROLLOUT "observed replica set generation less than desired generation");
    if (doc_is(failure, "status", "True"))
        return health_of(HEALTH_DEGRADED, "%s", doc_str(failure, "message"));
    if (available < wanted)
        return health_of(HEALTH_PROGRESSING, ROLLOUT "%" PRId64 " out of %" PRId64 " new replicas are available...",
                         available, wanted);
    return (Health){HEALTH_HEALTHY};
}

static Health stuck_containers_health(const json_t *pod)
{
    AUTO(strlist_drop) StrList messages = {0};
    DOC_EACH(container, doc_get(pod, "status.containerStatuses")) {
        const char *reason = doc_str(container, "state.waiting.reason");
        if (text_starts(reason, "Err") || text_ends(reason, "Error") || text_ends(reason, "BackOff"))
            strlist_add(&messages, doc_str(container, "state.waiting.message"));
    }
    AUTO_FREE char *joined = strlist_join(&messages, ", ");
    return health_of(messages.len > 0 ? HEALTH_DEGRADED : HEALTH_NONE, "%s", joined);
}

static Health failed_pod_health(const json_t *pod)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};
    if (*doc_str(pod, "status.message"))
        return health_of(HEALTH_DEGRADED, "%s", doc_str(pod, "status.message"));
    for (size_t i = 0; i < COUNT(lists); i++)
        DOC_EACH(container, doc_get(pod, lists[i])) {
            const json_t *end = doc_get(container, "state.terminated");
            if (*doc_str(end, "message"))
                return health_of(HEALTH_DEGRADED, "%s", doc_str(end, "message"));
            if (doc_is(end, "reason", "OOMKilled"))
                return health_of(HEALTH_DEGRADED, "OOMKilled");
            if (doc_int(end, "exitCode") != 0)
                return health_of(HEALTH_DEGRADED, "container \"%s\" failed with exit code %" PRId64,
                                 doc_str(container, "name"), doc_int(end, "exitCode"));
        }
    return (Health){HEALTH_DEGRADED};
}

static HealthStatus running_pod_status(const json_t *pod)
{
    const char *policy = doc_str(pod, "spec.restartPolicy");
    if (!text_is(policy, "Always")) /* such a Pod is meant to finish, as a hook is */
        return text_is(policy, "OnFailure") || text_is(policy, "Never") ? HEALTH_PROGRESSING : HEALTH_UNKNOWN;
    if (doc_is(health_condition(pod, "Ready"), "status", "True"))
        return HEALTH_HEALTHY;
    DOC_EACH(container, doc_get(pod, "status.containerStatuses"))
        if (doc_get(container, "lastState.terminated"))
            return HEALTH_DEGRADED;
    return HEALTH_PROGRESSING;
}

typedef struct {
    const char *phase;
    HealthStatus status;
} PhaseRow;

static HealthStatus status_by_phase(const json_t *live, const PhaseRow *rows)
{
    for (; rows->phase; rows++)
        if (text_is(doc_str(live, "status.phase"), rows->phase))
            return rows->status;
    return HEALTH_UNKNOWN;
}

static Health pod_health(const json_t *live)
{
    static const PhaseRow phases[] = {{"Pending", HEALTH_PROGRESSING}, {"Succeeded", HEALTH_HEALTHY}, {0}};
    if (doc_is(live, "spec.restartPolicy", "Always")) {
        Health stuck = stuck_containers_health(live);
        if (stuck.status != HEALTH_NONE)
            return stuck;
    }
    if (doc_is(live, "status.phase", "Failed"))
        return failed_pod_health(live);
    bool running = doc_is(live, "status.phase", "Running");
    return health_of(running ? running_pod_status(live) : status_by_phase(live, phases), "%s",
                     doc_str(live, "status.message"));
}

static Health job_health(const json_t *live)
{
    const char *failure = NULL, *outcome = NULL;
    bool suspended = false;
    DOC_EACH(condition, doc_get(live, "status.conditions")) {
        bool is_suspension = doc_is(condition, "type", "Suspended");
        if (doc_is(condition, "type", "Failed"))
            failure = doc_str(condition, "message");
        else if (is_suspension || doc_is(condition, "type", "Complete"))
            outcome = doc_str(condition, "message");
        suspended = suspended || (is_suspension && doc_is(condition, "status", "True"));
    }
    if (failure)
        return health_of(HEALTH_DEGRADED, "%s", failure);
    if (suspended)
        return (Health){HEALTH_SUSPENDED};
    return outcome ? health_of(HEALTH_HEALTHY, "%s", outcome) : (Health){HEALTH_PROGRESSING};
}

static Health ingress_health(const json_t *live)
{
    bool has_address = json_array_size(doc_get(live, "status.loadBalancer.ingress")) > 0;
    return (Health){has_address ? HEALTH_HEALTHY : HEALTH_PROGRESSING};
}

static Health service_health(const json_t *live)
{
    return doc_is(live, "spec.type", "LoadBalancer") ? ingress_health(live) : (Health){HEALTH_HEALTHY};
}

static Health claim_health(const json_t *live)
{
    static const PhaseRow phases[] = {
        {"Bound", HEALTH_HEALTHY}, {"Pending", HEALTH_PROGRESSING}, {"Lost", HEALTH_DEGRADED}, {0}};
    return (Health){status_by_phase(live, phases)};
}

/* An autoscaler is also inactive, on purpose, for a target that was scaled to zero. */
static bool autoscaler_fails(const json_t *condition)
{
    const char *reason = doc_str(condition, "reason");
    bool failure = text_starts(reason, "Failed") || text_starts(reason, "Invalid");
    if (doc_is(condition, "type", "ScalingActive"))
        return failure || (doc_is(condition, "status", "False") && !text_is(reason, "ScalingDisabled"));
    return failure && doc_is(condition, "type", "AbleToScale");
}

static Health autoscaler_health(const json_t *live)
{
    const json_t *conditions = doc_get(live, "status.conditions");
    const char *annotation = doc_annotation(live, V1_CONDITIONS_ANNOTATION);
    json_auto_t *annotated = NULL;
    if (doc_is(live, "apiVersion", "autoscaling/v1")) {
        Error *err = annotation ? doc_parse(str_of(annotation), &annotated) : NULL;
        if (err)
            return health_failure(error_wrap(err, "annotation " V1_CONDITIONS_ANNOTATION));
        conditions = annotated;
    }
    DOC_EACH(condition, conditions)
        if (autoscaler_fails(condition))
            return health_of(HEALTH_DEGRADED, "%s", doc_str(condition, "message"));
    DOC_EACH(condition, conditions)
        if (text_list_has("AbleToScale,ScalingLimited", doc_str(condition, "type")) &&
            doc_is(condition, "status", "True"))
            return health_of(HEALTH_HEALTHY, "%s", doc_str(condition, "message"));
    return health_of(HEALTH_PROGRESSING, "Waiting to Autoscale");
}

static Health api_service_health(const json_t *live)
{
    const json_t *available = health_condition(live, "Available");
    if (!available)
        return health_of(HEALTH_PROGRESSING, "Waiting to be processed");
    return health_of(doc_is(available, "status", "True") ? HEALTH_HEALTHY : HEALTH_PROGRESSING, "%s: %s",
                     doc_str(available, "reason"), doc_str(available, "message"));
}

static Health definition_health(const json_t *live)
{
    static const struct {
        const char *type, *truth;
        HealthStatus status;
        const char *words;
    } faults[] = {
        {"Terminating", "True", HEALTH_PROGRESSING, "CRD is terminating"},
        {"NamesAccepted", "False", HEALTH_DEGRADED, "CRD names have not been accepted"},
        {"NonStructuralSchema", "True", HEALTH_DEGRADED, "Schema violations found"},
    };
    for (size_t i = 0; i < COUNT(faults); i++) {
        const json_t *condition = health_condition(live, faults[i].type);
        if (doc_is(condition, "status", faults[i].truth))
            return health_of(faults[i].status, "%s: %s", faults[i].words, doc_str(condition, "message"));
    }
    const json_t *established = health_condition(live, "Established");
    if (doc_is(established, "status", "True"))
        return health_of(HEALTH_HEALTHY, "CRD is healthy");
    if (!established || doc_is(established, "reason", "Installing"))
        return health_of(HEALTH_PROGRESSING, "CRD is being installed");
    return health_of(HEALTH_DEGRADED, "CRD is not established");
}

/* Neither a suspension nor a run is Suspended or Progressing, as either would hold a sync wave for as long as it lasts.
 * The API writes times in one form, so their text orders them. */
static Health cron_job_health(const json_t *live)
{
    const char *scheduled = doc_str(live, "status.lastScheduleTime");
    if (doc_bool(live, "spec.suspend"))
        return health_of(HEALTH_HEALTHY, "CronJob is Suspended");
    if (!*scheduled)
        return health_of(HEALTH_HEALTHY, "CronJob has not been scheduled yet");
    if (json_array_size(doc_get(live, "status.active")) > 0)
        return health_of(HEALTH_HEALTHY, "CronJob is running");
    if (strcmp(doc_str(live, "status.lastSuccessfulTime"), scheduled) < 0)
        return health_of(HEALTH_DEGRADED, "CronJob has not completed its last execution successfully");
    return health_of(HEALTH_HEALTHY, "CronJob has completed its last execution successfully");
}

/* A budget that allows no disruption just now, for want of Pods, is doing its job. */
static Health disruption_budget_health(const json_t *live)
{
    const json_t *allowed = health_condition(live, "DisruptionAllowed");
    bool broken = doc_is(allowed, "status", "False") && !doc_is(allowed, "reason", "InsufficientPods");
    if (!allowed || (!broken && is_unobserved(live)))
        return health_of(HEALTH_PROGRESSING, "Waiting for status");
    return health_of(broken ? HEALTH_DEGRADED : HEALTH_HEALTHY, "PodDisruptionBudget has %s",
                     doc_str(allowed, "reason"));
}

static Health workflow_health(const json_t *live)
{
    static const PhaseRow phases[] = {
        {"", HEALTH_PROGRESSING},
        {"Pending", HEALTH_PROGRESSING},
        {"Running", HEALTH_PROGRESSING},
        {"Succeeded", HEALTH_HEALTHY},
        {"Failed", HEALTH_DEGRADED},
        {"Error", HEALTH_DEGRADED},
        {0},
    };
    return health_of(status_by_phase(live, phases), "%s", doc_str(live, "status.message"));
}

typedef struct {
    const char *group, *kind;
    const char *versions; /* those whose fields the check knows; NULL: any */
    Health (*assess)(const json_t *live);
} Check;

static const Check checks[] = {
    {"apps", "Deployment", "v1", deployment_health},
    {"apps", "StatefulSet", "v1", stateful_set_health},
    {"apps", "DaemonSet", "v1", daemon_set_health},
    {"apps", "ReplicaSet", "v1", replica_set_health},
    {"", "Pod", "v1", pod_health},
    {"", "Service", "v1", service_health},
    {"", "PersistentVolumeClaim", "v1", claim_health},
    {"batch", "Job", "v1", job_health},
    {"batch", "CronJob", NULL, cron_job_health},
    {"policy", "PodDisruptionBudget", NULL, disruption_budget_health},
    {"apiextensions.k8s.io", "CustomResourceDefinition", NULL, definition_health},
    {"networking.k8s.io", "Ingress", NULL, ingress_health},
    {"extensions", "Ingress", NULL, ingress_health},
    {"autoscaling", "HorizontalPodAutoscaler", "v1,v2,v2beta1,v2beta2", autoscaler_health},
    {"apiregistration.k8s.io", "APIService", "v1,v1beta1", api_service_health},
    {"argoproj.io", "Workflow", NULL, workflow_health},
};

static const Check *find_check(Str group, const char *kind)
{
    for (size_t i = 0; i < COUNT(checks); i++)
        if (text_is(kind, checks[i].kind) && str_is(group, checks[i].group))
            return &checks[i];
    return NULL;
}

Health builtin_health(const json_t *live)
{
    const Check *check = find_check(object_api_group(live), doc_str(live, "kind"));
    if (!check)
        return conventions_apply(live) ? conventions_health(live) : (Health){HEALTH_NONE};
    const char *api_version = doc_str(live, "apiVersion"), *slash = strchr(api_version, '/');
    if (check->versions && !text_list_has(check->versions, slash ? slash + 1 : api_version))
        return health_failure(
            error_new(ERR_INVALID, "unsupported %s GVK: %s, Kind=%s", check->kind, api_version, check->kind));
    return check->assess(live);
}
