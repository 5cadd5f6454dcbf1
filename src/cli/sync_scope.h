/* From the --revision and --resource flags of `flotilla sync` to the fields of an operation. Pure. */
#pragma once

#include "base/doc.h"

/* An array with a revision for each source: the one given as REVISION, NAME=REVISION or POSITION=REVISION, or else its
 * targetRevision. */
MUST_USE Error *sync_scope_revisions(const json_t *app, const StrList *given, json_t **out);
/* The entries for operation.sync.resources, or NULL if nothing is given. Each of `given` is KIND/NAME or
 * GROUP:KIND:[NAMESPACE/]NAME, in which a field may be "*", and must match an object in the status. */
MUST_USE Error *sync_scope_resources(const json_t *app, const StrList *given, json_t **out);
