#include "health/health.h"

#include "base/doc.h"
#include "base/glob.h"
#include "health/builtin.h"
#include "health/script.h"
#include "model/app.h"

static const char *const names[] = {
    [HEALTH_NONE] = "",
    [HEALTH_HEALTHY] = "Healthy",
    [HEALTH_SUSPENDED] = "Suspended",
    [HEALTH_PROGRESSING] = "Progressing",
    [HEALTH_MISSING] = "Missing",
    [HEALTH_DEGRADED] = "Degraded",
    [HEALTH_UNKNOWN] = "Unknown",
};

const char *health_name(HealthStatus status)
{
    return names[status];
}

HealthStatus health_parse(const char *name)
{
    for (size_t i = 0; i < COUNT(names); i++)
        if (text_is(name, names[i]))
            return (HealthStatus)i;
    return HEALTH_NONE;
}

HealthStatus health_worst(HealthStatus a, HealthStatus b)
{
    return MAX(a, b);
}

void health_drop(Health *health)
{
    mem_drop(&health->message);
}

Health health_of(HealthStatus status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = text_vprintf(format, args);
    va_end(args);
    AUTO(buf_drop) Buf message = {0};
    buf_add_utf8(&message, str_of(text)); /* a script may cut a character in two */
    return (Health){.status = status, .message = message.len > 0 ? buf_take(&message) : NULL};
}

Health health_failure(Error *err)
{
    Health health = health_of(HEALTH_UNKNOWN, "%s", err->message);
    health.failed = true;
    error_drop(&err);
    return health;
}

/* Of several patterns that match, the longest is likely the most specific. */
static const json_t *configured_script(const Settings *settings, const char *key)
{
    json_t *entry, *best = json_object_get(settings->health_scripts, key);
    if (best)
        return best;
    const char *pattern;
    size_t best_length = 0;
    json_object_foreach((json_t *)settings->health_scripts, pattern, entry)
        if (strlen(pattern) > best_length && glob_match(GLOB_TEXT, str_of(pattern), str_of(key))) {
            best = entry;
            best_length = strlen(pattern);
        }
    return best;
}

static Error *find_script(const Settings *settings, Str group, const char *kind, const char **script, bool *open_libs)
{
    AUTO_FREE char *key = text_printf(STR_FMT "%s%s", STR_ARG(group), group.len > 0 ? "/" : "", kind);
    const json_t *configured = configured_script(settings, key);
    *open_libs = !configured || doc_bool(configured, "useOpenLibs");
    if (!configured)
        return script_find_in_directory(key, script);
    *script = doc_str(configured, "script");
    return NULL;
}

bool health_has_script(const Settings *settings, const char *group, const char *kind)
{
    const char *script = NULL;
    bool open_libs;
    return error_discard(find_script(settings, str_of(group), kind, &script, &open_libs)) || script;
}

Health health_run_check(const Settings *settings, const json_t *live)
{
    const char *script = NULL;
    bool open_libs;
    Error *err = find_script(settings, object_api_group(live), doc_str(live, "kind"), &script, &open_libs);
    if (err)
        return health_failure(err);
    return script ? script_assess(script, open_libs, live) : builtin_health(live);
}

Health health_assess(const Settings *settings, const json_t *live)
{
    if (doc_get(live, "metadata.deletionTimestamp") &&
        !doc_array_has(doc_get(live, "metadata.finalizers"), HOOK_FINALIZER))
        return health_of(HEALTH_PROGRESSING, "Pending deletion");
    return health_run_check(settings, live);
}
