/* A Member's dealings with the table: reading it, amending it by compare-and-swap, and rebuilding it. */
#include "shard/member_state.h"

#include <inttypes.h>
#include <stdio.h>

/* Weights alone move slots only past this imbalance, and only for this gain. Placement aims well below it. */
#define REBALANCE_ABOVE 1.08
#define REBALANCE_GAIN 0.02

static void write_table(Member *member, Table *table)
{
    table->generation++;
    bool exists = member->table_state != TABLE_ABSENT;
    member_send(member, SENDER_TABLE,
                (LeaseRequest){.verb = exists ? LEASE_UPDATE : LEASE_CREATE,
                               .name = word_of(TABLE_LEASE),
                               .version = exists ? member->table_version : NO_WORD,
                               .table = table_encode(table)});
}

/* How long shards that went by the old table may still write; 0 if there is no sign that there ever was one. */
static int64_t quiet_needed(const Member *member)
{
    bool had_table = member->has_seen_table;
    int64_t longest = member->spec.lease_ms;
    for (size_t i = 0; i < member->table.shards.len; i++)
        longest = MAX(longest, member->table.shards.items[i].lease_ms);
    for (MapIter it = map_iter(&member->peers); map_next(&it);) {
        const Peer *peer = it.value;
        had_table |= peer->seen.exists;
        longest = MAX(longest, MIN(peer->seen.duration_ms, LEASE_MAX_MS));
    }
    return had_table ? longest : 0;
}

/* Shards and targets are kept as last read, so that slots return to where their renders are cached. */
static void rebuild(Member *member)
{
    AUTO(table_drop) Table table = table_copy(&member->table);
    snprintf(table.epoch.text, sizeof table.epoch.text, "%016" PRIx64, rng_next(&member->rng));
    table.generation = 0;
    table.quiet_ms = quiet_needed(member);
    table.owners = placement_empty();
    write_table(member, &table);
    member->is_rebuilding = table.quiet_ms > 0;
}

/* Only what the table that we read already sends elsewhere: that table cannot give us the slot again, and any later one
 * makes this write fail. */
static bool release_slots(const Member *member, Table *table)
{
    size_t self = member_index(member);
    if (self == NO_SHARD)
        return false;
    if (member->leaving && slot_set_count(&member->owned) == 0) {
        table_remove(table, self);
        return true;
    }
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (table->owners.of[slot] == self && table->targets.of[slot] != self && !member_owns(member, slot))
            table->owners.of[slot] = NO_SHARD;
    return false;
}

static TableShard own_entry(const Member *member)
{
    return (TableShard){member->spec.name, member->lease_name, member->term, member->spec.lease_ms};
}

static bool wants_to_join(const Member *member)
{
    return member->term.text[0] && !member->leaving && member_index(member) == NO_SHARD;
}

/* A shard takes the place of an ended one of its name, so that a restart moves nothing. */
static bool remove_ended(Member *member, Table *table)
{
    bool changed = false;
    for (size_t i = 0; i < member->table.shards.len; i++) {
        const char *term = member->table.shards.items[i].term.text;
        size_t index = peer_has_ended(member, i) ? table_find_term(table, term) : NO_SHARD;
        if (index == NO_SHARD)
            continue;
        TableShard *shard = &table->shards.items[index];
        bool is_heir = word_is(&shard->name, &member->spec.name) && word_is(&table->mode, &member->spec.mode);
        if (is_heir && !member->term.text[0] && member->senders[SENDER_RENEWAL].busy)
            continue;
        if (is_heir && wants_to_join(member))
            *shard = own_entry(member);
        else
            table_remove(table, index);
        changed = true;
    }
    return changed;
}

static bool join(const Member *member, Table *table)
{
    if (!wants_to_join(member) || table_find_name(table, member->spec.name.text) != NO_SHARD ||
        table->shards.len == SHARD_MAX || (table->shards.len > 0 && !word_is(&table->mode, &member->spec.mode)))
        return false;
    table->mode = member->spec.mode;
    vec_push(&table->shards, own_entry(member));
    return true;
}

/* Only the oldest shard does this, so that two views of the weights cannot take turns. */
static bool rebalance(Member *member, Table *table)
{
    const int64_t *weights = member->spec.weights;
    double before = member_index(member) == 0 ? placement_imbalance(&table->targets, table->shards.len, weights) : 1;
    if (before <= REBALANCE_ABOVE || !member->uneven_since) {
        member->uneven_since = before > REBALANCE_ABOVE ? member->now : 0;
        return false;
    }
    if (!member_is_due(member, member->uneven_since + member->spec.lease_ms))
        return false;
    member->uneven_since = 0;
    table_plan(table, weights);
    if (placement_imbalance(&table->targets, table->shards.len, weights) <= before - REBALANCE_GAIN)
        return true;
    table->targets = member->table.targets;
    return false;
}

