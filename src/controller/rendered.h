/* The manifests that an Application's owner keeps in memory, so that drift is healed with no call to a repo-server.
 * When memory is short their text is evicted, and all that is known about it stays. */
#pragma once

#include "budget/pass_budget.h"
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

/* What stays of one source's evicted text. */
typedef struct {
    uint64_t hash;
    Buf lines; /* of the objects that have generated fields, which no render gives again; the others are empty */
} Remnant;

typedef struct {
    KeptText kept;    /* first, so that either points to the other */
    Remnant *evicted; /* one for each source while the results have no manifests; else NULL */
    size_t cost;      /* of a pass over them */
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
void rendered_drop(Rendered **handle);
/* Sets content and cost, after the manifests have been set or changed. */
void rendered_measure(Rendered *rendered);
/* Counts the text against the budget, as just used, and keeps it from being evicted or freed until the release. An
 * evicted one stays so. rendered may be NULL. */
Rendered *rendered_read(Rendered *rendered, PassBudget *budget);
void rendered_release(Rendered **handle);
/* Rebuilds the text of one source of an evicted one from another render. False if more than the objects with generated
 * fields differs. */
bool rendered_recover(const Rendered *rendered, size_t source, const RenderResult *again, Buf *out);
/* Gives an evicted one its text back, if every source can be recovered. */
bool rendered_restore(Rendered *rendered, const Rendered *again);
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
