/* What the queue tells the outside: log lines, metrics and the snapshot. */
#include "base/clock.h"
#include "base/doc.h"
#include "base/log.h"
#include "base/metrics.h"
#include "plugin/state.h"

#define SECONDS                                            \
    {                                                      \
        0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800 \
    }

static Metric runs_total = {"flotilla_plugin_runs_total", "Plugin runs that ended, by result.", METRIC_COUNTER,
                            .labels = {"plugin", "result"}};
static Metric kills_total = {"flotilla_plugin_kills_total", "Plugin runs that were killed, by the limit they passed.",
                             METRIC_COUNTER, .labels = {"plugin", "reason"}};
static Metric shared_total = {"flotilla_plugin_shared_calls_total",
                              "Calls answered by a run that an earlier call began.", METRIC_COUNTER,
                              .labels = {"plugin"}};
static Metric reused_total = {"flotilla_plugin_reused_total",
                              "Calls answered without a run, as nothing that the plugin reads had changed.",
                              METRIC_COUNTER, .labels = {"plugin"}};
static Metric wait_seconds = {"flotilla_plugin_wait_seconds", "Time that runs spent in the queue.", METRIC_HISTOGRAM,
                              .labels = {"plugin"}, .bounds = SECONDS};
static Metric run_seconds = {"flotilla_plugin_run_seconds", "Time from a run's start until its last process was gone.",
                             METRIC_HISTOGRAM, .labels = {"plugin"}, .bounds = SECONDS};
static Metric peak_bytes = {"flotilla_plugin_peak_memory_bytes", "The most memory that each run was seen to use.",
                            METRIC_HISTOGRAM, .labels = {"plugin"},
                            .bounds = {0x1p24, 0x1p25, 0x1p26, 0x1p27, 0x1p28, 0x1p29, 0x1p30, 0x1p31, 0x1p32, 0x1p33}};
static const Metric queue_depth = {"flotilla_plugin_queue_depth", "Runs that wait.", METRIC_GAUGE,
                                   .labels = {"plugin"}};
static const Metric running = {"flotilla_plugin_running", "Runs under way.", METRIC_GAUGE, .labels = {"plugin"}};
static const Metric admitted_bytes = {"flotilla_plugin_memory_admitted_bytes", "Memory set aside for running plugins.",
                                      METRIC_GAUGE};
static const Metric budget_bytes = {"flotilla_plugin_memory_budget_bytes", "The memory budget that plugins share.",
                                    METRIC_GAUGE};

static const char *application_of(const Run *run)
{
    return text_empty(run->request.application) ? NULL : run->request.application;
}

static LogLevel level_for(const Run *run, const Error *err)
{
    if (run->runner->host->is_one_off)
        return LOG_DEBUG;
    return err ? LOG_WARN : LOG_INFO;
}

void report_start(const Run *run, int64_t waited_ms)
{
    const char *plugin = run->runner->plugin->name;
    const Admission *admission = budget_line(WORK_PLUGIN);
    metric_observe(&wait_seconds, (double)waited_ms / 1000, LABELS(plugin));
    log_app(level_for(run, NULL), application_of(run),
            "plugin %s: starting after %s in the queue; %d running, %zu waiting", plugin,
            duration_format(waited_ms).text, admission->running, admission->tickets.len - (size_t)admission->running);
}

void report_end(const Run *run, const Error *err, int64_t ran_ms)
{
    const char *plugin = run->runner->plugin->name, *killed_for = run->execution.killed_for;
    metric_add(&runs_total, 1, LABELS(plugin, err ? "failed" : "succeeded"));
    metric_observe(&run_seconds, (double)ran_ms / 1000, LABELS(plugin));
    metric_observe(&peak_bytes, (double)run->execution.peak_memory, LABELS(plugin));
    if (killed_for)
        metric_add(&kills_total, 1, LABELS(plugin, killed_for));
    /* The error itself goes to the caller: it quotes the plugin's stderr, which may hold anything. */
    log_app(level_for(run, err), application_of(run), "plugin %s: %s%s after %s, with a peak of %s%s%s", plugin,
            killed_for ? "killed for "
            : err      ? "failed"
                       : "finished",
            killed_for ? killed_for : "", duration_format(ran_ms).text,
            plugin_memory_text(run->execution.peak_memory).text, run->outcome.reason ? "; cause: " : "",
            run->outcome.reason ? run->outcome.reason : "");
}

void report_superseded(const Run *run)
{
    metric_add(&runs_total, 1, LABELS(run->runner->plugin->name, "superseded"));
    log_app(LOG_INFO, application_of(run), "plugin %s: a later request replaces the waiting run for revision %s",
            run->runner->plugin->name, run->request.revision);
}

