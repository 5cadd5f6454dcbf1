/* Whether a live object holds all that its manifest says, and nothing that the manifest has stopped saying. This reads
 * the two side by side and makes no patch, so a wrong patch cannot hide behind it. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "diff/schema.h"

/* One place in three versions of an object. NULL is absent. */
typedef struct {
    const json_t *original; /* what was last applied */
    const json_t *target, *live;
} Versions;

typedef enum {
    LIKENESS_SAME,
    LIKENESS_UNSURE, /* only absent fields, nulls and zero values differ, and the server may default or drop those */
    LIKENESS_DIFFERENT,
} Likeness;

typedef struct {
    Likeness likeness;
    uint64_t hash; /* of the places that differ and their values, and of nothing else */
} Findings;

/* original_has_defaults: the original was read off the live object, and may hold what the server added. */
Findings likeness_of(const SchemaNode *type, Versions versions, bool original_has_defaults);

/* Whether live has all that target says, and more only in places where no apply would remove it: among labels,
 * annotations and the members of spec, data and the like. Deeper down, that depends on the schema. */
bool likeness_is_covered(const json_t *target, const json_t *live);

Versions versions_at(Versions maps, const char *key);
/* Whether live still has a value that the original set. A null in the original set nothing, unless it was stored. */
bool versions_were_set(Versions values);
