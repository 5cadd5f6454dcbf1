/* The memory that it takes to turn a tool's output into manifests and to hand those on. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* For a YAML or JSON stream, whose documents are parsed one at a time. It errs on the high side. Waits. */
MUST_USE Error *parse_cost(Str text, int64_t *out);
/* Its two parts: for the parsed values, and for text of that size that is only copied. Pure. */
int64_t largest_document_cost(Str text);
int64_t copy_cost(size_t size);
