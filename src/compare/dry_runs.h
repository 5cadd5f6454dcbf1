/* Asks the API server what a patch would make of an object, and remembers each object's last answer. */
#pragma once

#include "base/map.h"
#include "diff/patch.h"
#include "kube/client.h"

/* One Application's answers. Valid when zeroed. */
typedef struct {
    Map answers; /* as text, by uid */
} DryRuns;

/* As DiffLookups.dry_run. Waits. */
MUST_USE Error *dry_runs_ask(DryRuns *runs, KubeClient *client, const json_t *target, const json_t *live,
                             PatchType type, const json_t *body, json_t **out);
void dry_runs_forget(DryRuns *runs, const json_t *live);
/* Objects that have gone leave their answers behind, so all are forgotten once they far outnumber the objects. */
void dry_runs_trim(DryRuns *runs, size_t object_count);
void dry_runs_drop(DryRuns *runs);
