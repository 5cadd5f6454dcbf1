/* An Application's manifests at a revision: from the last render if nothing that it reads has changed, else from the
 * ManifestSource. Drift is thus healed with no call to a repo-server. */
#pragma once

#include "compare/compare.h"
#include "controller/state.h"

struct Rendered {
    uint64_t inputs;  /* hash of all that was asked for */
    uint64_t content; /* hash of the manifests */
    int64_t at_ms;
    size_t count;
    RenderResult *results[]; /* one for each source */
};
void rendered_drop(Rendered **rendered);

/* *out is borrowed until the pass next calls this. revisions, an empty array, gets what the sources resolved to even if
 * the render then fails. ERR_UNAVAILABLE if a repository or the repo-server is out of reach. Waits. */
MUST_USE Error *manifests_get(Pass *pass, const CompareRequest *request, const json_t *sources, json_t *revisions,
                              const Rendered **out);

/* Whether manifest-generate-paths says that nothing relevant changed between the revisions last synced and these.
 * Waits. */
bool manifests_paths_unchanged(Pass *pass, const json_t *sources, const json_t *revisions);
