/* Keeps a source from being read as plain files because its plugin's sidecar is not there yet. */
#pragma once

#include "controller/pass.h"

/* If a plugin rendered this source before and *result says otherwise, finds out whether the source has changed or the
 * plugin is missing, which is ERR_UNAVAILABLE. It may replace *result. Waits. */
MUST_USE Error *missing_plugin_check(Pass *pass, const RenderRequest *request, size_t index, RenderResult **result);
/* Whether two sources are the same directory of the same repository. */
bool sources_are_in_one_place(const json_t *a, const json_t *b);
