/* The controller's metrics, under Argo CD's names where it has them. */
#pragma once

#include "base/metrics.h"
#include "controller/state.h"

/* Its user is the Controller. */
MetricCollector app_metrics_collect;

void app_metrics_reconciled(const Pass *pass, int64_t took_ms);
/* Counts pass->ended_operation, if there is one. */
void app_metrics_committed(const Pass *pass);
void app_metrics_forget(const AppEntry *entry);
