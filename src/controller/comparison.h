/* Gets an Application's manifests, and compares them with its destination. */
#pragma once

#include "compare/compare.h"
#include "controller/manifests.h"

/* Both need pass->project and pass->cluster. What is wrong with the Application or its cluster becomes a
 * ComparisonError among the conditions. The second renders nothing: see compare_tracked. */
MUST_USE PassResult comparison_make(Pass *pass, const ManifestsRequest *request, Comparison **out);
MUST_USE Error *comparison_of_tracked(Pass *pass, Comparison **out);
/* Whether the status still holds, judged by these updated live objects alone. updated may be NULL. Waits. */
MUST_USE Error *comparison_recheck(Pass *pass, const json_t *updated, bool *same);
