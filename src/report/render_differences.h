/* How two renders of one source differ, by object and field. No I/O, and no value of a manifest is in the result. */
#pragma once

#include "model/settings.h"
#include "render/source.h"

/* Appends to an array, for each object that differs, {"kind", "namespace", "name"} with either "only": "Flotilla" or
 * "Argo CD", or "fields" of report/changed_fields.h. The only error is ERR_CANCELLED. Waits, to share the loop. */
MUST_USE Error *render_differences_find(const Settings *settings, const RenderResult *ours, const RenderResult *theirs,
                                        json_t *out);
