#include "model/cron.h"

#include <ctype.h>
#include <strings.h>
#include <time.h>

enum { MINUTE_S = 60, HOUR_S = 3600, DAY_S = 86400, HORIZON_S = 5 * 366 * DAY_S, NAME_LENGTH = 3 };

typedef struct {
    const char *title;
    int64_t low, high;
    const char *names;
} Field;

static const Field fields[] = {
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of month", 1, 31, ""},
    {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    {"day of week", 0, 6, "sunmontuewedthufrisat"},
};

static bool parse_value(const Field *field, Str text, int64_t *out)
{
    for (int64_t i = 0; text.len == NAME_LENGTH && field->names[i * NAME_LENGTH]; i++)
        if (strncasecmp(text.ptr, field->names + i * NAME_LENGTH, NAME_LENGTH) == 0) {
            *out = field->low + i;
            return true;
        }
    return str_to_int(text, out) && *out >= field->low && *out <= field->high;
}

static bool parse_term(const Field *field, Str term, uint64_t *bits, bool *any)
{
    Str range, step_text, first, last;
    int64_t low = field->low, high = field->high, step = 1;
    bool stepped = str_cut(term, '/', &range, &step_text);
    if (stepped && (!str_to_int(step_text, &step) || step <= 0))
        return false;
    if (str_is(range, "*") || str_is(range, "?")) {
        *any = *any || step == 1;
    } else {
        bool ranged = str_cut(range, '-', &first, &last);
        if (!parse_value(field, first, &low) || (ranged && !parse_value(field, last, &high)) || low > high)
            return false;
        if (!ranged && !stepped)
            high = low;
    }
    for (int64_t value = low; value <= high; value += MIN(step, 64))
        *bits |= UINT64_C(1) << value;
    return true;
}

static bool next_word(Str *rest, Str *word)
{
    *rest = str_trim(*rest);
    size_t length = 0;
    while (length < rest->len && !isspace((unsigned char)rest->ptr[length]))
        length++;
    if (length == 0)
        return false;
    *word = (Str){rest->ptr, length};
    *rest = (Str){rest->ptr + length, rest->len - length};
    return true;
}

Error *cron_parse(Str text, Cron *out)
{
    uint64_t bits[COUNT(fields)] = {0};
    bool any[COUNT(fields)] = {0};
    Str word;
    for (size_t i = 0; i < COUNT(fields); i++) {
        if (!next_word(&text, &word))
            return error_new(ERR_INVALID, "expected 5 fields, found %zu", i);
        for (Str term; str_next(&word, ',', &term);)
            if (term.len > 0 && !parse_term(&fields[i], term, &bits[i], &any[i]))
                return error_new(ERR_INVALID, "'" STR_FMT "' is not a valid %s", STR_ARG(term), fields[i].title);
        if (!bits[i])
            return error_new(ERR_INVALID, "the %s is empty", fields[i].title);
    }
    if (next_word(&text, &word))
        return error_new(ERR_INVALID, "expected 5 fields, found more");
    *out = (Cron){bits[0], bits[1], bits[2], bits[3], bits[4], .either_day = !any[2] && !any[4]};
    return NULL;
}

static bool has(uint64_t bits, int value)
{
    return bits >> value & 1;
}

static int64_t next_multiple(int64_t time, int64_t unit)
{
    return time - (time % unit + unit) % unit + unit;
}

bool cron_fires_between(const Cron *cron, int64_t after_s, int64_t before_s)
{
    before_s = MIN(before_s, after_s + HORIZON_S);
    for (time_t time = next_multiple(after_s, MINUTE_S); time < before_s;) {
        struct tm at;
        if (!gmtime_r(&time, &at))
            return false;
        bool day = has(cron->days, at.tm_mday), weekday = has(cron->weekdays, at.tm_wday);
        if (!has(cron->months, at.tm_mon + 1) || !(cron->either_day ? day || weekday : day && weekday))
            time = next_multiple(time, DAY_S);
        else if (!has(cron->hours, at.tm_hour))
            time = next_multiple(time, HOUR_S);
        else if (!has(cron->minutes, at.tm_min))
            time += MINUTE_S;
        else
            return true;
    }
    return false;
}
