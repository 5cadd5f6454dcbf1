#include "health/health.h"

#include "base/clock.h"
#include "base/doc.h"
#include "base/glob.h"
#include "health/builtin.h"
#include "health/conventions.h"
#include "health/result.h"
#include "health/script.h"
#include "io/task.h"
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

static Health run_check(const Settings *settings, const json_t *live, bool may_wait)
{
    Script script = {0};
    Error *err = find_script(settings, object_api_group(live), doc_str(live, "kind"), &script.text, &script.open_libs);
    if (err)
        return health_failure(err);
    if (!script.text)
        return builtin_health(live);
    /* An object below a root carries no mark, and its namespace is the best guess. */
    Str owner = tracking_object_owner(&settings->tracking, live);
    if (owner.len == 0)
        owner = str_of(doc_str(live, "metadata.namespace"));
    return may_wait ? script_assess(script, owner, live) : script_glance(script, owner, live);
}

static Health judge(const Settings *settings, const json_t *live, bool may_wait)
{
    if (doc_get(live, "metadata.deletionTimestamp") &&
        !doc_array_has(doc_get(live, "metadata.finalizers"), HOOK_FINALIZER))
        return health_of(HEALTH_PROGRESSING, "Pending deletion");
    return run_check(settings, live, may_wait);
}

Health health_run_check(const Settings *settings, const json_t *live)
{
    return run_check(settings, live, true);
}

Health health_assess(const Settings *settings, const json_t *live)
{
    return judge(settings, live, task_is_current());
}

Health health_glance(const Settings *settings, const json_t *live)
{
    return judge(settings, live, false);
}

bool health_may_differ(const Settings *settings, const json_t *before, const json_t *after)
{
    AUTO(health_drop) Health was = health_glance(settings, before);
    AUTO(health_drop) Health is = health_glance(settings, after);
    return was.postponed || is.postponed || was.status != is.status;
}

int64_t health_first_status_wait_ms(const Settings *settings, const json_t *live, int64_t now_unix_ms)
{
    const int64_t patience_ms = 10 * SECOND_MS;
    AUTO_FREE char *group = str_dup(object_api_group(live));
    int64_t created_s = 0;
    if (!conventions_apply(live) || !doc_is_empty(doc_get(live, "status")) ||
        health_has_script(settings, group, doc_str(live, "kind")) ||
        !time_parse(doc_str(live, "metadata.creationTimestamp"), &created_s))
        return 0;
    return MIN(MAX(created_s * SECOND_MS + patience_ms - now_unix_ms, 0), patience_ms);
}
