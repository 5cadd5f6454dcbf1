#include "model/window.h"

#include "base/clock.h"
#include "base/doc.h"
#include "base/glob.h"
#include "model/cron.h"
#include "model/zone.h"

typedef struct {
    bool any, all_manual, all_overrun;
} Tally;

static Error *any_matches(const json_t *patterns, const char *text, const char *other_text, bool *out)
{
    *out = false;
    DOC_EACH(item, patterns) {
        Str pattern = str_of(json_string_value(item));
        if (!glob_is_valid(GLOB_TEXT, pattern))
            return error_new(ERR_INVALID, "cannot parse pattern '" STR_FMT "'", STR_ARG(pattern));
        *out = *out || glob_match(GLOB_TEXT, pattern, str_of(text)) ||
               (!text_empty(other_text) && glob_match(GLOB_TEXT, pattern, str_of(other_text)));
    }
    return NULL;
}

static Error *window_applies(const json_t *window, const json_t *app, bool *out)
{
    const char *server = doc_str(app, "spec.destination.server"), *name = doc_str(app, "spec.destination.name");
    const struct {
        const char *list, *text, *other_text;
    } tests[] = {
        {"applications", doc_str(app, "metadata.name"), NULL},
        {"clusters", *server ? server : name, name},
        {"namespaces", doc_str(app, "spec.destination.namespace"), NULL},
    };
    bool any = false, all = true;
    for (size_t i = 0; i < COUNT(tests); i++) {
        const json_t *patterns = doc_get(window, tests[i].list);
        bool matches;
        TRY(any_matches(patterns, tests[i].text, tests[i].other_text, &matches));
        any = any || matches;
        all = all && (matches || json_array_size(patterns) == 0);
    }
    *out = any && (all || !doc_bool(window, "andOperator"));
    return NULL;
}

static Error *window_is_active(const json_t *window, int64_t now, bool *out)
{
    const char *schedule = doc_str(window, "schedule"), *duration = doc_str(window, "duration");
    Cron cron;
    int64_t length_ms, offset_s;
    TRY(error_wrap(cron_parse(str_of(schedule), &cron), "cannot parse schedule '%s'", schedule));
    if (!duration_parse(str_of(duration), &length_ms))
        return error_new(ERR_INVALID, "cannot parse duration '%s'", duration);
    TRY(zone_offset(doc_str(window, "timeZone"), now, &offset_s));
    int64_t local = now + offset_s, earliest = local - length_ms / SECOND_MS;
    /* Argo CD holds a window whose schedule never fires (30 February) to be always active. */
    *out = cron_fires_between(&cron, earliest, local + 1) || !cron_fires_between(&cron, earliest, INT64_MAX);
    return NULL;
}

static void tally(Tally *windows, const json_t *window)
{
    windows->all_manual = (windows->all_manual || !windows->any) && doc_bool(window, "manualSync");
    windows->all_overrun = (windows->all_overrun || !windows->any) && doc_bool(window, "syncOverrun");
    windows->any = true;
}

/* *overrun: whether all the windows that keep it shut let a sync under way go on. */
static Error *judge(const json_t *project, const json_t *app, bool manual, int64_t now, bool *open, bool *overrun)
{
    *open = false;
    Tally active_denies = {0}, active_allows = {0}, inactive_allows = {0};
    DOC_EACH(window, doc_get(project, "spec.syncWindows")) {
        bool applies = false, active = false;
        Error *err = window_applies(window, app, &applies);
        if (!err && applies)
            err = window_is_active(window, now, &active);
        if (err)
            return error_wrap(err, "invalid sync windows: syncWindows[%zu]", window_index);
        if (applies && doc_is(window, "kind", "allow"))
            tally(active ? &active_allows : &inactive_allows, window);
        else if (applies && !doc_is(window, "kind", "deny"))
            return error_new(ERR_INVALID, "invalid sync windows: syncWindows[%zu]: kind '%s' is neither allow nor deny",
                             window_index, doc_str(window, "kind"));
        else if (active)
            tally(&active_denies, window);
    }
    if (active_denies.any)
        *open = manual && active_denies.all_manual;
    else
        *open = active_allows.any || !inactive_allows.any || (manual && inactive_allows.all_manual);
    *overrun = active_denies.any ? active_denies.all_overrun : inactive_allows.all_overrun;
    return NULL;
}

Error *window_allows_sync(const json_t *project, const json_t *app, bool manual, int64_t now, bool *open)
{
    return judge(project, app, manual, now, open, &(bool){false});
}

Error *window_allows_operation(const json_t *project, const json_t *app, bool manual, int64_t started, int64_t now,
                               bool *open)
{
    bool overrun = false;
    TRY(judge(project, app, manual, now, open, &overrun));
    return !*open && overrun && started > 0 ? window_allows_sync(project, app, manual, started, open) : NULL;
}

int64_t window_recheck_ms(int64_t now_ms)
{
    return MINUTE_MS - now_ms % MINUTE_MS + SECOND_MS;
}
