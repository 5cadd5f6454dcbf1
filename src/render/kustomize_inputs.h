/* Finds what `kustomize build` can read. Private to this folder. */
#pragma once

#include "render/plan.h"

/* What the build options permit beyond the defaults. */
typedef struct {
    bool any_file; /* a kustomization may load files outside its own directory */
    bool helm;
    bool plugins;
} KustomizePowers;

/* Follows the source's kustomization, as extended by `additions`, which has the same shape. */
MUST_USE Error *kustomize_plan_inputs(Plan *plan, KustomizePowers powers, const json_t *additions);

/* The name of the directory's kustomization file, or NULL. */
const char *kustomize_find_file(Snapshot *snapshot, const char *dir);
