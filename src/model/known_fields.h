/* Which fields of an Application and an AppProject this version knows. A newer CRD, or one without a schema, admits
 * others, and to ignore one could be to ignore a restriction. docs/compatibility.md lists the same fields. */
#pragma once

#include <jansson.h>

/* The path of the first unknown field that has a value, which the caller frees; NULL if there is none. */
char *app_unknown_field(const json_t *app);
char *project_unknown_field(const json_t *project);
