/* What a repo-server of an older Argo CD would drop from a request without a word. Pure. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Whether the request uses anything that not every supported version knows. */
bool repo_version_matters(const json_t *message);
/* Rewrites the request for a repo-server of that version, such as "v3.1.9+abc", or says why it cannot be. */
MUST_USE Error *repo_version_adapt(json_t *message, const char *version);