void report_reused(const PluginRunner *runner, const PluginRequest *request)
{
    metric_add(&reused_total, 1, LABELS(runner->plugin->name));
    log_app(LOG_DEBUG, request->application, "plugin %s: its last result holds for revision %s", runner->plugin->name,
            request->revision);
}

void report_shared(const Run *run)
{
    metric_add(&shared_total, 1, LABELS(run->runner->plugin->name));
}

static size_t count_waiting(const PluginRunner *runner)
{
    const Admission *admission = budget_line(WORK_PLUGIN);
    size_t count = 0;
    for (size_t i = 0; i < admission->tickets.len; i++)
        count += admission->tickets.items[i]->group == &runner->group && !admission->tickets.items[i]->running;
    return count;
}

static int64_t memory_admitted(void)
{
    const Admission *admission = budget_line(WORK_PLUGIN);
    int64_t sum = 0;
    for (size_t i = 0; i < admission->tickets.len; i++)
        sum += admission->tickets.items[i]->running ? admission->tickets.items[i]->memory.likely : 0;
    return sum;
}

void report_collect(void *host, Buf *out)
{
    const PluginHost *self = host;
    metric_write_header(out, &queue_depth);
    for (size_t i = 0; i < self->runners.len; i++) {
        const PluginRunner *runner = self->runners.items[i];
        metric_write_sample(out, &queue_depth, (double)count_waiting(runner), LABELS(runner->plugin->name));
    }
    metric_write_header(out, &running);
    for (size_t i = 0; i < self->runners.len; i++) {
        const PluginRunner *runner = self->runners.items[i];
        metric_write_sample(out, &running, runner->group.running, LABELS(runner->plugin->name));
    }
    metric_write_header(out, &admitted_bytes);
    metric_write_sample(out, &admitted_bytes, (double)memory_admitted(), NULL);
    metric_write_header(out, &budget_bytes);
    metric_write_sample(out, &budget_bytes, (double)budget_size(), NULL);
}

static json_t *describe_run(const Run *run)
{
    static const char *const reasons[] = {
        [WAIT_GROUP_LIMIT] = "the plugin's parallelism",
        [WAIT_LIMIT] = "the parallelism limit",
        [WAIT_MEMORY] = "the memory budget",
        [WAIT_EARLIER_RUN] = "an earlier run that needs more memory",
    };
    const Ticket *ticket = &run->claim.ticket;
    const char *reason = ticket->running ? run->execution.waiting_for : reasons[ticket->wait];
    if (!ticket->running && run->claim.stops > 0 && ticket->wait == WAIT_MEMORY)
        reason = "the memory budget, for which it was stopped once it had started";
    return json_pack("{s:s, s:s, s:s, s:I, s:f, s:s*}", "application", run->request.application, "project",
                     run->request.project, "revision", run->request.revision, "memory",
                     (json_int_t)ticket->memory.likely, "seconds", (double)(clock_ms() - run->since) / 1000, "reason",
                     reason);
}

static json_t *describe_runner(const PluginRunner *runner)
{
    json_t *summary = json_pack("{s:s, s:i, s:[], s:[]}", "name", runner->plugin->name, "parallelism",
                                runner->plugin->parallelism, "running", "waiting");
    const Admission *admission = budget_line(WORK_PLUGIN);
    json_int_t position = 0;
    for (size_t i = 0; i < admission->tickets.len; i++) {
        const Ticket *ticket = admission->tickets.items[i];
        position += !ticket->running;
        if (ticket->group != &runner->group)
            continue;
        json_t *entry = describe_run(((const Claim *)ticket->user)->user);
        if (!ticket->running)
            json_object_set_new(entry, "position", json_integer(position));
        json_array_append_new(json_object_get(summary, ticket->running ? "running" : "waiting"), entry);
    }
    return summary;
}

json_t *plugin_host_snapshot(const PluginHost *host)
{
    json_t *plugins = json_array();
    for (size_t i = 0; i < host->runners.len; i++)
        json_array_append_new(plugins, describe_runner(host->runners.items[i]));
    return json_pack("{s:i, s:I, s:I, s:o}", "parallelism", budget_line(WORK_PLUGIN)->limit, "memoryBudget",
                     (json_int_t)budget_size(), "memoryAdmitted", (json_int_t)memory_admitted(), "plugins", plugins);
}

json_t *plugin_host_queues(void *host)
{
    return json_pack("[o]", plugin_host_snapshot(host));
}
