/* What an API server serves. The client remembers the last answer; concurrent callers share one request. */
#pragma once

#include "kube/client.h"

/* One kind in one version. Valid for as long as its client, even once the server has stopped serving it. */
typedef struct {
    const char *group, *version, *api_version, *kind, *plural;
    bool namespaced;
    bool watchable;  /* has both list and watch */
    bool preferred;  /* the best version of this group and kind */
    bool has_status; /* as a subresource, which something other than its author is meant to write */
} KubeResource;

/* Asks the server now. A group that cannot be read is not an error: see kube_group_failure. Waits. */
MUST_USE Error *kube_discover(KubeClient *client);

/* The resource for a kind; a NULL or empty version means the preferred one. On a miss it asks the server again, unless
 * it did within the last second (after applying a CRD, call kube_discover). ERR_NOT_FOUND only if the server does not
 * have it; ERR_UNAVAILABLE if its group could not be read. Waits. */
MUST_USE Error *kube_resource(KubeClient *client, const char *group, const char *version, const char *kind,
                              const KubeResource **out);

/* The functions below read the last answer, and know nothing before the first. What they return is borrowed until the
 * next wait, a KubeResource excepted. */
const KubeResource *kube_resource_known(const KubeClient *client, const char *group, const char *version,
                                        const char *kind);
size_t kube_resource_count(const KubeClient *client);
const KubeResource *kube_resource_at(const KubeClient *client, size_t index);
/* Why a group could not be read, or NULL. */
const char *kube_group_failure(const KubeClient *client, const char *group);
/* An object: the name of each such group, and why. */
const json_t *kube_group_failures(const KubeClient *client);
/* "1.34.1": the server's gitVersion without its "v" and any suffix. */
const char *kube_server_version(const KubeClient *client);
/* For Helm: a sorted array of "group/version" and "group/version/Kind", for every watchable resource. */
const json_t *kube_api_versions(const KubeClient *client);
/* Grows whenever the answer differs from the one before; 0 before the first. */
uint64_t kube_discovery_generation(const KubeClient *client);

/* kube_path for a resource; ns is left out if it is cluster-scoped. */
void kube_resource_path(Buf *path, const KubeResource *resource, const char *ns, const char *name);

/* Appends the OpenAPI v3 document of "v1" or "group/version" to out. It is large (up to 2 MB) and not kept.
 * ERR_NOT_FOUND if the server publishes none. Waits. */
MUST_USE Error *kube_openapi(KubeClient *client, const char *api_version, Buf *out);
