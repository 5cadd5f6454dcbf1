/* An Application's resource tree, and the status.summary that is made from it. */
#pragma once

#include "fleet/apps.h"
#include "model/project.h"

typedef struct {
    Live *live;
    const Apps *apps;
    const json_t *app, *project;
    const ProjectCluster *cluster;
    const char *instance;
    const json_t *resources; /* status.resources */
    const char *orphan_ns;   /* where to look for orphans, or NULL */
} TreeSpec;

/* As live_tree, within the Project's rules. Waits. */
MUST_USE Error *tree_build(const TreeSpec *spec, json_t **out);
json_t *tree_summary(const json_t *app, const json_t *tree);
/* A hash of what the Application itself adds to its summary. */
uint64_t tree_own_links_hash(const json_t *app, uint64_t seed);
