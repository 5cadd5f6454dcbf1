/* RespectIgnoreDifferences. */
#pragma once

#include <jansson.h>

#include "diff/schema.h"

/* target, with what the ignore rules took out of live to leave stripped. An item of a merged list that target no longer
 * has stays away; any other list is copied whole, as Argo CD does. The result shares values with the inputs. */
json_t *restore_ignored(const SchemaNode *type, const json_t *target, const json_t *stripped, const json_t *live);
