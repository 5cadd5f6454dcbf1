/* Reads the process's own metrics, as a scrape would. */
#pragma once

#include <stdlib.h>

#include "base/metrics.h"

/* The sum of a metric's series whose label has that value; label may be NULL for all. */
static inline double exported_total(const char *name, const char *label, const char *value)
{
    AUTO(buf_drop) Buf text = {0};
    AUTO(buf_drop) Buf wanted = {0};
    error_discard(metrics_write(&text, NULL));
    if (label)
        metric_write_label(&wanted, label, value);
    double total = 0;
    Str lines = buf_view(&text);
    for (Str line; str_next(&lines, '\n', &line);)
        if (str_starts(line, name) && strchr("{ ", line.ptr[strlen(name)]) && str_contains(line, buf_text(&wanted)))
            total += strtod(memrchr(line.ptr, ' ', line.len), NULL);
    return total;
}
