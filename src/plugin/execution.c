#include "plugin/execution.h"

#include "base/doc.h"
#include "base/log.h"
#include "plugin/order.h"
#include "plugin/worker.h"

Error *execution_conclude(Execution *execution, const json_t *report)
{
    static const char *const causes[] = {"memory", "timeout", "output"};
    execution->peak_memory = doc_int(report, "peak");
    json_decref(execution->trace);
    execution->trace = json_incref(doc_get(report, "trace"));
    for (size_t i = 0; i < COUNT(causes); i++) {
        if (doc_is(report, "killedFor", causes[i]))
            execution->killed_for = causes[i];
    }
    return order_report_error(execution->order, report, execution->memory_advice);
}

Error *execution_run_here(Execution *execution)
{
    doc_set_take(execution->order, "manifests", json_true());
    json_auto_t *report = NULL;
    TRY(worker_run(execution->order, execution->dir, execution->claim, execution->lease_end, &report));
    return execution_conclude(execution, report);
}

void execution_wait_for(Execution *execution, const char *reason)
{
    const char *application = execution->request->application;
    if (reason && !text_is(reason, execution->waiting_for))
        log_app(LOG_INFO, text_empty(application) ? NULL : application, "plugin %s: waiting for %s",
                execution->plugin->name, reason);
    /* It may quote a message that was cut inside a character, and it goes into JSON. */
    AUTO(buf_drop) Buf text = {0};
    buf_add_utf8(&text, str_of(reason));
    text_set(&execution->waiting_for, reason ? buf_text(&text) : NULL);
}
