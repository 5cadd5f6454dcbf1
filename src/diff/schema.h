/* What patches and diffs need to know of Kubernetes' built-in types, compiled from the API server's OpenAPI v3
 * document for one group version. Immutable and reference-counted; schema_compile may run on any thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/str.h"

typedef struct Schema Schema;

/* Whether this apiVersion can hold built-in kinds. Other kinds are patched and compared without a schema, so their
 * documents need not be fetched. */
bool schema_is_wanted(const char *api_version);
/* Whether it is known to hold some, so that a server which gives no schema for it is at fault. */
bool schema_is_required(const char *api_version);

/* document is the body of /openapi/v3/api/v1 or /openapi/v3/apis/GROUP/VERSION. It is scanned one definition at a
 * time and nothing of it is kept, so the peak memory is little more than the text. */
MUST_USE Error *schema_compile(Str document, Schema **out);
Schema *schema_ref(const Schema *schema);
void schema_drop(Schema **schema);

typedef enum {
    SCHEMA_ANY, /* scalars, and whatever has no fixed shape */
    SCHEMA_STRUCT,
    SCHEMA_MAP,
    SCHEMA_LIST,
    SCHEMA_QUANTITY,
    SCHEMA_BYTES,  /* base64 */
    SCHEMA_CUSTOM, /* any part of a custom object but its metadata */
} SchemaShape;

/* One place in a type. Every function below accepts NULL, for the schema too, and treats it as SCHEMA_ANY. */
typedef struct SchemaNode SchemaNode;

bool schema_has_kinds(const Schema *schema);
/* The root of a built-in kind. Any other kind is SCHEMA_CUSTOM, of which only the metadata is known. */
const SchemaNode *schema_kind(const Schema *schema, const char *kind);
/* A type by its full name, such as "io.k8s.api.core.v1.PodSpec". */
const SchemaNode *schema_definition(const Schema *schema, const char *name);

SchemaShape schema_shape(const SchemaNode *node);
/* A struct's field, or any value of a map. */
const SchemaNode *schema_field(const SchemaNode *node, const char *name);
const SchemaNode *schema_item(const SchemaNode *list);
/* Whether an apply merges this list instead of replacing it, and by which key (NULL: a set of scalars). */
bool schema_merges(const SchemaNode *list);
const char *schema_merge_key(const SchemaNode *list);
/* The array of fields that tell its items apart, where the merge key alone does not, as for ports; else NULL. */
const json_t *schema_item_keys(const SchemaNode *list);
/* Whether it is a map or a merged list in which several writers can each have their own entries. */
bool schema_is_shared(const SchemaNode *node);
/* Whether an apply of this struct, or of this list's items, clears the fields that it does not name. */
bool schema_retains_keys(const SchemaNode *node);
/* Whether an apply replaces this struct or list whole. It cannot change a StatefulSet's claim templates. */
bool schema_replaces(const SchemaNode *node);
/* What the server stores when the field is left out; NULL if that is nothing or a zero value. */
const json_t *schema_default(const SchemaNode *node);
/* Whether value is what the server stores when the field is left out. */
bool schema_is_default(const SchemaNode *node, const json_t *value);
