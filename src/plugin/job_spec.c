#include "plugin/job_spec.h"

#include <ctype.h>

#include "base/doc.h"
#include "plugin/agent.h"

#define VOLUME "flotilla"
#define MOUNT "/flotilla"
/* In our image this is the static binary, which Argo CD's own copyutil step hands to other images too. */
#define STATIC_BINARY "/usr/local/bin/argocd"

enum { NONROOT_ID = 65532, KEPT_AFTER_FINISH_S = 10, GRACE_S = 5, NAME_PART = 24 };

char *plugin_object_name(const char *kind, const Plugin *plugin, const char *suffix)
{
    Buf name = {0};
    buf_printf(&name, "flotilla-%s-", kind);
    for (size_t i = 0; i < NAME_PART && plugin->name[i]; i++) {
        unsigned char c = (unsigned char)plugin->name[i];
        buf_add_char(&name, (char)(c < 0x80 && isalnum(c) ? tolower(c) : '-'));
    }
    buf_printf(&name, "-%s", suffix);
    return buf_take(&name);
}

static json_t *resources_of(const JobSpec *spec, bool with_gpu)
{
    const char *gpu = doc_str(spec->plugin->job, "gpuResource");
    const char *names[PLUGIN_RESOURCE_COUNT] = {[PLUGIN_MEMORY] = "memory",
                                                [PLUGIN_CPU] = "cpu",
                                                [PLUGIN_GPU] = text_empty(gpu) ? "nvidia.com/gpu" : gpu,
                                                [PLUGIN_STORAGE] = "ephemeral-storage"};
    json_auto_t *amounts = json_object();
    for (PluginResource resource = 0; resource < PLUGIN_RESOURCE_COUNT; resource++) {
        int64_t amount = spec->limits.of[resource];
        if (amount && (with_gpu || resource != PLUGIN_GPU))
            json_object_set_new(amounts, names[resource], json_string(plugin_amount_text(resource, amount).text));
    }
    return json_pack("{s:o, s:o}", "requests", json_copy(amounts), "limits", json_copy(amounts));
}

/* The init container asks for as much as the plugin's: a Pod reserves the larger of the two, so that costs nothing, and
 * a LimitRange that admits one admits both. */
static json_t *container_new(const JobSpec *spec, const char *name, const char *image, const char *program,
                             const char *command)
{
    return json_pack("{s:s, s:s, s:[sss], s:o, s:[{s:s, s:s}], s:s, s:{s:b, s:{s:[s]}}}", "name", name, "image", image,
                     "command", program, command, MOUNT, "resources",
                     resources_of(spec, text_is(name, JOB_PLUGIN_CONTAINER)), "volumeMounts", "name", VOLUME,
                     "mountPath", MOUNT, "terminationMessagePolicy", "FallbackToLogsOnError", "securityContext",
                     "allowPrivilegeEscalation", false, "capabilities", "drop", "ALL");
}

static void add_users_items(json_t *target, const json_t *job, const char *key)
{
    DOC_EACH(item, doc_get(job, key)) {
        if (!doc_get(target, key))
            doc_set_take(target, key, json_array());
        bool bare_name = json_is_string(item) && text_is(key, "imagePullSecrets");
        json_array_append_new(doc_get(target, key),
                              bare_name ? json_pack("{s:O}", "name", item) : json_deep_copy(item));
    }
}

static json_t *plugin_container(const JobSpec *spec)
{
    const json_t *job = spec->plugin->job;
    json_t *container =
        container_new(spec, JOB_PLUGIN_CONTAINER, doc_str(job, "image"), MOUNT "/" AGENT_FILE, AGENT_COMMAND);
    doc_set_copy(container, "imagePullPolicy", doc_get(job, "imagePullPolicy"));
    doc_set_take(container, "env",
                 json_pack("[{s:s, s:s*}, {s:s, s:s*}, {s:s, s:{s:{s:s, s:s}}}]", "name", AGENT_ADDRESS_VARIABLE,
                           "value", spec->callback_address, "name", AGENT_FINGERPRINT_VARIABLE, "value",
                           spec->callback_fingerprint, "name", AGENT_TOKEN_VARIABLE, "valueFrom", "secretKeyRef",
                           "name", spec->name, "key", "token"));
    add_users_items(container, job, "env");
    add_users_items(container, job, "volumeMounts");
    return container;
}

