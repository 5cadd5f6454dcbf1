/* The resource tree and the diffs: status.summary, the orphan warning, and the Redis entries behind Argo CD's UI. */
#pragma once

#include "compare/compare.h"
#include "controller/state.h"

/* resources is status.resources. Does nothing if the comparison is as it was. Waits. */
MUST_USE Error *publish_comparison(Pass *pass, const Comparison *comparison, const json_t *resources);
/* Waits. */
MUST_USE Error *publish_tree(Pass *pass, const json_t *resources);
/* For an Application whose spec is invalid. */
void publish_nothing(Pass *pass);
/* The state of each cluster in use. */
void publish_clusters(Controller *controller);
