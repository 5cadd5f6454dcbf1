#include "base/metrics.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fs.h"

/* A series is keyed by its labels as they are printed. */
typedef struct {
    double value;      /* a histogram's sum */
    uint64_t counts[]; /* a histogram's: one for each bound, then the total */
} Series;

typedef struct {
    MetricCollector *collect;
    void *user;
} Collector;

static Metric *metrics;
static VEC(Collector) collectors;

void metric_write_label(Buf *out, const char *name, const char *value)
{
    AUTO(buf_drop) Buf valid = {0};
    buf_add_utf8(&valid, str_of(value));
    buf_printf(out, "%s=\"", name);
    for (const char *c = buf_text(&valid); *c; c++) {
        if (*c == '\\' || *c == '"' || *c == '\n')
            buf_add_char(out, '\\');
        buf_add_char(out, (char)(*c == '\n' ? 'n' : *c));
    }
    buf_add_char(out, '"');
}

static void write_labels(Buf *out, const Metric *metric, const char *const *values, size_t count)
{
    for (size_t i = 0; values && i < count && metric->labels[i]; i++) {
        buf_add(out, i > 0 ? "," : "");
        metric_write_label(out, metric->labels[i], values[i]);
    }
}

static size_t bound_count(const Metric *metric)
{
    size_t count = 0;
    while (count < METRIC_MAX_BOUNDS && metric->bounds[count] > 0)
        count++;
    return count;
}

static Series *series_of(Metric *metric, const char *const *values)
{
    if (!metric->registered) {
        metric->registered = true;
        metric->next = metrics;
        metrics = metric;
    }
    AUTO(buf_drop) Buf key = {0};
    write_labels(&key, metric, values, METRIC_MAX_LABELS);
    Series *series = map_get(&metric->series, buf_text(&key));
    if (!series) {
        series = mem_new(1, sizeof *series + (bound_count(metric) + 1) * sizeof(uint64_t));
        map_put(&metric->series, buf_text(&key), series);
    }
    return series;
}

void metric_add(Metric *metric, double amount, const char *const *values)
{
    series_of(metric, values)->value += amount;
}

void metric_set(Metric *metric, double value, const char *const *values)
{
    series_of(metric, values)->value = value;
}

void metric_observe(Metric *metric, double value, const char *const *values)
{
    Series *series = series_of(metric, values);
    size_t bounds = bound_count(metric);
    series->value += value;
    series->counts[bounds]++;
    for (size_t i = 0; i < bounds; i++)
        series->counts[i] += value <= metric->bounds[i];
}

void metric_forget(Metric *metric, const char *const *values, size_t count)
{
    AUTO(buf_drop) Buf prefix = {0};
    write_labels(&prefix, metric, values, count);
    for (MapIter it = map_iter(&metric->series); map_next(&it);)
        if (text_starts(it.key, buf_text(&prefix)))
            free(map_remove(&metric->series, it.key));
}

void metrics_add_collector(MetricCollector *collect, void *user)
{
    vec_push(&collectors, (Collector){collect, user});
}

void metrics_remove_collector(MetricCollector *collect, void *user)
{
    for (size_t i = 0; i < collectors.len; i++)
        if (collectors.items[i].collect == collect && collectors.items[i].user == user) {
            collectors.items[i] = collectors.items[--collectors.len];
            return;
        }
}

void metric_write_header(Buf *out, const Metric *metric)
{
    static const char *const types[] = {"counter", "gauge", "histogram"};
    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name, types[metric->type]);
}

static void write_line(Buf *out, const char *name, const char *suffix, const char *labels, double value)
{
    buf_printf(out, "%s%s%s%s%s %.15g\n", name, suffix, *labels ? "{" : "", labels, *labels ? "}" : "", value);
}

void metric_write_sample(Buf *out, const Metric *metric, double value, const char *const *values)
{
    AUTO(buf_drop) Buf labels = {0};
    write_labels(&labels, metric, values, METRIC_MAX_LABELS);
    write_line(out, metric->name, "", buf_text(&labels), value);
}

static void write_histogram(Buf *out, const Metric *metric, const char *labels, const Series *series)
{
    size_t bounds = bound_count(metric);
    for (size_t i = 0; i <= bounds; i++) {
        AUTO_FREE char *bound = i < bounds ? text_printf("%.15g", metric->bounds[i]) : text_dup("+Inf");
        AUTO_FREE char *all = text_printf("%s%sle=\"%s\"", labels, *labels ? "," : "", bound);
        write_line(out, metric->name, "_bucket", all, (double)series->counts[i]);
    }
    write_line(out, metric->name, "_sum", labels, series->value);
    write_line(out, metric->name, "_count", labels, (double)series->counts[bounds]);
}

static void write_single(Buf *out, const Metric *metric, double value)
{
    metric_write_header(out, metric);
    metric_write_sample(out, metric, value, NULL);
}

static void write_process(Buf *out)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    write_single(out, &(Metric){"process_cpu_seconds_total", "User and system CPU time.", METRIC_COUNTER},
                 (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                     (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6);
    AUTO(buf_drop) Buf pages = {0};
    if (!error_discard(fs_read("/proc/self/statm", KIB, &pages)))
        write_single(out, &(Metric){"process_resident_memory_bytes", "Resident memory.", METRIC_GAUGE},
                     strtod(buf_text(&pages) + strcspn(buf_text(&pages), " "), NULL) * (double)sysconf(_SC_PAGESIZE));
    AUTO(strlist_drop) StrList descriptors = {0};
    if (!error_discard(fs_list("/proc/self/fd", &descriptors)))
        write_single(out, &(Metric){"process_open_fds", "Open file descriptors.", METRIC_GAUGE},
                     (double)descriptors.len);
}

static Error *write_metric(Buf *out, const Metric *metric, Error *(*pause)(void))
{
    AUTO(strlist_drop) StrList keys = {0};
    for (MapIter it = map_iter(&metric->series); map_next(&it);)
        strlist_add(&keys, it.key);
    metric_write_header(out, metric);
    for (size_t i = 0; i < keys.len; i++) {
        TRY(pause ? pause() : NULL);
        const Series *series = map_get(&metric->series, keys.items[i]);
        if (series && metric->type == METRIC_HISTOGRAM)
            write_histogram(out, metric, keys.items[i], series);
        else if (series)
            write_line(out, metric->name, "", keys.items[i], series->value);
    }
    return NULL;
}

Error *metrics_write(Buf *out, Error *(*pause)(void))
{
    for (const Metric *metric = metrics; metric; metric = metric->next)
        TRY(write_metric(out, metric, pause));
    for (size_t i = 0; i < collectors.len; i++) {
        collectors.items[i].collect(collectors.items[i].user, out);
        TRY(pause ? pause() : NULL);
    }
    write_process(out);
    return NULL;
}
