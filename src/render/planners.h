/* For each type of source, the function that fills in a plan's recipe, inputs, kind of work and run. All may wait. */
#pragma once

#include "render/plan.h"

MUST_USE Error *directory_plan(Plan *plan);
MUST_USE Error *helm_plan(Plan *plan);
MUST_USE Error *kustomize_plan(Plan *plan);
MUST_USE Error *plugin_source_plan(Plan *plan, const char *name);

/* Its output is the name of the plugin that takes the source, or nothing. name may be "" for any of the names. */
void plugin_discovery_plan(Plan *plan, const char *name, const json_t *names);
/* Its output is the plugin's parameter announcements, as a JSON array. */
void plugin_parameters_plan(Plan *plan, const char *name);
