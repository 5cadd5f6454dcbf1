/* One Application as anybody may see it: constant words, numbers, times, revisions and the names of objects. No message
 * of the status is copied, as it may quote a tool, a server or a URL. Pure. */
#pragma once

#include "base/doc.h"

/* {"cause": a sentence for its trouble (model/trouble.h), or absent; "verb": the command that helps, or absent,
 *  "objectCount", "objects": [{"kind", "namespace", "name", "sync", "health", "note", "failed": bool}], worst first,
 *  "operations": [{"phase", "at", "revision", "by", "retries"}], latest first}. Both lists are cut short. */
json_t *brief_new(const json_t *app);
