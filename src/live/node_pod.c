/* A Pod's line in the tree, which follows the columns of `kubectl get pods`. */
#include "live/node.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/doc.h"
#include "kube/skim.h"
#include "live/facts.h"

typedef struct {
    char *reason;
    size_t ready, total;
    int64_t restarts;
} Summary;

static void set_reason_take(Summary *summary, char *reason)
{
    free(summary->reason);
    summary->reason = reason;
}

static const json_t *item_with(const json_t *array, const char *field, const char *value)
{
    DOC_EACH(item, array)
        if (doc_is(item, field, value))
            return item;
    return NULL;
}

static char *termination_reason(const char *prefix, const json_t *terminated)
{
    if (*doc_str(terminated, "reason"))
        return text_printf("%s%s", prefix, doc_str(terminated, "reason"));
    if (doc_int(terminated, "signal") != 0)
        return text_printf("%sSignal:%" PRId64, prefix, doc_int(terminated, "signal"));
    return text_printf("%sExitCode:%" PRId64, prefix, doc_int(terminated, "exitCode"));
}

/* True if an init container is holding the Pod up. */
static bool read_init_containers(const json_t *pod, Summary *summary)
{
    const json_t *declared = doc_get(pod, "spec.initContainers");
    size_t done = 0;
    DOC_EACH(status, doc_get(pod, "status.initContainerStatuses")) {
        const json_t *terminated = doc_get(status, "state.terminated");
        const char *waiting = doc_str(status, "state.waiting.reason");
        bool sidecar = doc_is(item_with(declared, "name", doc_str(status, "name")), "restartPolicy", "Always");
        bool succeeded = terminated && doc_int(terminated, "exitCode") == 0;
        summary->restarts += (int32_t)doc_int(status, "restartCount");
        if (succeeded || (sidecar && doc_bool(status, "started"))) {
            summary->ready += !succeeded && doc_bool(status, "ready");
            done++;
            continue;
        }
        if (terminated)
            set_reason_take(summary, termination_reason("Init:", terminated));
        else if (*waiting && !text_is(waiting, "PodInitializing"))
            set_reason_take(summary, text_printf("Init:%s", waiting));
        else
            set_reason_take(summary, text_printf("Init:%zu/%zu", done, json_array_size(declared)));
        return true;
    }
    return false;
}

/* The first container with something to say gives the reason. */
static void read_containers(const json_t *pod, Summary *summary)
{
    AUTO_FREE char *reason = NULL;
    bool running = false;
    DOC_EACH(status, doc_get(pod, "status.containerStatuses")) {
        const json_t *terminated = doc_get(status, "state.terminated");
        const char *waiting = doc_str(status, "state.waiting.reason");
        summary->restarts += (int32_t)doc_int(status, "restartCount");
        if ((*waiting || terminated) && !reason)
            reason = *waiting ? text_dup(waiting) : termination_reason("", terminated);
        if (!*waiting && !terminated && doc_bool(status, "ready") && doc_get(status, "state.running")) {
            running = true;
            summary->ready++;
        }
    }
    if (reason)
        set_reason_take(summary, MOVE(reason));
    if (running && text_is(summary->reason, "Completed"))
        text_set(&summary->reason, "Running");
}

static Summary summarise(const json_t *pod, bool finished)
{
    const json_t *conditions = doc_get(pod, "status.conditions");
    Summary summary = {text_dup(doc_str(pod, *doc_str(pod, "status.reason") ? "status.reason" : "status.phase")),
                       .total = json_array_size(doc_get(pod, "spec.containers"))};
    DOC_EACH(container, doc_get(pod, "spec.initContainers"))
        summary.total += doc_is(container, "restartPolicy", "Always");
    if (doc_is(item_with(conditions, "type", "PodScheduled"), "reason", "SchedulingGated"))
        text_set(&summary.reason, "SchedulingGated");
    if (!read_init_containers(pod, &summary) || doc_is(item_with(conditions, "type", "Initialized"), "status", "True"))
        read_containers(pod, &summary);
    bool deleting = doc_get(pod, "metadata.deletionTimestamp");
    if (deleting && doc_is(pod, "status.reason", "NodeLost"))
        text_set(&summary.reason, "Unknown");
    else if (deleting && !finished)
        text_set(&summary.reason, "Terminating");
    return summary;
}

static void add_number(json_t *node, const char *name, int64_t number)
{
    AUTO_FREE char *text = text_printf("%" PRId64, number);
    node_add_info(node, name, text);
}

static void add_images(json_t *node, const json_t *pod)
{
    AUTO(strlist_drop) StrList images = {0};
    DOC_EACH(container, doc_get(pod, "spec.initContainers"))
        strlist_add(&images, doc_str(container, "image"));
    DOC_EACH(container, doc_get(pod, "spec.containers"))
        strlist_add(&images, doc_str(container, "image"));
    strlist_sort_unique(&images);
    if (images.len > 0)
        doc_set_take(node, "images", doc_from_strlist(&images));
}

void node_add_pod(json_t *node, const json_t *pod, Str text)
{
    bool finished = doc_is(pod, "status.phase", "Succeeded") || doc_is(pod, "status.phase", "Failed");
    Summary summary = summarise(pod, finished);
    AUTO_FREE char *reason = summary.reason;
    AUTO_FREE char *containers = text_printf("%zu/%zu", summary.ready, summary.total);
    if (*reason)
        node_add_info(node, "Status Reason", reason);
    node_add_info(node, "Node", doc_str(pod, "spec.nodeName"));
    node_add_info(node, "Containers", containers);
    if (summary.restarts > 0)
        add_number(node, "Restart Count", summary.restarts);
    if (!finished) {
        Requests requests = pod_requests(skim_get(text, "spec"));
        add_number(node, "cpu", requests.cpu_millis);
        add_number(node, "memory", requests.memory_bytes * 1000);
    }
    add_images(node, pod);
    doc_ensure(node, "networkingInfo");
    if (!doc_is_empty(doc_get(pod, "metadata.labels")))
        doc_set_copy(node, "networkingInfo.labels", doc_get(pod, "metadata.labels"));
}
