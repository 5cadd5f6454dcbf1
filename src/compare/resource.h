/* One object of a comparison: reading its two sides, judging them, and showing them. */
#pragma once

#include "compare/comparison.h"

/* A resource whole, with its Secrets masked. Any part may be NULL. */
typedef struct {
    json_t *target, *live;
    Diff diff;
} Shown;
void shown_drop(Shown *shown);

/* For Redis and for people. live is as it is now, which may be newer than the comparison. A diff that fails is left
 * empty, as the comparison has reported it. Waits. */
MUST_USE Error *resource_show(const Comparison *comparison, const Resource *resource, Shown *out);

/* For the files of this module. */

/* With the key and version of an object, and nothing else. */
Resource resource_of(Arena *arena, const json_t *object);
uint64_t resource_key_hash(LiveKey key);

/* The manifest's outline in its namespace, in the context's arena; NULL for a null. */
MUST_USE Error *resource_read_target(const CompareContext *context, Str manifest, size_t id, json_t **out);
/* Sets resource->live and appends its text, unless the object is absent or the Project hides it. Waits. */
MUST_USE Error *resource_read_live(const Comparison *comparison, Resource *resource, Buf *text);
/* Sets resource->modified and its health, from the cache where that still holds. The health and *out are set even if
 * the diff fails. Waits. */
MUST_USE Error *resource_judge(Comparison *comparison, Resource *resource, Str live_text, CachedOutcome *out);
