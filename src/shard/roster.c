#include "shard/roster.h"

#include <stdlib.h>

#include "base/doc.h"
#include "io/task.h"
#include "shard/lease.h"

enum { POLL_MS = 250 };

static void keep_lease(void *user, const KubeEvent *event)
{
    json_object_set_new(user, event->name, doc_load(event->text));
}

/* An object of the Leases by name. */
static Error *list_leases(KubeClient *client, const char *ns, json_t **out)
{
    json_auto_t *leases = json_object();
    KubeInformerSpec spec = lease_informer_spec(ns);
    spec.on_event = keep_lease;
    spec.user = leases;
    TRY(error_wrap(kube_list(client, &spec), "listing the Leases in namespace %s", ns));
    *out = MOVE(leases);
    return NULL;
}

static Error *read_table(const json_t *object, const char *ns, Table *out)
{
    LeaseState lease = lease_state_of(object);
    if (!object) {
        *out = table_new("application");
        return NULL;
    }
    if (lease.format > SHARD_FORMAT)
        return error_new(ERR_INVALID,
                         "the placement table (Lease %s/" TABLE_LEASE ") has a newer format than %d: upgrade flotilla",
                         ns, SHARD_FORMAT);
    return error_wrap(table_decode(lease.table, out),
                      "the placement table (Lease %s/" TABLE_LEASE ") is damaged, and a running shard will rebuild it",
                      ns);
}

static bool looks_fresh(const json_t *lease, const TableShard *shard)
{
    int64_t renewed_s = 0;
    return time_parse(doc_str(lease, "spec.renewTime"), &renewed_s) &&
           llabs(clock_wall_s() - renewed_s) * SECOND_MS <= shard->lease_ms;
}

/* Returns how long the shards still in doubt should be given to renew. */
static int64_t mark_live(Roster *roster, const json_t *first, const json_t *latest)
{
    int64_t patience_ms = 0;
    for (size_t i = 0; i < roster->table.shards.len; i++) {
        const TableShard *shard = &roster->table.shards.items[i];
        const json_t *lease = json_object_get(latest, shard->lease.text);
        if (!doc_is(lease, "metadata.uid", shard->term.text))
            continue;
        roster->is_live[i] = looks_fresh(lease, shard) || !json_equal(lease, json_object_get(first, shard->lease.text));
        if (!roster->is_live[i])
            patience_ms = MAX(patience_ms, shard->lease_ms / 2);
    }
    return patience_ms;
}

Error *roster_read(KubeClient *client, const char *ns, Roster *out)
{
    json_auto_t *first = NULL;
    TRY(list_leases(client, ns, &first));
    json_auto_t *latest = json_incref(first);
    for (int64_t started = clock_ms();;) {
        Roster roster = {0};
        TRY(read_table(json_object_get(latest, TABLE_LEASE), ns, &roster.table));
        if (mark_live(&roster, first, latest) <= clock_ms() - started) {
            *out = roster;
            return NULL;
        }
        table_drop(&roster.table);
        json_decref(MOVE(latest));
        TRY(task_sleep(POLL_MS));
        TRY(list_leases(client, ns, &latest));
    }
}
