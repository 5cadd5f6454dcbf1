/* Collects what a render produces in its final form: lists flattened, tracking stamped, one JSON object a line.
 * Thread: any, one at a time. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"

enum { RENDER_MAX_BYTES = 100 << 20 };

typedef struct {
    const json_t *stamp; /* {instance, namespace, method, labelKey, installationID}, or NULL for none */
    Buf text;
    size_t documents; /* accepted so far, before flattening */
    bool rejected;    /* the last error came after its document had proved to be a Kubernetes object */
} Manifests;

/* The document, which is edited, must be an object with a kind. */
MUST_USE Error *manifests_add(Manifests *manifests, json_t *document);
/* Every document of a YAML or JSON stream. Errors start with the line. */
MUST_USE Error *manifests_add_stream(Manifests *manifests, Str text);
/* The same on the pool, for the output of the named tool. Waits. */
MUST_USE Error *manifests_add_output(Manifests *manifests, const char *tool, Str text);
