/* An outline is the small part of an object that orders, prunes and reports go by: its apiVersion, kind and metadata,
 * its containers' images, a binding's role and subjects, and the kind that a CRD defines. An Application's objects are
 * held as outlines and text, and only the one that is being compared or written is parsed whole. A hook is its own
 * outline, being judged by all of it.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"
#include "model/settings.h"

/* id is any number by which the caller finds the text again. *out is NULL if the manifest is null. */
MUST_USE Error *outline_of_manifest(Str text, size_t id, json_t **out);
/* It also lacks managedFields and the last-applied annotation. */
MUST_USE Error *outline_of_live(Str text, json_t **out);

/* The text of a live object, parsed for a check of its health or a node of the tree. A CRD comes without its schemas,
 * which are nearly all of it, unless a script is going to read it. */
MUST_USE Error *outline_for_health(const Settings *settings, Str text, json_t **out);

/* A hash of a live object without what an update of its status changes. */
uint64_t outline_hash_without_status(Str text);

/* False for a whole object. id may be NULL. */
bool outline_is_partial(const json_t *object, size_t *id);

/* The whole manifest, with the outline's metadata, which may have been edited. A whole object is shared as it is. */
MUST_USE Error *outline_expand(const json_t *outline, Str text, json_t **out);
