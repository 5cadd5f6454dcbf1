/* Keeps a generated value, such as a chart's random password, for as long as the inputs of its render are the same.
 *
 * No value is stored for this. When a render differs from the cluster although its inputs were synced already, it is
 * made again. The fields in which those renders differ from each other are generated, and get the values that the
 * cluster has. A value that has really changed outside Git is the same in all of them, and so gets through. */
#pragma once

#include "compare/compare.h"
#include "controller/pass.h"

typedef enum {
    RENDER_FOR_STATUS,
    RENDER_FOR_OPERATION,
    RENDER_TO_REGENERATE, /* the new values are meant to reach the cluster */
} RenderPurpose;

/* Carries over to a new render what is known from the one before, which may be NULL. Waits. */
MUST_USE Error *generated_values_inherit(Pass *pass, const Rendered *before, Rendered *rendered,
                                         const RenderRequest *requests, RenderPurpose purpose);
/* Whether the next function may have to render. */
bool generated_values_are_in_doubt(const Pass *pass, const Rendered *rendered, bool for_operation);
/* After a comparison of these manifests. If it sets *changed, they must be compared again. Waits. */
MUST_USE Error *generated_values_keep(Pass *pass, const Comparison *comparison, Rendered *rendered,
                                      const RenderRequest *requests, bool for_operation, bool *changed);
