/* The resources that a plugin run may be limited in, and how their amounts are written. Pure. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "model/quantity.h"

typedef enum { PLUGIN_MEMORY, PLUGIN_CPU, PLUGIN_GPU, PLUGIN_STORAGE, PLUGIN_RESOURCE_COUNT } PluginResource;

/* Bytes for memory and storage, thousandths of a core for CPU, devices for GPUs. Zero means none. */
typedef struct {
    int64_t of[PLUGIN_RESOURCE_COUNT];
} PluginLimits;

/* A plugin's default for each resource, and the range in which an instance may choose. */
typedef struct {
    PluginLimits fallback, min, max;
} PluginBounds;

/* "memory_limit": the key under `resources`, and the name of the parameter. */
const char *plugin_resource_key(PluginResource resource);
const char *plugin_resource_title(PluginResource resource);
/* False for those that only a Job can be given. */
bool plugin_resource_is_local(PluginResource resource);

/* value is a string or a number. The error gives the value and what would be right; the caller adds the field. */
MUST_USE Error *plugin_amount_parse(PluginResource resource, const json_t *value, int64_t *out);
QuantityText plugin_amount_text(PluginResource resource, int64_t amount);
MUST_USE Error *plugin_amount_check(const PluginBounds *bounds, PluginResource resource, int64_t amount);

/* Bytes rounded up to whole MiB, for messages about what was measured. */
QuantityText plugin_memory_text(int64_t bytes);
