#include "controller/render_note.h"

#include "base/clock.h"
#include "controller/manifests.h"

/* Argo CD's repo-server gives no reason, so ours for asking it must do. */
static const char *reason_for_asking(const Rendered *before, const Rendered *now, bool hard)
{
    if (hard)
        return "hard refresh";
    if (!before)
        return "this shard had no manifests for it yet";
    for (size_t i = 0; i < MIN(before->count, now->count); i++)
        if (!text_is(before->results[i]->revision, now->results[i]->revision))
            return "new revision";
    return "its spec, the settings or the cluster's APIs changed, or the last render expired";
}

void render_note(AppEntry *entry, const Rendered *rendered, bool hard)
{
    const RenderResult *telling = NULL;
    for (size_t i = 0; i < rendered->count; i++) {
        const RenderResult *result = rendered->results[i];
        if (result->source_type == SOURCE_NONE)
            continue;
        entry->controller->renders_cached += result->cached;
        entry->controller->renders_run += !result->cached && *result->reason;
        if (!telling || (telling->cached && !result->cached))
            telling = result;
    }
    RenderNote *note = &entry->work->render;
    if (!telling || (telling->cached && note->reason && !note->cached))
        return;
    text_set(&note->reason,
             *telling->reason ? telling->reason : reason_for_asking(entry->work->latest, rendered, hard));
    note->at_s = clock_wall_s();
    note->took_ms = clock_ms() - rendered->at_ms;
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
