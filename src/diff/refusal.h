/* What is said, and what follows, when the API server refuses a write or a dry run. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"

/* Rewrites err, whose code is the HTTP status of the reply that is given. For an object that may hold a Secret, the
 * message is made anew from the parts of the reply that cannot quote a value. A JSON patch that no longer fits the
 * object becomes an ERR_CONFLICT. */
void refusal_interpret(Error *err, const json_t *object, Str reply, bool was_json_patch);
