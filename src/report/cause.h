/* Why a sync or a comparison failed, read from the status that Flotilla or Argo CD stored. Pure. */
#pragma once

#include "base/doc.h"

/* Whether an item of a syncResult is a write that was refused, a hook that failed or an object that turned Degraded. */
bool cause_is_failed_result(const json_t *result);

/* Of the last operation, if that failed or waits for a retry; else NULL. It quotes servers and tools:
 *   {"phase", "at", "revisions": [], "retries", "message", "objectCount",
 *    "objects": [{"group", "kind", "namespace", "name", "hook": its type if it is one, "message"}]}, the first few. */
json_t *cause_of_failed_sync(const json_t *app);

/* The next three give constant words and never a part of their input, so anybody may read them. */

/* Completes "Deployment web ...", for such a result. */
const char *cause_phrase_of_result(const json_t *result);
/* Completes "Deployment web is Degraded: ...", for the message of its health; NULL if it is of no known kind. */
const char *cause_phrase_of_health(const char *message);
/* A clause for the message of a condition or an operation, or NULL if it is of no known kind. */
const char *cause_phrase_of_message(const char *message);
