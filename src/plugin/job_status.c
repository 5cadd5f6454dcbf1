#include "plugin/job_status.h"

#include <signal.h>

#include "base/doc.h"

#define FOUND(state, ...) ((JobFinding){state, text_printf(__VA_ARGS__)})
#define NOTHING ((JobFinding){JOB_GOING})

/* Below this, a container that fails to start without a word of why is taken to lack memory. */
#define LEAST_MEMORY_TO_START ((int64_t)(16 * MIB))

#define LIMIT_RANGE_ADVICE \
    "the namespace's LimitRange refuses the Pod: choose memory_limit and cpu_limit within its range"

/* Admission refuses the Pod and not the Job, so these are known only by the words of an Event. */
static const struct {
    const char *words, *advice;
} refusals[] = {
    {"must specify", "the namespace's ResourceQuota wants a limit that the run lacks: set it, such as cpu_limit, under "
                     "the plugin's resources"},
    {"usage per Container", LIMIT_RANGE_ADVICE},
    {"usage per Pod", LIMIT_RANGE_ADVICE},
    {"limit to request ratio", LIMIT_RANGE_ADVICE},
    {"must be less than or equal to", "the defaults of the namespace's LimitRange conflict: set that limit, such as "
                                      "cpu_limit, under the plugin's resources"},
    {"violates PodSecurity", "the namespace's Pod Security level refuses the Pod: change the plugin's job.volumes or "
                             "job.securityContext"},
    {"service account", "the Pod is refused: create the ServiceAccount, or change the plugin's job.serviceAccountName"},
    {"is forbidden", "the Pod is refused: change the plugin's job section, or the namespace's policy"},
    {"is invalid", "the Pod is invalid: change the plugin's job section"},
    {"denied", "an admission policy refuses the Pod: change the plugin's job section, or the policy"},
};

bool job_quota_is_full(const char *message)
{
    return strstr(message, "exceeded quota") || strstr(message, "status unknown for quota");
}

static JobFinding judge_refusal(const json_t *event)
{
    const char *message = doc_str(event, "message");
    /* Each attempt names another Pod, so the name is left out: the same obstacle should read the same. */
    const char *forbidden = strstr(message, "is forbidden: ");
    const char *cause = forbidden ? forbidden + strlen("is forbidden: ") : message;
    if (job_quota_is_full(message))
        return FOUND(JOB_HELD, "room in the namespace's ResourceQuota (%.400s)", cause);
    for (size_t i = 0; i < COUNT(refusals); i++) {
        if (strstr(message, refusals[i].words))
            return FOUND(JOB_FAILED, "%s (%.600s)", refusals[i].advice, cause);
    }
    return FOUND(JOB_HELD, "the API server to accept the Pod (%.400s)", cause);
}

static const json_t *find_condition(const json_t *object, const char *type, const char *status)
{
    DOC_EACH(condition, doc_get(object, "status.conditions")) {
        if (doc_is(condition, "type", type) && doc_is(condition, "status", status))
            return condition;
    }
    return NULL;
}

/* The runtime's own process starts inside the container's cgroup, and these are its words for dying there. */
static bool could_not_start_for_memory(const JobSpec *spec, const char *reason, const char *message)
{
    static const char *const signs[] = {
        "OOM-killed",           "memory limit too low",   "cannot allocate memory", "unable to set memory limit",
        "Minimum memory limit", "memory limit is too low"};
    for (size_t i = 0; i < COUNT(signs); i++) {
        if (strcasestr(message, signs[i]))
            return true;
    }
    return spec->limits.of[PLUGIN_MEMORY] < LEAST_MEMORY_TO_START &&
           text_list_has("StartError,ContainerCannotRun,RunContainerError,CreateContainerError", reason);
}

static JobFinding too_little_to_start(const JobSpec *spec, const char *message)
{
    return FOUND(JOB_OUT_OF_MEMORY, "its memory limit of %s is too small to start a container (%.400s)",
                 plugin_amount_text(PLUGIN_MEMORY, spec->limits.of[PLUGIN_MEMORY]).text, message);
}

static JobFinding judge_waiting(const JobSpec *spec, const json_t *status)
{
    const char *reason = doc_str(status, "state.waiting.reason"), *message = doc_str(status, "state.waiting.message");
    bool is_agent = doc_is(status, "name", JOB_AGENT_CONTAINER);
    if (text_list_has("ErrImagePull,ImagePullBackOff,InvalidImageName,ErrImageNeverPull", reason))
        return FOUND(JOB_FAILED, "cannot pull the image %s: check %s and job.imagePullSecrets (%s: %.400s)",
                     is_agent ? spec->agent_image : doc_str(spec->plugin->job, "image"),
                     is_agent ? "--job-agent-image" : "the plugin's job.image", reason, message);
    if (could_not_start_for_memory(spec, reason, message))
        return too_little_to_start(spec, message);
    /* The token's Secret is made just after the Job, and a quick kubelet may look for it too soon. */
    bool token_is_late = strstr(message, "secret \"flotilla-run-") && strstr(message, "not found");
    if (text_list_has("CreateContainerConfigError,CreateContainerError,RunContainerError", reason) && !token_is_late)
        return FOUND(JOB_FAILED, "the container cannot start: check the plugin's job section (%s: %.400s)", reason,
                     message);
    return NOTHING;
}

