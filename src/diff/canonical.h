/* The one spelling that the API server stores of values that can be written in several. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "diff/schema.h"

/* value with its quantities and base64 in that spelling. */
json_t *canonical_value(const SchemaNode *type, const json_t *value);

/* The same for the knownTypeFields of a custom object. core is the schema of "v1". */
json_t *canonical_known_fields(const Schema *core, const json_t *fields, const json_t *object);

/* The object with its data as a create would store it: a Secret's stringData moves into data, and in a Secret or a
 * ConfigMap a key without a value holds the empty string. */
json_t *canonical_data(const json_t *object);

/* What needs no schema: that, creationTimestamp, a role's empty or aggregated rules, and the order of
 * Endpoints. The place is edited by copying, as in diff/value.h. */
void canonical_object(json_t **object, bool ignore_aggregated_roles);
void canonical_secret(json_t **secret);
