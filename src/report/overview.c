#include "report/overview.h"

#include "base/clock.h"
#include "base/hash.h"

enum { SLOWEST_SHOWN = 8, DIFFERENCES_SHOWN = 200 };

static char state_letter(const App *app, int64_t now_s)
{
    TroubleKind trouble = trouble_at(app->trouble, now_s);
    int severity = trouble == TROUBLE_NONE ? 0 : trouble_is_failure(trouble) ? 2 : 1;
    int sync = app->operating ? 3 : app->sync == SYNC_SYNCED ? 0 : app->sync == SYNC_OUT_OF_SYNC ? 1 : 2;
    return (char)('(' + 28 * severity + 7 * sync + (int)app->health);
}

static void add_fleet(const Apps *apps, const char *known_version, json_t *overview)
{
    AUTO(buf_drop) Buf states = {0};
    int64_t now_s = clock_wall_s();
    uint64_t hash = 0;
    for (MapIter it = map_iter(apps_all(apps)); map_next(&it);) {
        const App *app = it.value;
        buf_add_char(&states, state_letter(app, now_s));
        hash = hash_fast(str_of(app->project), hash_fast(str_of(app->key), hash + app->slot));
    }
    AUTO_FREE char *version = text_printf("%llx", (unsigned long long)hash);
    doc_set_str(overview, "states", buf_text(&states));
    doc_set_str(overview, "fleetVersion", version);
    if (text_is(version, known_version))
        return;
    json_t *applications = json_array();
    for (MapIter it = map_iter(apps_all(apps)); map_next(&it);) {
        const App *app = it.value;
        json_array_append_new(applications, json_pack("[o,o,i]", doc_string(str_of(app->key)),
                                                      doc_string(str_of(app->project)), (int)app->slot));
    }
    doc_set_take(overview, "applications", applications);
}

static json_t *slowest_renders(const Map *owned)
{
    const AppReport *slowest[SLOWEST_SHOWN + 1];
    size_t count = 0;
    for (MapIter it = map_iter(owned); map_next(&it);) {
        const AppReport *report = it.value;
        if (!report->render.reason || report->render.cached)
            continue;
        size_t at = count;
        for (; at > 0 && slowest[at - 1]->render.took_ms < report->render.took_ms; at--)
            slowest[at] = slowest[at - 1];
        slowest[at] = report;
        count = MIN(count + 1, (size_t)SLOWEST_SHOWN);
    }
    json_t *renders = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *render = render_note_describe(&slowest[i]->render);
        doc_set_str(render, "application", slowest[i]->app->key);
        json_array_append_new(renders, render);
    }
    return renders;
}

static void add_differences(const Map *owned, json_t *overview)
{
    json_t *differences = json_array();
    json_int_t count = 0;
    for (MapIter it = map_iter(owned); map_next(&it);) {
        const AppReport *report = it.value;
        if (report->difference.confirmed && ++count <= DIFFERENCES_SHOWN)
            json_array_append_new(differences, json_pack("{s:s,s:o}", "application", report->app->key, "text",
                                                         doc_string(str_of(report->difference.verdicts))));
    }
    doc_set_take(overview, "differences", differences);
    doc_set_take(overview, "differenceCount", json_integer(count));
}

static json_t *count_waits(const Map *owned)
{
    json_t *counts = json_object();
    for (MapIter it = map_iter(owned); map_next(&it);) {
        WaitKind kind = ((const AppReport *)it.value)->wait.wait.kind;
        if (kind != WAIT_NONE)
            doc_set_take(counts, wait_category(kind), json_integer(doc_int(counts, wait_category(kind)) + 1));
    }
    return counts;
}

json_t *overview_new(const ShardReport *shard, const char *known_version)
{
    json_t *overview = json_pack("{s:b,s:I,s:o,s:{s:I,s:I},s:o}", "shadow", shard->shadow, "queued",
                                 (json_int_t)shard->queued_urgent + (json_int_t)shard->queued_other, "waiting",
                                 count_waits(shard->owned), "cache", "hits", (json_int_t)shard->renders.cached,
                                 "misses", (json_int_t)shard->renders.run, "slowest", slowest_renders(shard->owned));
    doc_set_str(overview, "shard", shard->name);
    doc_set_str(overview, "namespace", shard->ns);
    /* What follows the colon may quote the API server. */
    Str problem, rest;
    str_cut(str_of(shard->problem), ':', &problem, &rest);
    doc_set_take(overview, "problem", problem.len > 0 ? doc_string(problem) : NULL);
    add_fleet(shard->apps, known_version, overview);
    add_differences(shard->owned, overview);
    return overview;
}

void overview_count_slots(const Apps *apps, size_t counts[SLOT_COUNT])
{
    for (MapIter it = map_iter(apps_all(apps)); map_next(&it);)
        counts[((const App *)it.value)->slot]++;
}
