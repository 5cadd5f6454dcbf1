/* Protocol buffers as JSON, by the descriptors generated from proto/.
 *
 * A field's name is its JSON key. Empty and zero scalars and empty lists are left out, as Go's omitempty does, except
 * in a oneof; a message that is present is an object, however empty. A bytes field is a JSON string that may hold any
 * bytes. These names have a meaning of their own:
 *
 *   message Time          an RFC 3339 string          message ...Wrapper   the value of its only field
 *   message RawJSON       the JSON that it holds      message ...Entry     a member of a map
 *   message IntOrString   a number or a string        field inline...      its members belong to the parent
 *   message ...Excerpt    any other field is harmless field ignored...     harmless, and left out */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/doc.h"

/* Appends the encoding of value, which may be NULL. Unknown keys and values of the wrong type are left out. */
void message_encode(const ProtobufCMessageDescriptor *type, const json_t *value, Buf *out);

/* ERR_INVALID if the bytes are malformed or a string holds a NUL; ERR_TOO_LARGE past a million values. */
MUST_USE Error *message_decode(const ProtobufCMessageDescriptor *type, Str bytes, json_t **out);
/* The same, but a field that is set and unknown is ERR_INVALID, with its number: a newer caller may mean a restriction
 * by it. The exceptions are those that proto/ marks as harmless, and Flotilla's own hints, numbered 1001 to 1099. */
MUST_USE Error *message_decode_request(const ProtobufCMessageDescriptor *type, Str bytes, json_t **out);