static JobFinding judge_exit(const JobSpec *spec, const json_t *status)
{
    const json_t *end = doc_get(status, "state.terminated");
    if (doc_is(end, "reason", "OOMKilled"))
        return FOUND(JOB_OUT_OF_MEMORY, "the run was OOMKilled at its memory limit of %s",
                     plugin_amount_text(PLUGIN_MEMORY, spec->limits.of[PLUGIN_MEMORY]).text);
    if (doc_int(end, "exitCode") == 0)
        return NOTHING;
    /* Otherwise the message is the end of the container's log. */
    bool never_ran = text_list_has("StartError,ContainerCannotRun", doc_str(end, "reason"));
    if (never_ran && could_not_start_for_memory(spec, doc_str(end, "reason"), doc_str(end, "message")))
        return too_little_to_start(spec, doc_str(end, "message"));
    if (doc_int(end, "exitCode") == 128 + SIGKILL && spec->limits.of[PLUGIN_MEMORY] < LEAST_MEMORY_TO_START)
        return too_little_to_start(spec, "it was killed");
    Str message = str_trim(str_of(doc_str(end, "message")));
    return FOUND(JOB_FAILED, "the container %s ended with status %d and no result%s%s" STR_FMT, doc_str(status, "name"),
                 (int)doc_int(end, "exitCode"),
                 doc_is(status, "name", JOB_AGENT_CONTAINER) ? " (--job-agent-image must be Flotilla's image)" : "",
                 message.len ? ": " : "", STR_ARG(message));
}

static JobFinding judge_containers(const JobSpec *spec, const json_t *pod)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};
    for (size_t i = 0; i < COUNT(lists); i++) {
        DOC_EACH(status, doc_get(pod, lists[i])) {
            JobFinding finding =
                doc_get(status, "state.waiting") ? judge_waiting(spec, status) : judge_exit(spec, status);
            if (finding.state != JOB_GOING)
                return finding;
        }
    }
    return NOTHING;
}

static JobFinding judge_disruption(const JobFacts *facts)
{
    const char *reason = doc_str(facts->pod, "status.reason"), *message = doc_str(facts->pod, "status.message");
    if (text_is(reason, "Evicted") && (strstr(message, "ephemeral local storage") ||
                                       strstr(message, "local ephemeral storage") || strstr(message, "EmptyDir")))
        return FOUND(JOB_FAILED, "the Pod was evicted for the storage it used: raise ephemeral_storage_limit (%.400s)",
                     message);
    const json_t *disruption = find_condition(facts->pod, "DisruptionTarget", "True");
    if (disruption)
        return FOUND(JOB_DISRUPTED, "the Pod was evicted or preempted (%s: %.400s)", doc_str(disruption, "reason"),
                     doc_str(disruption, "message"));
    /* Only a Pod that its node ended or turned away has a reason of its own. */
    if (doc_is(facts->pod, "status.phase", "Failed") && !text_empty(reason))
        return FOUND(JOB_DISRUPTED, "the Pod was evicted or preempted (%s: %.400s)", reason, message);
    if (facts->pod_deleted || doc_get(facts->pod, "metadata.deletionTimestamp"))
        return FOUND(JOB_DISRUPTED, "the Pod was deleted");
    return NOTHING;
}

static const json_t *job_failure(const json_t *job)
{
    const json_t *failed = find_condition(job, "Failed", "True");
    return failed ? failed : find_condition(job, "FailureTarget", "True");
}

JobFinding job_diagnose(const JobSpec *spec, const JobFacts *facts)
{
    if (doc_is(job_failure(facts->job), "reason", "DeadlineExceeded") ||
        doc_is(facts->pod, "status.reason", "DeadlineExceeded"))
        return FOUND(JOB_FAILED,
                     "the run passed its deadline (DeadlineExceeded): raise the plugin's resources.timeout, now "
                     "%s, or see in its Events what kept the Pod from starting",
                     duration_format(spec->plugin->timeout_ms).text);
    JobFinding containers = judge_containers(spec, facts->pod);
    if (containers.state == JOB_OUT_OF_MEMORY)
        return containers;
    if (facts->job_deleted) {
        job_finding_drop(&containers);
        return FOUND(JOB_FAILED, "the Job was deleted before it finished");
    }
    JobFinding disruption = judge_disruption(facts);
    if (disruption.state != JOB_GOING) {
        job_finding_drop(&containers);
        return disruption;
    }
    if (containers.state != JOB_GOING)
        return containers;
    if (doc_is(facts->pod, "status.phase", "Failed") || doc_is(facts->pod, "status.phase", "Succeeded"))
        return FOUND(JOB_FAILED, "the Pod ended without a result: check that --job-agent-image is Flotilla's image");
    const json_t *unplaced = find_condition(facts->pod, "PodScheduled", "False");
    if (doc_is(unplaced, "reason", "Unschedulable"))
        return FOUND(
            JOB_UNSCHEDULABLE,
            "the Pod is unschedulable: lower memory_limit or cpu_limit, check the plugin's job.nodeSelector and "
            "job.tolerations, or raise job.schedulingTimeout if a new node takes longer (%.600s)",
            doc_str(unplaced, "message"));
    return !facts->pod && facts->refusal ? judge_refusal(facts->refusal) : NOTHING;
}

void job_finding_drop(JobFinding *finding)
{
    mem_drop(&finding->text);
}

bool job_plugin_is_running(const json_t *pod)
{
    DOC_EACH(status, doc_get(pod, "status.containerStatuses")) {
        if (doc_is(status, "name", JOB_PLUGIN_CONTAINER) && doc_get(status, "state.running"))
            return true;
    }
    return false;
}
