/* What the plugin protocol and GenerateManifestWithFiles share: an archive arrives in chunks, and manifests go back. */
#pragma once

#include "io/grpc.h"

/* Waits. Writes the rest of the call to fd. Each message must have a chunk under key, and together they must have
 * that SHA-256 and at most max_size bytes. */
MUST_USE Error *upload_receive(GrpcCall *call, const char *key, const char *checksum, uint64_t max_size, int fd);

/* A new array with a string for each line. */
json_t *manifests_from_lines(Str lines);
/* The reverse. A manifest that is not one JSON object is an error, and one that spans lines is made compact. */
MUST_USE Error *manifests_to_lines(const json_t *manifests, Buf *lines);
