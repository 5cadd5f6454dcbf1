/* What a YAML scalar means to Kubernetes. Private to the YAML reader and writer. */
#pragma once

#include "base/yaml.h"

/* The value of a plain scalar, or NULL if it is just a string. *unrepresentable is set for the
 * infinities and NaN, which JSON lacks. text must end in a NUL. */
json_t *scalar_resolve(Str text, bool *unrepresentable);

/* An integer if the number is whole and fits, as it would be after a trip through JSON. */
json_t *scalar_number(double number);

/* The value of a scalar with an explicit tag. text must end in a NUL. */
MUST_USE Error *scalar_resolve_tagged(const char *tag, Str text, json_t **out);
