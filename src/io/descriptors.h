/* The process's limit on open files, and what happens at it. */
#pragma once

#include "base/error.h"

size_t descriptors_limit(void);
/* Whether none can be opened just now. That is logged, with the limit, once for as long as it keeps happening. */
bool descriptors_ran_out(void);
/* For a failure that does not tell its cause: names the limit, if that is reached. Consumes err and keeps its kind. */
MUST_USE Error *descriptors_explain(Error *err);
