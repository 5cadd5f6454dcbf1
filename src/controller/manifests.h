/* An Application's manifests at a revision: from the last render if nothing that it reads has changed, else from the
 * ManifestSource. */
#pragma once

#include "controller/pass.h"

typedef struct {
    bool for_operation;
    const json_t *sources;         /* array; NULL: the spec's */
    const json_t *revisions;       /* array, parallel to sources; an absent or empty one is the targetRevision */
    const json_t *local_manifests; /* array of strings, to be used in place of a render */
    bool prunes_nothing;           /* so a damaged file can do no harm */
} ManifestsRequest;

/* Lives in the pass's arena. */
typedef struct {
    json_t *sources;
    json_t *revisions; /* what the sources resolved to, even if the render then failed; else empty */
    RenderRequest *requests;
    Rendered *rendered; /* valid until the pass next asks; NULL after a failure */
    Error *failure;     /* ERR_UNAVAILABLE: a repository or the repo-server is out of reach */
} Obtained;

/* Waits for the refs, for memory and, unless pass->may_render, for the source. What is wrong with the Application is
 * out->failure. The manifests may be evicted, which is enough to tell whether they have changed. */
MUST_USE PassResult manifests_get(Pass *pass, const ManifestsRequest *request, Obtained *out);
/* The same with their text, which lasts as long as the pass, and with the memory to compare and sync them. */
MUST_USE PassResult manifests_read(Pass *pass, const ManifestsRequest *request, Obtained *out);
/* Makes err the failure, and consumes it. Only a cancellation is returned. */
MUST_USE Error *manifests_fail(Pass *pass, Obtained *obtained, Error *err);

/* Whether manifest-generate-paths says that nothing relevant changed between the revisions last synced and these.
 * Waits. */
bool manifests_paths_unchanged(Pass *pass, const json_t *sources, const json_t *revisions);
