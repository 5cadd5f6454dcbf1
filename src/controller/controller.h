/* The application controller: one shard that reconciles the Applications it owns. docs/architecture.md has the design.
 * Thread: the loop's only. */
#pragma once

#include "controller/ownership.h"

typedef struct Controller Controller;

/* Everything is borrowed for the controller's life. */
typedef struct {
    const ControllerOptions *options;
    const KubeConfig *kube; /* of the cluster that holds the Applications; its namespace is Argo CD's */
    ManifestSource *source;
    bool source_is_remote;        /* a repo-server, whose timeouts mean that a render is still queued */
    ManifestSource *stock_source; /* what a shadow compares its own renders with, or NULL */
} ControllerSpec;

/* Makes no request. */
MUST_USE Error *controller_new(const ControllerSpec *spec, Controller **out);
/* Before controller_start. The cache, which may be NULL, is made with controller_on_cache_lost. */
void controller_use_cache(Controller *controller, AppCache *cache);
AppCacheLost controller_on_cache_lost;

/* Lists settings, Projects and Applications, and joins the other shards. An error names the cause and the cure. Waits.
 */
MUST_USE Error *controller_start(Controller *controller);
/* Hands the Applications to the other shards. Waits. */
void controller_stop(Controller *controller);
void controller_drop(Controller **handle);

const Services *controller_services(const Controller *controller);
Ownership *controller_ownership(const Controller *controller);
/* Why this shard is doing no work, or NULL. Borrowed until the next wait. */
const char *controller_problem(const Controller *controller);
/* Its texts are borrowed until the next wait. */
ShardReport controller_report(const Controller *controller);
