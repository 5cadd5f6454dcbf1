/* The controller's metrics, under Argo CD's names where it has them. */
#pragma once

#include "report/app_report.h"

/* The flags that add labels and series. */
typedef struct {
    StrList app_labels, app_conditions, cluster_labels;
} MetricOptions;

void metrics_note_pass(const json_t *app, const char *server, int64_t took_ms);
/* state is that of an operation whose end has been stored. */
void metrics_note_operation(const json_t *app, const char *server, const json_t *state);
void metrics_forget_app(const App *app);

/* Appends the gauges. Lets others run meanwhile, so it waits. */
void metrics_write_shard(Buf *out, const ShardReport *shard, const MetricOptions *options);
