/* Argo CD's cluster Secrets.
 *
 * A cluster is a JSON object. "server" and "name" are always there, the rest only when set:
 *   {"server", "name", "id" (the Secret's uid), "secretName", "project", "namespaces": [..], "clusterResources": true,
 *    "config": {as in the Secret}, "labels": {..}, "annotations": {..}}
 * "config" holds credentials: never log it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

#define CLUSTER_LOCAL_SERVER "https://kubernetes.default.svc"
#define CLUSTER_LOCAL_NAME "in-cluster"

/* Whether the Secret is labelled as a cluster. */
bool cluster_is_secret(const json_t *secret);

/* ERR_INVALID names the Secret and the key at fault. */
MUST_USE Error *cluster_from_secret(const json_t *secret, json_t **out);

/* The cluster that an Application's destination ({server} or {name}) means, as a new reference. `clusters` is an
 * array of cluster_from_secret results; the local cluster needs no entry. ERR_INVALID or ERR_NOT_FOUND. */
MUST_USE Error *cluster_resolve(const json_t *clusters, const json_t *destination, bool local_enabled, json_t **out);

/* False if going from one to the other needs a new client and a new live view. */
bool cluster_same_access(const json_t *before, const json_t *after);
