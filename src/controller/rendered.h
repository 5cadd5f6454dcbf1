/* The manifests that an Application's owner keeps in memory, so that drift is healed with no call to a repo-server. */
#pragma once

#include "render/source.h"

/* Which of a render's generated values may not be those that the cluster has, or is meant to get. */
typedef enum {
    DOUBT_ALL,
    DOUBT_UNCOMPARED, /* those of hooks and of ignored fields, which only a sync writes */
    DOUBT_NONE,
} Doubt;

/* What is known of the fields that one source's render generates; see sync/generated.h. */
typedef struct {
    uint64_t source; /* hash of its spec */
    Doubt doubt;
    json_t *fields; /* NULL until two renders have been compared */
} Generated;

typedef struct {
    uint64_t inputs;  /* hash of all that was asked for */
    uint64_t content; /* hash of the manifests */
    int64_t at_ms;
    int64_t freshness_ms; /* the demand that it was made for */
    size_t count;         /* of sources, and so of both arrays */
    RenderResult **results;
    Generated *generated;
    size_t sharers; /* holders besides the first */
} Rendered;

Rendered *rendered_new(size_t count);
Rendered *rendered_ref(Rendered *rendered);
void rendered_drop(Rendered **handle);
/* After the manifests have been set or changed. */
void rendered_hash_content(Rendered *rendered);
/* "Secret db: data.password" for each generated field. rendered may be NULL. */
StrList rendered_generated_fields(const Rendered *rendered);
/* Whether a Helm source could be rendered again, at little cost and with no trace, to find its generated fields. */
bool rendered_can_try(const Rendered *rendered, size_t source);

/* Valid when zeroed. */
typedef struct {
    Rendered *latest, *pinned; /* at the latest revision; and at that of the operation under way */
    uint64_t compared;         /* the content that the status is about, or 0 */
    bool interrupted;          /* the last render was given up for a later commit */
    bool trial_wanted;         /* `flotilla explain` waits to learn the generated fields */
} Renders;
void renders_drop(Renders *renders);
