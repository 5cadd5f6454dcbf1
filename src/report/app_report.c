#include "report/app_report.h"

#include <stdlib.h>

#include "base/clock.h"

void app_report_drop(AppReport *report)
{
    kept_wait_drop(&report->wait);
    free(report->render.reason);
    json_decref(report->drift.objects);
    free(report->difference.verdicts);
    free(report->difference.renders);
    free(report->difference.render_details);
}

void app_report_render(AppReport *report, RenderResult *const *results, size_t count, int64_t took_ms,
                       const char *why_asked, RenderCounts *counts)
{
    const RenderResult *telling = NULL;
    for (size_t i = 0; i < count; i++) {
        const RenderResult *result = results[i];
        if (result->source_type == SOURCE_NONE)
            continue;
        counts->cached += result->cached;
        counts->run += !result->cached && *result->reason;
        if (!telling || (telling->cached && !result->cached))
            telling = result;
    }
    RenderNote *note = &report->render;
    if (!telling || (telling->cached && note->reason && !note->cached))
        return;
    text_set(&note->reason, *telling->reason ? telling->reason : why_asked);
    note->at_s = clock_wall_s();
    note->took_ms = took_ms;
    note->type = telling->source_type;
    note->cached = telling->cached;
}

json_t *render_note_describe(const RenderNote *note)
{
    if (!note->reason)
        return NULL;
    return json_pack("{s:s,s:f,s:s,s:b,s:o}", "at", time_format(note->at_s).text, "seconds",
                     (double)note->took_ms / SECOND_MS, "type", source_type_name(note->type), "cached", note->cached,
                     "reason", doc_string(str_of(note->reason)));
}
