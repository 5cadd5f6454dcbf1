/* The parts of a Helm render. Private to this folder. */
#pragma once

#include "render/tool.h"

/* A location is a URL, or "/TREE/PATH": a file in one of the plan's trees. */

/* Appends the locations of the source's value files, in Helm's order, and makes them inputs. Waits. */
MUST_USE Error *helm_plan_value_files(Plan *plan, json_t *locations);
/* The same for one file parameter. Waits. */
MUST_USE Error *helm_plan_file(Plan *plan, const char *written, const char **location);
/* Reads a location that is not a URL. */
MUST_USE Error *helm_read_location(const Plan *plan, const char *location, Buf *out);

/* Makes the chart's local dependencies inputs, and puts the repositories of the others in the recipe. */
MUST_USE Error *helm_plan_dependencies(Plan *plan);
/* Gives the run all of this process's environment, where downloader plugins and credential helpers find their keys. */
void helm_inherit_environment(ToolRun *run);
/* Waits. */
MUST_USE Error *helm_build_dependencies(ToolRun *run);
