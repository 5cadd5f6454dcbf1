/* Who owns which field, by metadata.managedFields. Its FieldsV1 sets name the keys of lists themselves, so nothing here
 * needs a schema. */
#pragma once

#include <jansson.h>

/* Adds a FieldsV1 set to another, which shares nothing with it afterwards. */
void fields_add(json_t *set, const json_t *more);

/* The part of live that a FieldsV1 set names; NULL for an empty set. */
json_t *fields_extract(const json_t *live, const json_t *set);

/* Removes from *target and *live the fields that one of managers (an array of names) owns in *live, where both have
 * the field and its values differ. The places are edited by copying, as in diff/value.h. */
void fields_ignore_managers(const json_t *managers, json_t **target, json_t **live);

/* The answer to a dry-run apply, with the fields that manager does not own in it put back as they are in live. That
 * takes out what mutating webhooks did. */
json_t *fields_revert_foreign(const json_t *answer, const json_t *live, const char *manager);
