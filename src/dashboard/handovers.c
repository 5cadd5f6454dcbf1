#include "dashboard/handovers.h"

#include <stdlib.h>

#include "base/clock.h"
#include "report/overview.h"

enum { EVENTS_KEPT = 50, SAME_HANDOVER_S = 5 };

static json_t *add_event(Handovers *handovers, const char *kind, const char *shard)
{
    if (!handovers->events)
        handovers->events = json_array();
    json_t *event = json_pack("{s:I,s:s,s:s}", "at", (json_int_t)clock_wall_s(), "kind", kind, "shard", shard);
    json_array_insert_new(handovers->events, 0, event);
    json_array_remove(handovers->events, EVENTS_KEPT);
    return event;
}

static void note_members(Handovers *handovers, const json_t *shards)
{
    json_t *silent = json_object();
    DOC_EACH(shard, shards) {
        const char *name = doc_str(shard, "name");
        const json_t *before = json_object_get(handovers->silent, name);
        /* A dead shard's Lease is deleted a moment before the table forgets it. */
        bool is_silent = doc_bool(shard, "silent") || (json_is_true(before) && !doc_bool(shard, "hasLease"));
        json_object_set_new(silent, name, json_boolean(is_silent));
        if (!before && json_object_size(handovers->silent) > 0)
            add_event(handovers, "joined", name);
    }
    const char *name = NULL;
    json_t *was_silent = NULL;
    json_object_foreach(handovers->silent, name, was_silent)
        if (!json_object_get(silent, name))
            add_event(handovers, json_is_true(was_silent) ? "died" : "left", name);
    json_decref(handovers->silent);
    handovers->silent = silent;
}

/* Slots move in several steps, which are one handover to a reader. */
static json_t *handover_between(Handovers *handovers, const char *from, const char *to)
{
    DOC_EACH(event, handovers->events) {
        if (!doc_is(event, "kind", "handover") || clock_wall_s() - doc_int(event, "at") > SAME_HANDOVER_S)
            break;
        if (doc_is(event, "from", from) && doc_is(event, "shard", to))
            return event;
    }
    json_t *event = add_event(handovers, "handover", to);
    doc_set_str(event, "from", from);
    return event;
}

void handovers_sample(Handovers *handovers, const Controller *controller)
{
    const Shard *shard = controller_services(controller)->shard;
    json_auto_t *table = shard_snapshot(shard);
    note_members(handovers, doc_get(table, "shards"));
    AUTO_FREE size_t *counts = NULL;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        const char *before = handovers->owners[slot], *owner = shard_owner(shard, slot);
        if (!owner || text_is(before, owner))
            continue;
        if (before && !counts)
            overview_count_slots(controller_services(controller)->apps, counts = mem_new(SLOT_COUNT, sizeof *counts));
        if (before) {
            json_t *event = handover_between(handovers, before, owner);
            doc_set_take(event, "applications", json_integer(doc_int(event, "applications") + (int64_t)counts[slot]));
        }
        text_set(&handovers->owners[slot], owner);
    }
}

void handovers_drop(Handovers *handovers)
{
    json_decref(handovers->events);
    json_decref(handovers->silent);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        free(handovers->owners[slot]);
}
