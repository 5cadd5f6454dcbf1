/* The fields in which two versions of an object differ, and who set each. Pure.
 * The only values in a result are the keys of list items, such as a container's name. Mask Secrets first. */
#pragma once

#include "base/doc.h"

enum { CHANGED_FIELDS_MAX = 50 };

typedef struct {
    const json_t *actual, *wanted;
    const json_t *managed_fields; /* of actual; may be NULL */
    bool only_wanted;             /* what only actual has is no difference */
} ChangedFieldsQuery;

/* An array of the first CHANGED_FIELDS_MAX + 1 of:
 *   {"field": "spec.containers[name=web].image", "absent": true if actual lacks it, "managers": [all but ours],
 *    "jsonPointer" or "jqPathExpression": the field as ignoreDifferences names it} */
json_t *changed_fields_find(const ChangedFieldsQuery *query);
/* Appends "a, b, c and 2 more" for such an array. */
void changed_fields_write(Buf *out, const json_t *fields);
