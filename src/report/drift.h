/* What is known of one object that was changed in the cluster, not in Git, and how to say it. Pure. A drift is
 *   {"group", "kind", "namespace", "name", "fields": [of changed_fields.h, each with its own "heals", and
 * "managersUnknown" if so], "deleted": bool, "current": whether it differs now, "heals", "since": when it first
 * drifted, "at": when last}. */
#pragma once

#include "base/doc.h"

/* It has drifted again, or further. fields is NULL if the object was deleted. */
void drift_note(json_t *drift, const json_t *fields, int64_t now_s);
/* It has ceased to differ; healed says that a sync did that. */
void drift_end(json_t *drift, bool healed);
/* Whether it is over, and so long ago that nobody will ask. */
bool drift_is_stale(const json_t *drift, int64_t now_s);

/* "Deployment shop/web has drifted: spec.replicas was changed by hpa. It was healed 3 times since ...". Released with
 * free(). */
char *drift_sentence(const json_t *drift);
/* An item of ignoreDifferences for the fields that keep being changed back, or NULL if there are none. */
json_t *drift_rule(const json_t *drift);
/* For `flotilla explain`: see docs/drift.md. */
json_t *drift_describe(const json_t *drift);
