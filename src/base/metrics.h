/* Prometheus metrics of the process. I/O thread only.
 *
 *   static Metric fetches = {"argocd_git_request_total", "Git requests.", METRIC_COUNTER, .labels = {"repo"}};
 *   metric_add(&fetches, 1, LABELS(url));
 *
 * A metric is exported from its first use. Series that mirror other state come from a collector instead. */
#pragma once

#include "base/error.h"
#include "base/map.h"

typedef enum { METRIC_COUNTER, METRIC_GAUGE, METRIC_HISTOGRAM } MetricType;
enum { METRIC_MAX_LABELS = 12, METRIC_MAX_BOUNDS = 14 };

typedef struct Metric {
    const char *name, *help;
    MetricType type;
    const char *labels[METRIC_MAX_LABELS];
    double bounds[METRIC_MAX_BOUNDS]; /* a histogram's, rising and above zero */
    Map series;                       /* private, as are the rest */
    struct Metric *next;
    bool registered;
} Metric;

/* One value for each label, in order. Pass NULL for a metric without labels. */
#define LABELS(...) ((const char *const[METRIC_MAX_LABELS]){__VA_ARGS__})

void metric_add(Metric *metric, double amount, const char *const *values);
void metric_set(Metric *metric, double value, const char *const *values);
void metric_observe(Metric *metric, double value, const char *const *values);
/* Removes the series whose first count labels have these values. */
void metric_forget(Metric *metric, const char *const *values, size_t count);

/* A collector writes a header for each of its metrics, then the samples. It runs in a task, and one that has many
 * samples calls task_share_loop between them. */
typedef void MetricCollector(void *user, Buf *out);
void metrics_add_collector(MetricCollector *collect, void *user);
void metrics_remove_collector(MetricCollector *collect, void *user);
void metric_write_header(Buf *out, const Metric *metric);
void metric_write_sample(Buf *out, const Metric *metric, double value, const char *const *values);
/* Appends name="value", escaped, for collectors whose labels are not fixed. */
void metric_write_label(Buf *out, const char *name, const char *value);

/* Everything, with the process's CPU, memory and descriptors, in the text format. pause, which may be NULL, is called
 * between series. Metrics may change while it waits, and its error ends the writing. */
MUST_USE Error *metrics_write(Buf *out, Error *(*pause)(void));