static void amend(Member *member)
{
    AUTO(table_drop) Table table = table_copy(&member->table);
    bool changed = release_slots(member, &table);
    changed |= remove_ended(member, &table);
    changed |= join(member, &table);
    if (changed)
        table_plan(&table, member->spec.weights);
    else
        changed = rebalance(member, &table);
    if (table.quiet_ms > 0 && member_is_due(member, member->epoch_seen_at + table.quiet_ms)) {
        table.quiet_ms = 0;
        changed = true;
    }
    for (unsigned slot = 0; slot < SLOT_COUNT && table.quiet_ms == 0; slot++)
        if (table.owners.of[slot] == NO_SHARD)
            table.owners.of[slot] = table.targets.of[slot];
    if (changed || memcmp(&table.owners, &member->table.owners, sizeof table.owners) != 0)
        write_table(member, &table);
}

/* Every shard reads every version that it hears of, so a large fleet lets a few versions pass. */
static int64_t next_read_at(const Member *member, bool is_behind)
{
    enum { PAUSE_PER_SHARD_MS = 10 };
    int64_t pause = (int64_t)member->table.shards.len * PAUSE_PER_SHARD_MS;
    return is_behind ? MIN(member->read_at, member->last_read_at + pause) : member->read_at;
}

void ledger_step(Member *member)
{
    if (word_is(&member->hinted_version, &member->table_version))
        member->hinted_version = NO_WORD;
    bool is_behind = member->hinted_version.text[0];
    if (member->leaving && !member->term.text[0] && table_find_name(&member->table, member->spec.name.text) == NO_SHARD)
        return;
    if (member_is_due(member, next_read_at(member, is_behind))) {
        member->hinted_version = NO_WORD;
        member->last_read_at = member->now;
        member_send(member, SENDER_TABLE, (LeaseRequest){LEASE_GET, word_of(TABLE_LEASE)});
        return;
    }
    if (member->table_state == TABLE_NEWER || (member->table_state == TABLE_SOUND && peers_step(member)) || is_behind ||
        !member_is_due(member, member->write_at))
        return;
    if (member->table_state == TABLE_SOUND)
        amend(member);
    else
        rebuild(member);
}

static bool have_same_shards(const Table *a, const Table *b)
{
    for (size_t i = 0; i < a->shards.len && a->shards.len == b->shards.len; i++)
        if (!word_is(&a->shards.items[i].term, &b->shards.items[i].term))
            return false;
    return a->shards.len == b->shards.len;
}

static TableState judge(Member *member, const LeaseState *lease)
{
    member->damage = word_of(lease->exists ? "its format version is missing" : "it was deleted");
    if (lease->format != SHARD_FORMAT)
        return !lease->exists ? TABLE_ABSENT : lease->format > SHARD_FORMAT ? TABLE_NEWER : TABLE_DAMAGED;
    AUTO(table_drop) Table table = {0};
    AUTO(error_drop) Error *err = table_decode(lease->table, &table);
    bool same_epoch = word_is(&table.epoch, &member->table.epoch);
    if (err || (same_epoch && table.generation < member->table.generation)) {
        member->damage = word_of(err ? err->message : "an older copy was put back");
        return TABLE_DAMAGED;
    }
    if (!same_epoch || member->table_state != TABLE_SOUND || !word_is(&lease->uid, &member->table_uid))
        member->epoch_seen_at = member->now;
    Table old = member->table;
    member->table = table;
    table = old;
    member->table_changed = true;
    if (!have_same_shards(&old, &member->table)) {
        member->shards_changed = true;
        peers_match_table(member);
    }
    return TABLE_SOUND;
}

void ledger_answer(Member *member, Answer answer, const LeaseState *lease)
{
    enum { FIRST_BACKOFF_MS = 5, MAX_DOUBLINGS = 10 };
    const SenderState *sender = &member->senders[SENDER_TABLE];
    bool is_write = sender->request.verb != LEASE_GET;
    if (is_write && answer == ANSWER_OK && member->is_rebuilding)
        member->spec.notice(member->spec.user, NOTICE_REBUILT, member->damage.text);
    member->is_rebuilding = false;
    if (is_write)
        member->conflicts = answer == ANSWER_CONFLICT ? MIN(member->conflicts + 1, (unsigned)MAX_DOUBLINGS) : 0;
    if (answer == ANSWER_FAILED || answer == ANSWER_CONFLICT) {
        int64_t spread = MIN((int64_t)FIRST_BACKOFF_MS << member->conflicts, member_period(member));
        member->write_at = member->now + (int64_t)rng_below(&member->rng, (uint64_t)spread);
        member->read_at = MIN(member->read_at, member->write_at);
        return;
    }
    if (member->table_state == TABLE_UNREAD || !word_is(&lease->version, &member->table_version))
        member->table_state = judge(member, lease);
    member->has_seen_table |= lease->exists;
    member->table_uid = lease->uid;
    member->table_version = lease->version;
    member->read_at = sender->sent_at + member_period(member);
    if (member->now >= member->table_good_until)
        member->in_touch_since = member->now;
    member->table_good_until = member->table_state == TABLE_SOUND ? member_good_until(member, SENDER_TABLE) : 0;
}
