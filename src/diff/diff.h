/* Whether a live object differs from its target, and what it would look like after a sync.
 *
 * The module does no I/O. What it cannot know it asks of a DiffLookups, and only when it must: an object that was
 * last applied from its target and has not drifted needs at most a schema. Those may
 * wait, so the caller keeps the Differ and the objects alive and unchanged until a call returns. Remember a verdict
 * for its target and resourceVersion: that is what keeps dry runs rare. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "diff/memo.h"
#include "diff/patch.h"
#include "diff/schema.h"
#include "model/settings.h"

/* Runs a jq program that must give exactly one output; filter_run in io/jq.h is one. ERR_INVALID means that the
 * program failed on this input, which skips the rule. Any other error fails the comparison. */
typedef Error *JqEvaluator(const char *program, const json_t *input, json_t **out);

typedef struct {
    void *user;
    /* Sets *out to a new reference to the schema of this apiVersion, or to NULL if it has no built-in kinds. */
    Error *(*schema)(void *user, const char *api_version, Schema **out);
    /* PATCHes the object that live names, in live's apiVersion, with dryRun=All and fieldManager=FIELD_MANAGER (and
     * force=true for PATCH_APPLY). target is for the words of a refusal. Sets *out to the whole answer, managedFields
     * included. May be NULL, and then a difference that might be the server's defaulting counts as a difference. */
    Error *(*dry_run)(void *user, const json_t *target, const json_t *live, PatchType type, const json_t *body,
                      json_t **out);
    JqEvaluator *jq;
    DiffMemo *memo; /* may be NULL */
} DiffLookups;

/* One Application's way of comparing: its ignoreDifferences, sync options and compare-options annotation, and the
 * settings. Cheap to make. It keeps references to what it needs of settings and application (NULL: no Application),
 * and a copy of *lookups. server_side is the controller's --server-side-diff-enabled. */
typedef struct Differ Differ;
Differ *differ_new(const Settings *settings, const json_t *application, bool server_side, const DiffLookups *lookups);
void differ_drop(Differ **differ);

/* Changes whenever the same pair of objects might get another verdict; for the key of remembered verdicts. */
uint64_t differ_hash(const Differ *differ);

/* Whether live must come with its metadata.managedFields, for diff_compare and diff_keep_ignored. */
bool differ_needs_managed_fields(const Differ *differ, const json_t *target, bool has_last_applied);

/* Whether no status of this object can change its verdict. */
bool differ_ignores_status(const Differ *differ, const json_t *object);

/* NULL stands for an absent object. The two may share values with each other and the inputs: read only. */
typedef struct {
    bool modified;
    json_t *normalized_live;
    json_t *predicted_live;
    bool provisional; /* the server gave no usable answer this time, so the verdict is not one to remember */
    bool asked;       /* it took a dry run */
} Diff;
void diff_drop(Diff *diff);

/* target has its namespace and tracking marks already; either object may be NULL. A target alone is modified, a live
 * object alone is not. Waits, if a lookup does. */
MUST_USE Error *diff_compare(Differ *differ, const json_t *target, const json_t *live, Diff *out);

/* Tells the differ what the server made of a write of target, which is all that a dry run could tell. Waits likewise.
 */
MUST_USE Error *diff_note_written(Differ *differ, const json_t *target, const json_t *answer, bool server_side);

/* Changes when a write or a dry run has taught the differ something of this object. */
uint64_t diff_knowledge_of(const Differ *differ, const json_t *live);

/* RespectIgnoreDifferences: target with live's values in the ignored fields. It shares values with both. Waits
 * likewise. */
MUST_USE Error *diff_keep_ignored(Differ *differ, const json_t *target, const json_t *live, json_t **out);

/* A hash of live without the fields of ignoreResourceUpdates: an update that changes neither it nor the health status
 * needs no refresh. Never waits; a jq rule that is more than a plain path ignores nothing here. */
uint64_t diff_update_hash(const Settings *settings, const json_t *live);
