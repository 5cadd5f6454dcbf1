/* The two parsers behind sync windows: cron schedules and time zone files. */
#include "model/cron.h"
#include "model/zone.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int64_t now = 1900000000;
    Str input = {(const char *)data, size};
    Cron cron;
    int64_t offset;
    if (!error_discard(cron_parse(input, &cron)))
        cron_fires_between(&cron, now, INT64_MAX);
    zone_offset_in(input, now, &offset);
    return 0;
}
