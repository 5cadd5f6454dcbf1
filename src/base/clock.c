#include "base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/hash.h"

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_ms(void)
{
    return read_ms(CLOCK_BOOTTIME) + 1;
}

int64_t clock_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_wall_s(void)
{
    return clock_wall_ms() / 1000;
}

TimeText time_format(int64_t unix_s)
{
    TimeText result = {0};
    struct tm parts = {0};
    time_t seconds = (time_t)unix_s;
    gmtime_r(&seconds, &parts);
    strftime(result.text, sizeof result.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return result;
}

TimeText time_format_micro(int64_t unix_ms)
{
    TimeText result = time_format(unix_ms / 1000);
    size_t zone = strcspn(result.text, "Z");
    snprintf(result.text + zone, sizeof result.text - zone, ".%03d000Z", (int)(unix_ms % 1000));
    return result;
}

bool time_parse(const char *text, int64_t *unix_s)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    if (!rest)
        return false;
    if (*rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return false;
    *unix_s = timegm(&parts) - zone.tm_gmtoff;
    return true;
}

/* Takes one "1.5h" off the text and adds it to *total_ms. */
static bool take_duration_term(Str *text, double *total_ms)
{
    static const struct {
        const char *unit;
        double ms;
    } units[] = {{"ns", 1e-6}, {"us", 1e-3}, {"µs", 1e-3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 3.6e6}};
    double digits = 0, divisor = 1;
    size_t at = 0;
    bool fraction = false;
    for (; at < text->len && (isdigit((unsigned char)text->ptr[at]) || (text->ptr[at] == '.' && !fraction)); at++) {
        if (text->ptr[at] == '.') {
            fraction = true;
            continue;
        }
        digits = digits * 10 + (text->ptr[at] - '0');
        divisor *= fraction ? 10 : 1;
    }
    if (at == (size_t)fraction)
        return false;
    Str rest = {text->ptr + at, text->len - at};
    for (size_t i = 0; i < COUNT(units); i++)
        if (str_starts(rest, units[i].unit)) {
            size_t len = strlen(units[i].unit);
            *text = (Str){rest.ptr + len, rest.len - len};
            *total_ms += digits * units[i].ms / divisor;
            return true;
        }
    return false;
}

bool duration_parse(Str text, int64_t *ms)
{
    const double longest_ms = 9.223e12; /* what Go's 64 bits of nanoseconds hold */
    bool negative = str_starts(text, "-");
    if (negative || str_starts(text, "+"))
        text = (Str){text.ptr + 1, text.len - 1};
    double total = 0;
    if (!str_is(text, "0")) {
        do {
            if (!take_duration_term(&text, &total) || !(total < longest_ms))
                return false;
        } while (text.len > 0);
    }
    *ms = (int64_t)(negative ? -total : total);
    return true;
}

bool duration_parse_setting(Str text, int64_t *ms)
{
    enum { MAX_DAYS = 106751 }; /* what Go's 64 bits of nanoseconds hold */
    int64_t days = 0;
    if (!str_ends(text, "d") || !str_to_int((Str){text.ptr, text.len - 1}, &days) || days < 0 || days > MAX_DAYS)
        return duration_parse(text, ms);
    *ms = days * 24 * HOUR_MS;
    return true;
}

TimeText duration_format(int64_t ms)
{
    AUTO(buf_drop) Buf out = {0};
    buf_add(&out, ms < 0 ? "-" : "");
    ms = ms < 0 ? -MAX(ms, -INT64_MAX) : ms;
    if (ms >= HOUR_MS)
        buf_printf(&out, "%" PRId64 "h", ms / HOUR_MS);
    if (ms >= MINUTE_MS)
        buf_printf(&out, "%" PRId64 "m", ms % HOUR_MS / MINUTE_MS);
    if (ms > 0 && ms < SECOND_MS)
        buf_printf(&out, "%" PRId64 "ms", ms);
    else
        buf_printf(&out, "%gs", (double)(ms % MINUTE_MS) / 1000);
    TimeText result;
    snprintf(result.text, sizeof result.text, "%s", buf_text(&out));
    return result;
}

int64_t backoff_ms(unsigned earlier_failures, int64_t first_ms, int64_t max_ms)
{
    int64_t delay = first_ms;
    for (unsigned i = 0; i < earlier_failures && i < 62 && delay < max_ms; i++)
        delay *= 2;
    delay = MIN(delay, max_ms);
    return delay - (int64_t)random_below((uint64_t)delay / 2);
}
