/* Five-field cron schedules: minute, hour, day of month, month, day of week. Each field is a list of `*`, `?`, numbers,
 * names (JAN, MON), ranges and /steps. */
#pragma once

#include "base/error.h"
#include "base/str.h"

typedef struct {
    uint64_t minutes, hours, days, months, weekdays;
    bool either_day; /* both day fields are restricted, so a day needs to fit only one */
} Cron;

MUST_USE Error *cron_parse(Str text, Cron *out);
/* Whether the schedule, read in UTC, fires strictly between two Unix times. Looks ahead five years at most. */
bool cron_fires_between(const Cron *cron, int64_t after_s, int64_t before_s);
