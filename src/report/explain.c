#include "report/explain.h"

#include "report/drift.h"

static json_t *describe_drift(const json_t *objects, int64_t now_s)
{
    json_auto_t *drifts = json_array();
    DOC_EACH(drift, objects)
        if (!drift_is_stale(drift, now_s))
            json_array_append_new(drifts, drift_describe(drift));
    return json_array_size(drifts) > 0 ? MOVE(drifts) : NULL;
}

json_t *explain_new(const ExplainFacts *facts)
{
    const SelfHealBackoff *backoff = &facts->self_heal;
    json_t *answer = json_pack("{s:b,s:{s:I,s:I,s:I,s:I}}", "owned", facts->report != NULL, "selfHeal", "initialMs",
                               (json_int_t)backoff->initial_ms, "factor", (json_int_t)backoff->factor, "capMs",
                               (json_int_t)backoff->cap_ms, "fixedMs", (json_int_t)backoff->fixed_ms);
    doc_set_nonempty(answer, "problem", facts->problem);
    doc_set_copy(answer, "syncWindows", doc_get(facts->project, "spec.syncWindows"));
    if (!facts->report)
        return answer;
    doc_set_take(answer, "wait", wait_to_json(facts->report->wait.wait));
    doc_set_take(answer, "queued", facts->place_in_queue > 0 ? json_integer((json_int_t)facts->place_in_queue) : NULL);
    doc_set_take(answer, "render", render_note_describe(&facts->report->render));
    doc_set_take(answer, "generated", facts->generated->len > 0 ? doc_from_strlist(facts->generated) : NULL);
    doc_set_take(answer, "drift", describe_drift(facts->report->drift.objects, facts->now_s));
    return answer;
}

static json_t *find_plugin_run(const json_t *queues, const char *instance)
{
    static const char *const states[] = {"running", "waiting"};
    for (size_t i = 0; i < COUNT(states); i++)
        DOC_EACH(queue, queues)
            DOC_EACH(plugin, doc_get(queue, "plugins"))
                DOC_EACH(run, doc_get(plugin, states[i])) {
                    if (!doc_is(run, "application", instance))
                        continue;
                    doc_set_str(run, "name", doc_str(plugin, "name"));
                    return json_incref(run);
                }
    return NULL;
}

void explain_add_plugin_run(json_t *answer, const json_t *queues, const char *instance)
{
    doc_set_take(answer, "plugin", find_plugin_run(queues, instance));
}
