/* A small OpenAPI document of our own, with one of each thing that patches and diffs treat specially. */
#pragma once

#include "diff/schema.h"

/* It has the kind Widget of apps/v1, and core/v1's PodSpec. */
char *sample_schema_text(void);
Schema *sample_schema(void);
