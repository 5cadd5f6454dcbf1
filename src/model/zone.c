#include "model/zone.h"

#include <ctype.h>
#include <stdlib.h>
#include <time.h>

#include "base/fs.h"

enum { HEADER_SIZE = 44, COUNTS_AT = 20, TYPE_SIZE = 6, HOUR_S = 3600, DAY_S = 86400, MAX_FILE_SIZE = 65536 };

typedef struct {
    size_t transitions, types, size;
} Block;

static int64_t big_endian(const char *bytes, size_t width)
{
    uint64_t value = bytes[0] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return (int64_t)value;
}

static bool read_block(Str data, size_t time_size, Block *out)
{
    if (data.len < HEADER_SIZE || !str_starts(data, "TZif"))
        return false;
    const size_t item_sizes[] = {1, 1, time_size + 4, time_size + 1, TYPE_SIZE, 1};
    size_t counts[COUNT(item_sizes)], size = HEADER_SIZE;
    for (size_t i = 0; i < COUNT(counts); i++) {
        counts[i] = (uint32_t)big_endian(data.ptr + COUNTS_AT + 4 * i, 4);
        size += counts[i] * item_sizes[i];
    }
    *out = (Block){.transitions = counts[3], .types = counts[4], .size = size};
    return size <= data.len && out->types > 0;
}

static bool skip(const char **at, char c)
{
    if (**at != c)
        return false;
    ++*at;
    return true;
}

static int64_t read_number(const char **at)
{
    int64_t value = 0;
    for (; isdigit((unsigned char)**at) && value < 1000; ++*at)
        value = value * 10 + (**at - '0');
    return value;
}

static int64_t read_clock(const char **at)
{
    int64_t sign = skip(at, '-') ? -1 : 1;
    skip(at, '+');
    int64_t seconds = read_number(at) * HOUR_S;
    for (int64_t unit = 60; unit > 0 && skip(at, ':'); unit /= 60)
        seconds += read_number(at) * unit;
    return sign * seconds;
}

static bool skip_name(const char **at)
{
    const char *start = *at, *close = **at == '<' ? strchr(*at, '>') : NULL;
    if (close)
        *at = close + 1;
    while (!close && isalpha((unsigned char)**at))
        ++*at;
    return *at > start;
}

/* ",Mmonth.week.weekday[/time]" as a local time in the given year. */
static bool read_change(const char **at, int year, int64_t *local_s)
{
    if (!skip(at, ',') || !skip(at, 'M'))
        return false;
    int month = (int)read_number(at);
    int64_t week = skip(at, '.') ? read_number(at) : 0, weekday = skip(at, '.') ? read_number(at) : 0;
    int64_t clock = skip(at, '/') ? read_clock(at) : 2 * HOUR_S;
    struct tm first = {.tm_year = year, .tm_mon = month - 1, .tm_mday = 1}, next = first;
    next.tm_mon++;
    int64_t month_start = timegm(&first);
    int64_t day = month_start + ((weekday - first.tm_wday + 7) % 7 + (week - 1) * 7) * DAY_S;
    *local_s = (day >= timegm(&next) ? day - 7 * DAY_S : day) + clock;
    return true;
}

/* The POSIX rule, such as "CET-1CEST,M3.5.0,M10.5.0/3", that covers the time after a file's last transition. */
static bool rule_offset(const char *rule, time_t at_s, int64_t *offset_s)
{
    if (!skip_name(&rule))
        return false;
    int64_t standard = -read_clock(&rule), start, end;
    *offset_s = standard;
    if (!skip_name(&rule))
        return true;
    int64_t summer = *rule == ',' ? standard + HOUR_S : -read_clock(&rule);
    struct tm date;
    if (!gmtime_r(&at_s, &date) || !read_change(&rule, date.tm_year, &start) || !read_change(&rule, date.tm_year, &end))
        return false;
    bool started = at_s >= start - standard, ended = at_s >= end - summer;
    if (start < end ? started && !ended : started || !ended)
        *offset_s = summer;
    return true;
}

bool zone_offset_in(Str file, int64_t at_s, int64_t *offset_s)
{
    Block old, block;
    if (!read_block(file, 4, &old))
        return false;
    Str data = {file.ptr + old.size, file.len - old.size};
    if (!read_block(data, 8, &block))
        return false;
    const char *times = data.ptr + HEADER_SIZE, *indexes = times + 8 * block.transitions;
    size_t passed = 0;
    while (passed < block.transitions && big_endian(times + 8 * passed, 8) <= at_s)
        passed++;
    AUTO_FREE char *rule = str_dup(str_trim((Str){data.ptr + block.size, data.len - block.size}));
    if (passed == block.transitions && *rule)
        return rule_offset(rule, at_s, offset_s);
    size_t type = passed ? (unsigned char)indexes[passed - 1] : 0;
    if (type >= block.types)
        return false;
    *offset_s = big_endian(indexes + block.transitions + TYPE_SIZE * type, 4);
    return true;
}

Error *zone_offset(const char *name, int64_t at_s, int64_t *offset_s)
{
    *offset_s = 0;
    if (text_empty(name) || text_is(name, "UTC"))
        return NULL;
    const char *dir = getenv("ZONEINFO");
    AUTO_FREE char *path = path_join(text_empty(dir) ? "/usr/share/zoneinfo" : dir, name);
    AUTO(buf_drop) Buf file = {0};
    if (path_escapes(name) || error_discard(fs_read(path, MAX_FILE_SIZE, &file)) ||
        !zone_offset_in(buf_view(&file), at_s, offset_s))
        return error_new(ERR_INVALID, "unknown time zone '%s'", name);
    return NULL;
}
