/* Hiding a Secret's values before it is shown to anyone. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "diff/diff.h"
#include "model/settings.h"

/* Whether the object (NULL: no) is a core Secret. */
bool mask_is_needed(const json_t *object);

/* Replaces every value of a Secret with a run of '+', in all four states: equal values of a key get equal runs. The
 * last-applied annotation and the annotations named in the settings are covered too. *target and *live (either may be
 * NULL) and the states in diff are released and replaced with masked copies, so they must be owned references; the
 * objects they pointed to are not changed. diff may be NULL. Does nothing for other kinds. */
void mask_secret(const Settings *settings, json_t **target, json_t **live, Diff *diff);
