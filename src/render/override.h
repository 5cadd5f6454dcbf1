/* The .argocd-source files, with which a repository overrides a source. Pure. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* No API server has validated such a file, and a value of the wrong type would otherwise read as absent. */
MUST_USE Error *source_override_check(const json_t *patch);
