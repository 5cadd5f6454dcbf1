/* The destination clusters in use, each with its client, live state and schemas.
 * Thread: the loop's only. */
#pragma once

#include "fleet/config.h"
#include "live/live.h"
#include "live/schemas.h"

typedef struct Clusters Clusters;
/* Counted: a pass that waits holds a reference. */
typedef struct Cluster Cluster;

/* None may wait. */
typedef struct {
    /* As in LiveSpec. */
    bool (*owns)(void *user, const char *instance);
    void (*on_change)(void *user, const LiveChange *change);
    /* The first list has ended or failed, or the cluster or one of its kinds is back. server is of server_hash. */
    void (*on_recovered)(void *user, uint64_t server);
    /* The wait of the Application with that key, which cluster_first_list began, is over. */
    void (*on_listed)(void *user, const char *key);
    void *user;
} ClustersEvents;

/* Everything is borrowed. */
typedef struct {
    KubeClient *client; /* to the cluster that holds the Applications */
    const KubeConfig *kube;
    KubeOptions identity;
    Config *config;
    ClustersEvents events;
} ClustersSpec;

Clusters *clusters_new(const ClustersSpec *spec);
void clusters_drop(Clusters **handle);

/* A new reference to the cluster that `entry` (of model/cluster.h) describes. Makes no request. */
MUST_USE Error *clusters_open(Clusters *clusters, json_t *entry, Cluster **out);
void cluster_drop(Cluster **handle);
/* Of Cluster by server. */
const Map *clusters_all(const Clusters *clusters);

/* After an edit of argocd-cm; and after one of cluster Secrets, which closes those that they no longer describe. */
void clusters_apply_settings(Clusters *clusters);
void clusters_reconfigure(Clusters *clusters);
/* Frees what every cluster keeps for an Application. */
void clusters_release(Clusters *clusters, const char *instance);
/* Closes those that have not been opened for a while, unless is_used says otherwise. */
void clusters_tidy(Clusters *clusters, bool (*is_used)(void *user, uint64_t server), void *user);

const json_t *cluster_entry(const Cluster *cluster);
/* Not to be read before cluster_is_listed; live_client talks to the cluster at any time. */
Live *cluster_live(const Cluster *cluster);
Schemas *cluster_schemas(const Cluster *cluster);
bool cluster_is_listed(const Cluster *cluster);
/* True while the first list is under way and has not failed; on_listed then follows for the key. */
bool cluster_first_list(Cluster *cluster, const char *key);
/* Otherwise: NULL once the live state can be read, and ERR_UNAVAILABLE while the cluster is unreachable. Waits. */
MUST_USE Error *cluster_ready(Cluster *cluster);
