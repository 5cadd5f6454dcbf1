/* Kubernetes' patch formats: making them and applying them locally. No input is changed; results are the caller's and
 * may share values with the inputs, so copy one deeply before changing it. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "diff/schema.h"

typedef enum { PATCH_MERGE, PATCH_STRATEGIC, PATCH_JSON, PATCH_APPLY } PatchType;

const char *patch_content_type(PatchType type);

/* An RFC 7386 patch that deletes what original (which may be NULL) has and modified lacks, and sets what differs
 * between current and modified. The two-way patch is doc_merge_diff. */
json_t *merge_patch_three_way(const json_t *original, const json_t *modified, const json_t *current);
json_t *merge_patch_apply(const json_t *value, const json_t *patch);

/* The same for strategic merge patches, as kubectl makes them and the API server applies them. original may be NULL.
 * Fails when an item of a merged list lacks its merge key. */
MUST_USE Error *strategic_patch_three_way(const SchemaNode *type, const json_t *original, const json_t *modified,
                                          const json_t *current, json_t **out);
MUST_USE Error *strategic_patch_apply(const SchemaNode *type, const json_t *value, const json_t *patch, json_t **out);
