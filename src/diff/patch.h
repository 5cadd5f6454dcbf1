/* The patches that Flotilla sends. A change that was worked out here goes as a JSON patch (RFC 6902), which the server
 * applies to the letter: a merge patch cannot store a null, and a strategic one confuses items that share a key. */
#pragma once

#include <jansson.h>

typedef enum { PATCH_JSON, PATCH_APPLY } PatchType;

const char *patch_content_type(PatchType type);

/* What must still hold of an object for a write to go through, from the strictest down. */
typedef enum {
    REQUIRE_VERSION,  /* its resourceVersion */
    REQUIRE_VALUES,   /* its uid, its last-applied and tracking annotations, and the old values of all that changes */
    REQUIRE_IDENTITY, /* its uid and those annotations */
} Precondition;

/* The JSON patch that turns live into wanted, whose resourceVersion is passed over; NULL if they are equal. A list that
 * differs is replaced whole. Write it with doc_write_go, as the server compares the values in tests byte by byte. */
json_t *patch_between(const json_t *live, const json_t *wanted, Precondition precondition);
