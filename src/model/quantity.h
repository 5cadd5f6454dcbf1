/* Kubernetes resource quantities: "100Mi", "0.5", "250m", "1e9". Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/str.h"

/* How a quantity was written. Its canonical text keeps to the same family of suffixes. */
typedef enum { QUANTITY_DECIMAL, QUANTITY_BINARY, QUANTITY_EXPONENT } QuantityFormat;

typedef struct {
    __int128 nanos; /* the value times 10^9 */
    QuantityFormat format;
} Quantity;

typedef struct {
    char text[56];
} QuantityText;

/* False if text is not a quantity, or is beyond 10^27. As in Kubernetes, precision finer than 1n rounds away from zero.
 */
bool quantity_parse(Str text, Quantity *out);

/* The text that the API server would store: "0.5Gi" gives "512Mi", "1000m" gives "1". */
QuantityText quantity_canonical(Quantity quantity);

/* Negative, zero or positive as a is below, equal to or above b. */
int quantity_compare(Quantity a, Quantity b);

/* In whole units (bytes, cores) or in thousandths, rounded away from zero and clamped to int64_t. */
int64_t quantity_units(Quantity quantity);
int64_t quantity_millis(Quantity quantity);

Quantity quantity_of_bytes(int64_t bytes);
Quantity quantity_of_millis(int64_t millis);
