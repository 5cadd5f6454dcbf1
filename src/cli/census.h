/* All Applications and their shards, as `flotilla status` and `flotilla shards` see them through Kubernetes. */
#pragma once

#include "cli/flags.h"
#include "kube/informer.h"
#include "shard/roster.h"

typedef struct {
    bool watch;
    StrList application_namespaces;
    KubeOverrides kube;
} CensusOptions;

/* For a CensusOptions, beside kube_flags for its member. */
extern const Flag census_flags[];

/* Valid when zeroed but for the options, which are borrowed. Must not move while in use. */
typedef struct {
    const CensusOptions *options;
    KubeClient *client;
    const char *ns;
    KubeInformer *informer;
    json_t *summaries; /* by "namespace/name" */
    Roster roster;
    Error *roster_error; /* the Leases could not be read, so no Application has a shard */
} Census;

/* Gives an array, sorted by name, of {"name": "namespace/name", "project", "sync", "health", "revision", "resources":
 * their count, "automated": bool}, with "shard", "operation", "deleting" and "error" where they apply. Waits. */
MUST_USE Error *census_take(Census *census, json_t **out);
void census_drop(Census *census);

/* Adds the cure to a failed request for Applications. Consumes err; NULL stays NULL. */
MUST_USE Error *census_explain(const KubeClient *client, Error *err);
