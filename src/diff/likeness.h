/* Judging a locally predicted object, which the server has not yet defaulted, against the live one. */
#pragma once

#include <jansson.h>

#include "diff/schema.h"

typedef enum {
    LIKENESS_SAME,
    LIKENESS_UNSURE, /* only absent fields and zero values differ, and the server may default or drop those */
    LIKENESS_DIFFERENT,
} Likeness;

/* type is NULL for a kind that is not built in. */
Likeness likeness_of(const SchemaNode *type, const json_t *predicted, const json_t *live);

/* Whether live has all that target says, and more only in places where no patch would remove it: among labels,
 * annotations and the members of spec, data and the like. Deeper down, that depends on the schema. */
bool likeness_is_covered(const json_t *target, const json_t *live);
