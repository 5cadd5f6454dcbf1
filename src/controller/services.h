/* What a pass may call on. controller.c makes them all, and no pointer changes afterwards. */
#pragma once

#include "budget/pass_budget.h"
#include "controller/argocd_guard.h"
#include "controller/options.h"
#include "controller/queue.h"
#include "fleet/app_watches.h"
#include "fleet/apps.h"
#include "fleet/clusters.h"
#include "fleet/records.h"
#include "fleet/revisions.h"
#include "report/events.h"
#include "report/preview.h"
#include "rpc/app_cache.h"

typedef struct {
    const ControllerOptions *options;
    KubeClient *client; /* to the cluster that holds the Applications */
    ManifestSource *source;
    bool source_is_remote;        /* a repo-server, whose timeouts mean that a render is still queued */
    ManifestSource *stock_source; /* what a shadow compares its own renders with, or NULL */
    AppCache *cache;              /* NULL without Redis */
    Shard *shard;                 /* NULL in shadow mode */
    Config *config;
    Apps *apps;
    AppWatches *app_watches;
    Clusters *clusters;
    Revisions *revisions;
    Records *records;
    Queue *queue;
    PassBudget *pass_budget;
    ArgoCdGuard *argocd_guard;
    Events *events;
    Previews *previews;
    RenderCounts *render_counts;
} Services;
