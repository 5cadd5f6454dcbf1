/* Hiding a Secret's values before it is shown to anyone. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "diff/diff.h"
#include "model/settings.h"

/* Replaces every value of a Secret with a run of '+', in all four states: equal values of a key get equal runs. Also
 * covered are the last-applied annotation, the annotations named in the settings, any field that a Secret does not
 * have, and Secrets inside other objects. *target and *live (either may be NULL) and the states in diff are released
 * and replaced with masked copies, so they must be owned references; the objects they pointed to are not changed. diff
 * may be NULL. */
void mask_secret(const Settings *settings, json_t **target, json_t **live, Diff *diff);
