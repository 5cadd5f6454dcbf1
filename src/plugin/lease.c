#include "plugin/lease.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/log.h"
#include "plugin/job_spec.h"
#include "plugin/worker.h"

#define LEASES "coordination.k8s.io/v1"

enum {
    DURATION_MS = 15000,
    TRUSTED_MS = DURATION_MS - LIFELINE_LEASH_MS - 1000, /* from the sending of the last renewal that succeeded */
    RENEW_MS = 2000,
    REQUEST_MS = 4000,
    POLL_MS = 250,
};

struct PluginLease {
    KubeClient *client;
    const char *namespace;
    TaskGroup *chores;
    char *holder;
    char *path; /* of the Lease that we hold, or may hold */
    int64_t end;
    Task *renewer;
};

/* Someone else's Lease, and since when it has looked like this. */
typedef struct {
    Digest version;
    int64_t since;
} Sighting;

static Error *send_lease(const PluginLease *held, const char *method, const char *path, const char *type,
                         const json_t *body, json_t **out)
{
    KubeRequest request = {method, path, type, .json = body, .urgent = true, .timeout_ms = REQUEST_MS};
    return kube_call(held->client, &request, out);
}

/* Changes one field, provided that the Lease is still ours. */
static Error *patch_own(const PluginLease *held, const char *field, const char *value)
{
    json_auto_t *patch = json_pack("[{s:s, s:s, s:s}, {s:s, s:s, s:s}]", "op", "test", "path", "/spec/holderIdentity",
                                   "value", held->holder, "op", "add", "path", field, "value", value);
    return send_lease(held, "PATCH", held->path, KUBE_JSON_PATCH, patch, NULL);
}

static void renew(void *user)
{
    PluginLease *held = user;
    while (!error_discard(task_sleep(RENEW_MS))) {
        int64_t sent = clock_ms();
        AUTO(error_drop) Error *err = patch_own(held, "/spec/renewTime", time_format_micro(clock_wall_ms()).text);
        if (!err)
            held->end = sent + TRUSTED_MS;
        else if (err->kind == ERR_INVALID || err->kind == ERR_NOT_FOUND)
            held->end = 0;
    }
}

static bool is_free(const PluginLease *held, const json_t *lease, Sighting *sighting)
{
    Digest version = sha256_of(str_of(doc_str(lease, "metadata.resourceVersion")));
    if (!text_is(version.hex, sighting->version.hex))
        *sighting = (Sighting){version, clock_ms()};
    const char *holder = doc_str(lease, "spec.holderIdentity");
    int64_t duration = MAX(MIN(doc_int(lease, "spec.leaseDurationSeconds"), 3600) * SECOND_MS, DURATION_MS);
    return text_empty(holder) || text_is(holder, held->holder) || clock_ms() - sighting->since > duration;
}

/* ERR_CONFLICT if someone else has it. */
static Error *try_lease(PluginLease *held, const char *name, Sighting *sighting)
{
    AUTO(buf_drop) Buf all = {0}, one = {0};
    kube_path(&all, LEASES, "leases", held->namespace, NULL);
    kube_path(&one, LEASES, "leases", held->namespace, name);
    json_auto_t *lease = NULL;
    Error *err = send_lease(held, "GET", buf_text(&one), NULL, NULL, &lease);
    if (err && err->kind != ERR_NOT_FOUND)
        return err;
    bool absent = error_discard(err);
    if (!absent && !is_free(held, lease, sighting))
        return error_new(ERR_CONFLICT, "held");
    TimeText now = time_format_micro(clock_wall_ms());
    json_auto_t *ours = json_pack(
        "{s:s, s:s, s:{s:s, s:O*, s:{s:s}, s:{s:s}}, s:{s:s, s:i, s:s, s:s}}", "apiVersion", LEASES, "kind", "Lease",
        "metadata", "name", name, "resourceVersion", doc_get(lease, "metadata.resourceVersion"), "labels",
        "app.kubernetes.io/managed-by", "flotilla", "annotations", "flotilla.io/format", "1", "spec", "holderIdentity",
        held->holder, "leaseDurationSeconds", DURATION_MS / 1000, "acquireTime", now.text, "renewTime", now.text);
    held->end = clock_ms() + TRUSTED_MS;
    text_set(&held->path, buf_text(&one));
    err = send_lease(held, absent ? "POST" : "PUT", buf_text(absent ? &all : &one), NULL, ours, NULL);
    if (err && err->code != 0)
        text_set(&held->path, NULL);
    return err;
}

static Error *try_each(PluginLease *held, const Plugin *plugin, Sighting *sightings)
{
    Error *err = NULL;
    for (int i = 0; i < plugin->parallelism && (i == 0 || error_is(err, ERR_CONFLICT)); i++) {
        AUTO_FREE char *suffix = text_printf("%.8s-%d", sha256_of(str_of(plugin->name)).hex, i);
        AUTO_FREE char *name = plugin_object_name("plugin", plugin, suffix);
        error_drop(&err);
        err = try_lease(held, name, &sightings[i]);
    }
    return err;
}

Error *plugin_lease_acquire(KubeClient *client, const char *namespace, TaskGroup *chores, Execution *execution,
                            PluginLease **out)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    AUTO_FREE char *id = random_hex(6);
    AUTO(plugin_lease_drop) PluginLease *held = NEW(PluginLease);
    *held = (PluginLease){client, namespace, chores, text_printf("%s-%s", host, id)};
    AUTO_FREE Sighting *sightings = mem_new((size_t)execution->plugin->parallelism, sizeof *sightings);
    for (Error *err; (err = try_each(held, execution->plugin, sightings));) {
        if (err->kind == ERR_DENIED)
            return error_wrap(err, "--lease-namespace %s needs the Role in deploy/job-runner", namespace);
        if (err->kind != ERR_CONFLICT && err->kind != ERR_UNAVAILABLE && err->kind != ERR_TIMEOUT)
            return error_wrap(err, "--lease-namespace %s", namespace);
        execution_wait_for(execution, err->kind == ERR_CONFLICT ? "a Lease that another replica holds"
                                                                : "the API server, to take a Lease");
        error_drop(&err);
        TRY(task_sleep(POLL_MS + (int64_t)random_below(2 * POLL_MS)));
    }
    execution_wait_for(execution, NULL);
    execution->lease_end = &held->end;
    held->renewer = task_start(renew, held);
    *out = MOVE(held);
    return NULL;
}

static void release(void *user)
{
    PluginLease *held = user;
    AUTO(error_drop) Error *err = held->path ? patch_own(held, "/spec/holderIdentity", "") : NULL;
    if (err)
        log_debug("a plugin's Lease is left to expire: %s", err->message);
    free(held->holder);
    free(held->path);
    free(held);
}

void plugin_lease_drop(PluginLease **lease)
{
    PluginLease *self = MOVE(*lease);
    if (!self)
        return;
    task_drop(&self->renewer);
    task_spawn(self->chores, release, self);
}
