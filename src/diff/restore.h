/* RespectIgnoreDifferences. */
#pragma once

#include <jansson.h>

#include "diff/schema.h"

/* A value, and what the ignore rules leave of it (NULL: nothing). */
typedef struct {
    const json_t *whole, *compared;
} Filtered;

/* The target, with its ignored fields as they are in live. An item that the target no longer has stays away, and one
 * that live does not have yet is as the target has it. The result shares values with the inputs. */
json_t *restore_ignored(const SchemaNode *type, Filtered target, Filtered live);
