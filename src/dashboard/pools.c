#include "dashboard/pools.h"

#include <stdlib.h>

enum { SAMPLES_KEPT = 600, RUNS_SHOWN = 50 };

typedef struct {
    int64_t at_s, memory, waiting;
} Sample;

typedef struct {
    Sample ring[SAMPLES_KEPT];
    size_t count; /* ever recorded */
} History;

static void record_plugin(Pools *pools, json_t *plugin, int64_t now_s)
{
    json_t *waiting = doc_get(plugin, "waiting");
    Sample sample = {now_s, .waiting = (int64_t)json_array_size(waiting)};
    DOC_EACH(run, doc_get(plugin, "running")) {
        sample.memory += doc_int(run, "memory");
        /* Why a Job is pending is Kubernetes' text, which is not for everybody. */
        doc_remove(run, "reason");
    }
    History *history = map_get(&pools->histories, doc_str(plugin, "name"));
    if (!history)
        map_put(&pools->histories, doc_str(plugin, "name"), history = NEW(History));
    history->ring[history->count++ % SAMPLES_KEPT] = sample;

    doc_set_take(plugin, "waitingCount", json_integer(sample.waiting));
    while (json_array_size(waiting) > RUNS_SHOWN)
        json_array_remove(waiting, json_array_size(waiting) - 1);
}

void pools_record(Pools *pools, json_t *queues, int64_t now_s)
{
    json_decref(pools->latest);
    pools->latest = json_incref(queues);
    DOC_EACH(pool, queues)
        DOC_EACH(plugin, doc_get(pool, "plugins"))
            record_plugin(pools, plugin, now_s);
}

/* Only the changes: each holds until the next. */
static json_t *describe_history(const History *history)
{
    json_t *samples = json_array();
    size_t first = history->count - MIN(history->count, (size_t)SAMPLES_KEPT);
    for (size_t i = first; i < history->count; i++) {
        const Sample *now = &history->ring[i % SAMPLES_KEPT];
        const Sample *before = i > first ? &history->ring[(i - 1) % SAMPLES_KEPT] : NULL;
        if (!before || before->memory != now->memory || before->waiting != now->waiting)
            json_array_append_new(samples, json_pack("[I,I,I]", (json_int_t)now->at_s, (json_int_t)now->memory,
                                                     (json_int_t)now->waiting));
    }
    return samples;
}

json_t *pools_describe(const Pools *pools)
{
    json_t *queues = json_deep_copy(pools->latest);
    DOC_EACH(pool, queues)
        DOC_EACH(plugin, doc_get(pool, "plugins"))
            doc_set_take(plugin, "history", describe_history(map_get(&pools->histories, doc_str(plugin, "name"))));
    return queues;
}

void pools_drop(Pools *pools)
{
    json_decref(MOVE(pools->latest));
    map_clear(&pools->histories, free);
}