static json_t *pod_spec(const JobSpec *spec)
{
    static const char *const passed_on[] = {"serviceAccountName", "nodeSelector", "tolerations", "priorityClassName"};
    const json_t *job = spec->plugin->job;
    json_t *pod = json_pack(
        "{s:s, s:b, s:b, s:I, s:i, s:{s:b, s:i, s:i, s:{s:s}}, s:[o], s:[o], s:[{s:s, s:{}}]}", "restartPolicy",
        "Never", "automountServiceAccountToken", doc_bool(job, "automountServiceAccountToken"), "enableServiceLinks",
        false, "activeDeadlineSeconds", (json_int_t)((spec->plugin->timeout_ms + JOB_STARTING_MS) / SECOND_MS),
        "terminationGracePeriodSeconds", GRACE_S, "securityContext", "runAsNonRoot", true, "runAsUser", NONROOT_ID,
        "runAsGroup", NONROOT_ID, "seccompProfile", "type", "RuntimeDefault", "initContainers",
        container_new(spec, JOB_AGENT_CONTAINER, spec->agent_image, STATIC_BINARY, AGENT_INSTALL_COMMAND), "containers",
        plugin_container(spec), "volumes", "name", VOLUME, "emptyDir");
    for (size_t i = 0; i < COUNT(passed_on); i++)
        doc_set_copy(pod, passed_on[i], doc_get(job, passed_on[i]));
    add_users_items(pod, job, "imagePullSecrets");
    add_users_items(pod, job, "volumes");
    if (doc_get(job, "securityContext"))
        doc_merge_apply(doc_get(pod, "securityContext"), doc_get(job, "securityContext"));
    return pod;
}

json_t *job_spec_job(const JobSpec *spec)
{
    json_t *labels = json_pack("{s:s, s:s, s:s*}", "app.kubernetes.io/managed-by", "flotilla", JOB_RUN_LABEL,
                               spec->name, JOB_OWNER_LABEL, spec->owner);
    json_t *annotations =
        json_pack("{s:s, s:s, s:s*, s:s*}", "flotilla.io/format", "1", "flotilla.io/plugin", spec->plugin->name,
                  "flotilla.io/application", text_empty(spec->application) ? NULL : spec->application,
                  JOB_WORK_DIR_ANNOTATION, spec->work_dir);
    json_t *job = json_pack("{s:s, s:s, s:{s:s, s:o, s:o}}", "apiVersion", "batch/v1", "kind", "Job", "metadata",
                            "name", spec->name, "labels", labels, "annotations", annotations);
    doc_set_nonempty(job, "metadata.namespace", spec->namespace);
    doc_set_take(job, "spec.backoffLimit", json_integer(0));
    /* The deadline and the time to live clear a Job away even if nothing of ours ever starts again. */
    int64_t lifetime_ms = spec->plugin->timeout_ms + JOB_STARTING_MS + JOB_PENDING_MS;
    doc_set_take(job, "spec.activeDeadlineSeconds", json_integer(lifetime_ms / SECOND_MS));
    doc_set_take(job, "spec.ttlSecondsAfterFinished", json_integer(KEPT_AFTER_FINISH_S));
    json_t *template = doc_ensure(job, "spec.template");
    doc_set_copy(template, "metadata.labels", doc_get(spec->plugin->job, "podLabels"));
    doc_set_copy(template, "metadata.annotations", doc_get(spec->plugin->job, "podAnnotations"));
    json_object_update(doc_ensure(template, "metadata.labels"), labels);
    doc_set_take(template, "spec", pod_spec(spec));
    return job;
}

json_t *job_spec_secret(const json_t *job, const char *token)
{
    const char *name = doc_str(job, "metadata.name");
    return json_pack("{s:s, s:s, s:{s:s, s:{s:s}, s:[{s:s, s:s, s:s, s:s}]}, s:b, s:{s:s}}", "apiVersion", "v1", "kind",
                     "Secret", "metadata", "name", name, "labels", "app.kubernetes.io/managed-by", "flotilla",
                     "ownerReferences", "apiVersion", "batch/v1", "kind", "Job", "name", name, "uid",
                     doc_str(job, "metadata.uid"), "immutable", true, "stringData", "token", token);
}
