#include "controller/overview.h"

#include "base/hash.h"
#include "controller/render_note.h"

enum { SLOWEST_SHOWN = 8, DIFFERENCES_SHOWN = 200 };

static char state_letter(const AppEntry *entry)
{
    int sync = entry->operating ? 3 : text_is(entry->sync, "Synced") ? 0 : text_is(entry->sync, "OutOfSync") ? 1 : 2;
    return (char)('A' + 8 * sync + (int)entry->health);
}

static void add_fleet(const Controller *controller, const char *known_version, json_t *overview)
{
    AUTO(buf_drop) Buf states = {0};
    uint64_t hash = 0;
    for (MapIter it = map_iter(&controller->apps); map_next(&it);) {
        const AppEntry *entry = it.value;
        buf_add_char(&states, state_letter(entry));
        hash = hash_fast(str_of(entry->project), hash_fast(str_of(entry->key), hash + entry->slot));
    }
    AUTO_FREE char *version = text_printf("%llx", (unsigned long long)hash);
    doc_set_str(overview, "states", buf_text(&states));
    doc_set_str(overview, "fleetVersion", version);
    if (text_is(version, known_version))
        return;
    json_t *applications = json_array();
    for (MapIter it = map_iter(&controller->apps); map_next(&it);) {
        const AppEntry *entry = it.value;
        json_array_append_new(applications, json_pack("[o,o,i]", doc_string(str_of(entry->key)),
                                                      doc_string(str_of(entry->project)), (int)entry->slot));
    }
    doc_set_take(overview, "applications", applications);
}

static json_t *slowest_renders(const Controller *controller)
{
    const AppEntry *slowest[SLOWEST_SHOWN + 1];
    size_t count = 0;
    for (MapIter it = map_iter(&controller->instances); map_next(&it);) {
        const AppEntry *entry = it.value;
        const RenderNote *note = &entry->work->render;
        if (!note->reason || note->cached)
            continue;
        size_t at = count;
        for (; at > 0 && slowest[at - 1]->work->render.took_ms < note->took_ms; at--)
            slowest[at] = slowest[at - 1];
        slowest[at] = entry;
        count = MIN(count + 1, (size_t)SLOWEST_SHOWN);
    }
    json_t *renders = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *render = render_note_describe(&slowest[i]->work->render);
        doc_set_str(render, "application", slowest[i]->key);
        json_array_append_new(renders, render);
    }
    return renders;
}

static void add_differences(const Controller *controller, json_t *overview)
{
    json_t *differences = json_array();
    json_int_t count = 0;
    for (MapIter it = map_iter(&controller->instances); map_next(&it);) {
        const AppEntry *entry = it.value;
        if (!entry->work->difference_confirmed || ++count > DIFFERENCES_SHOWN)
            continue;
        /* The error in brackets may quote a tool's output, so it stays in the log. */
        Str verdicts, error;
        str_cut(str_of(entry->work->difference), '(', &verdicts, &error);
        json_array_append_new(
            differences, json_pack("{s:s,s:o}", "application", entry->key, "text", doc_string(str_trim(verdicts))));
    }
    doc_set_take(overview, "differences", differences);
    doc_set_take(overview, "differenceCount", json_integer(count));
}

json_t *overview_new(Controller *controller, const char *known_version)
{
    size_t queued = 0;
    for (Lane lane = LANE_URGENT; lane < LANE_NONE; lane++)
        queued += controller->queue.lengths[lane];
    json_t *overview = json_pack("{s:b,s:I,s:{s:I,s:I},s:o}", "shadow", controller->options->shadow, "queued",
                                 (json_int_t)queued, "cache", "hits", (json_int_t)controller->renders_cached, "misses",
                                 (json_int_t)controller->renders_run, "slowest", slowest_renders(controller));
    doc_set_str(overview, "shard", controller->options->shard_name);
    doc_set_str(overview, "namespace", controller->ns);
    doc_set_nonempty(overview, "problem", controller_problem(controller));
    add_fleet(controller, known_version, overview);
    add_differences(controller, overview);
    return overview;
}

void overview_count_slots(const Controller *controller, size_t counts[SLOT_COUNT])
{
    for (MapIter it = map_iter(&controller->apps); map_next(&it);)
        counts[((const AppEntry *)it.value)->slot]++;
}

json_t *overview_plugin_queues(Controller *controller)
{
    return controller->source->plugin_queues(controller->source);
}
