/* The three-way merge of a client-side apply. No input is changed; results may share values with the inputs. */
#pragma once

#include "diff/likeness.h"

/* live with all that target says, and without what only original says. Lists merge or are replaced as in kubectl's
 * apply. Unlike there, keys may repeat, a custom object keeps its nulls, and a map or merged list that leaves the
 * manifest keeps what others added to it. */
json_t *merge_three_way(const SchemaNode *type, Versions objects);

/* The same for showing to people: a list that likeness_of finds the same keeps the defaults that the server gave it. */
json_t *merge_prediction(const SchemaNode *type, Versions objects);

/* A null that a custom object's schema prunes sets nothing, and someone else may fill the field. This is object with
 * live's values put back where original and target both say null and answer, a dry run of the merge, has no null.
 * With a NULL answer, it is object itself unless there is such a field to ask about. */
json_t *merge_keep_filled_nulls(const SchemaNode *type, Versions objects, const json_t *answer, const json_t *object);
