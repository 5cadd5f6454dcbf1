/* Time and durations. */
#pragma once

#include "base/str.h"

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)

/* Monotonic, counting time asleep too, and always above zero. */
int64_t clock_ms(void);
/* Since 1970. */
int64_t clock_wall_ms(void);
int64_t clock_wall_s(void);

/* A short text by value:  printf("%s", time_format(now).text) */
typedef struct {
    char text[40];
} TimeText;

/* RFC 3339 in UTC, in whole seconds, or with the microseconds that Leases have. */
TimeText time_format(int64_t unix_s);
TimeText time_format_micro(int64_t unix_ms);
/* RFC 3339 with any offset; a fraction is dropped. */
bool time_parse(const char *text, int64_t *unix_s);

/* Go's syntax ("1h30m", "250ms", "0"), rounded down to milliseconds. */
bool duration_parse(Str text, int64_t *ms);
/* The same, or whole days ("7d"), as Argo CD reads its environment. */
bool duration_parse_setting(Str text, int64_t *ms);
TimeText duration_format(int64_t ms);

/* first_ms doubled for each earlier failure, capped at max_ms, less a random part of up to half. */
int64_t backoff_ms(unsigned earlier_failures, int64_t first_ms, int64_t max_ms);
