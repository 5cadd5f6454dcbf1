/* One view for each destination cluster in use: its client, live state and schemas. */
#pragma once

#include "controller/state.h"

struct ClusterView {
    Controller *controller;
    size_t references;
    json_t *cluster;
    Live *live;
    Task *task; /* waits for the live state, so that no pass has to */
    bool ready, stopped;
    char *failure; /* why it is not ready yet */
    Map waiters;
    Schemas *schemas;
    int64_t used_ms;
};

/* A new reference to the view of a cluster, which is opened if need be. Makes no request. */
MUST_USE Error *clusters_open(Controller *controller, json_t *cluster, ClusterView **out);
void cluster_view_drop(ClusterView **handle);

/* After an edit of argocd-cm; and after one of cluster Secrets, which closes the views that they no longer describe. */
void clusters_apply_settings(Controller *controller);
void clusters_reconfigure(Controller *controller);
/* Frees what every view keeps for an Application. */
void clusters_release(Controller *controller, const char *instance);
size_t clusters_app_count(const ClusterView *view, bool owned_only);
/* Closes the views that no owned Application has used for a while. */
void clusters_tidy(Controller *controller);
void clusters_drop(Controller *controller);

/* The callback of controller->orphan_timer. */
void clusters_on_orphans(void *user);

/* A hint from resourceVersions: whether one of its objects in our own cluster was written after the Application. */
bool clusters_changed_since_status(const AppEntry *entry);
