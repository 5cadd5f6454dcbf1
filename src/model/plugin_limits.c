#include "model/plugin_limits.h"

#include "base/doc.h"

#define MOST_BYTES (INT64_C(1) << 50)

static const struct {
    const char *key, *title, *example;
    int64_t least, most;
} resources[PLUGIN_RESOURCE_COUNT] = {
    [PLUGIN_MEMORY] = {"memory_limit", "Memory limit", "512Mi or 2Gi", MIB, MOST_BYTES},
    [PLUGIN_CPU] = {"cpu_limit", "CPU limit", "500m or 2", 1, 4096000},
    [PLUGIN_GPU] = {"gpu_limit", "GPUs", "1", 0, 1024},
    [PLUGIN_STORAGE] = {"ephemeral_storage_limit", "Ephemeral storage limit", "512Mi or 2Gi", MIB, MOST_BYTES},
};

const char *plugin_resource_key(PluginResource resource)
{
    return resources[resource].key;
}

const char *plugin_resource_title(PluginResource resource)
{
    return resources[resource].title;
}

bool plugin_resource_is_local(PluginResource resource)
{
    return resource == PLUGIN_MEMORY || resource == PLUGIN_CPU;
}

static bool counts_bytes(PluginResource resource)
{
    return resource == PLUGIN_MEMORY || resource == PLUGIN_STORAGE;
}

QuantityText plugin_amount_text(PluginResource resource, int64_t amount)
{
    if (counts_bytes(resource))
        return quantity_canonical(quantity_of_bytes(amount));
    return quantity_canonical(quantity_of_millis(resource == PLUGIN_CPU ? amount : amount * 1000));
}

QuantityText plugin_memory_text(int64_t bytes)
{
    /* A Job's agent may claim any number. */
    int64_t mebibytes = bytes / (int64_t)MIB + (bytes % (int64_t)MIB > 0);
    Quantity rounded = quantity_of_bytes(mebibytes);
    rounded.nanos *= (int64_t)MIB;
    rounded.format = QUANTITY_BINARY;
    return quantity_canonical(rounded);
}

/* What the author of "100MB", "2 gb" or "100m" most likely meant. */
static char *suggest(PluginResource resource, Str text)
{
    size_t digits = 0;
    while (digits < text.len && text.ptr[digits] && strchr("0123456789.", text.ptr[digits]))
        digits++;
    Str number = {text.ptr, digits}, unit = str_trim((Str){text.ptr + digits, text.len - digits});
    int letter = unit.len ? unit.ptr[0] & ~0x20 : 'M';
    Quantity parsed;
    if (counts_bytes(resource) && letter && strchr("MGT", letter) && quantity_parse(number, &parsed) &&
        parsed.nanos > 0)
        return text_printf("write " STR_FMT "%ci", STR_ARG(number), letter);
    return text_printf("write it like %s", resources[resource].example);
}

static const char *find_fault(PluginResource resource, Str text, int64_t *amount)
{
    Quantity quantity;
    if (!quantity_parse(text, &quantity))
        return "is not a Kubernetes quantity";
    if (quantity.nanos < 0)
        return "is negative";
    if (quantity.nanos == 0 && resource != PLUGIN_GPU)
        return "is zero";
    *amount = resource == PLUGIN_CPU ? quantity_millis(quantity) : quantity_units(quantity);
    if (*amount > resources[resource].most)
        return "is more than any machine has";
    if (counts_bytes(resource)) {
        if (str_ends(text, "m"))
            return "is in thousandths of a byte";
        return *amount < resources[resource].least ? "is less than 1Mi (a bare number counts bytes)" : NULL;
    }
    if (quantity.format == QUANTITY_BINARY)
        return "has a unit of memory";
    if (resource == PLUGIN_CPU)
        return quantity.nanos % 1000000 ? "is finer than 1m" : NULL;
    return quantity.nanos % 1000000000 ? "is not a whole number" : NULL;
}

Error *plugin_amount_parse(PluginResource resource, const json_t *value, int64_t *out)
{
    AUTO_FREE char *written = json_is_string(value) ? text_dup(json_string_value(value)) : doc_dump(value);
    Str text = str_trim(str_of(written));
    int64_t amount = 0;
    const char *fault = find_fault(resource, text, &amount);
    if (fault) {
        text.len = MIN(text.len, 80);
        AUTO_FREE char *advice = suggest(resource, text);
        return error_new(ERR_INVALID, "\"" STR_FMT "\" %s: %s", STR_ARG(text), fault, advice);
    }
    *out = amount;
    return NULL;
}

Error *plugin_amount_check(const PluginBounds *bounds, PluginResource resource, int64_t amount)
{
    int64_t min = bounds->min.of[resource], max = bounds->max.of[resource];
    bool low = amount < min;
    if (!low && (max == 0 || amount <= max))
        return NULL;
    QuantityText bound = plugin_amount_text(resource, low ? min : max);
    return error_new(ERR_INVALID, "%s is %s the plugin's %s_%s: use %s or %s",
                     plugin_amount_text(resource, amount).text, low ? "below" : "above", low ? "min" : "max",
                     resources[resource].key, bound.text, low ? "more" : "less");
}
