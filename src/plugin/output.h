/* The manifests that a run has left in a file. */
#pragma once

#include "plugin/request.h"

/* Appends them to out, once the memory budget has room for that and for sending them on. Waits. */
MUST_USE Error *plugin_output_read(const char *path, const PluginRequest *request, Buf *out);
