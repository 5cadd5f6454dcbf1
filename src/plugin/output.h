/* The manifests that a run has left in a file. */
#pragma once

#include "plugin/request.h"

/* Appends them to out, once the memory budget has room for that and for sending them on. Waits. */
MUST_USE Error *plugin_output_read(const char *path, const PluginRequest *request, Buf *out);

typedef struct {
    uint64_t hash;
    bool holds_revision; /* at least its first seven characters, as they are or in base64 */
    bool holds_secret;
} OutputFacts;
/* Waits. */
MUST_USE Error *plugin_output_examine(const char *path, const char *revision, OutputFacts *out);
