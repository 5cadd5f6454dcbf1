#include "shard/member_state.h"

#include <stdlib.h>

enum { RENEWALS_PER_DURATION = 5, WRITE_WINDOW_PERCENT = 70, RETRIES_PER_DURATION = 20, LEAVE_DRAIN_MS = 1000 };

Member *member_new(const MemberSpec *spec)
{
    Member *member = NEW(Member);
    member->spec = *spec;
    member->lease_name = shard_lease_name(spec->name.text);
    member->rng.state = spec->seed;
    member->table = table_new(spec->mode.text);
    return member;
}

void member_drop(Member **member)
{
    if (!*member)
        return;
    for (Sender sender = 0; sender < SENDER_COUNT; sender++)
        free((*member)->senders[sender].request.table);
    table_drop(&(*member)->table);
    map_clear(&(*member)->peers, free);
    mem_drop(member);
}

bool member_is_due(Member *member, int64_t at)
{
    if (at > member->now)
        member->wake_at = MIN(member->wake_at, at);
    return at <= member->now;
}

void member_send(Member *member, Sender sender, LeaseRequest request)
{
    SenderState *state = &member->senders[sender];
    free(state->request.table);
    *state = (SenderState){.busy = true, .request = request, .sent_at = member->now};
    member->spec.send(member->spec.user, sender, &state->request);
}

int64_t member_good_until(const Member *member, Sender sender)
{
    return member->senders[sender].sent_at + member->spec.lease_ms * WRITE_WINDOW_PERCENT / 100;
}

int64_t member_period(const Member *member)
{
    return member->spec.lease_ms / RENEWALS_PER_DURATION;
}

size_t member_index(const Member *member)
{
    return table_find_term(&member->table, member->term.text);
}

static int64_t window_end(const Member *member)
{
    return MIN(member->lease_good_until, member->table_good_until);
}

bool member_is_active(const Member *member, int64_t now)
{
    return now < window_end(member) && member_index(member) != NO_SHARD;
}

static void announce(Member *member, void (*callback)(void *, const SlotSet *), const SlotSet *slots)
{
    if (callback && slot_set_count(slots) > 0)
        callback(member->spec.events.user, slots);
}

/* self is NO_SHARD to lose everything. */
static void lose_slots(Member *member, size_t self, bool drain_is_over)
{
    SlotSet lost = {0};
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        bool is_ours = self != NO_SHARD && member->table.owners.of[slot] == self;
        if (!slot_set_has(&member->owned, slot) ||
            (is_ours && !slot_set_has(drain_is_over ? &member->draining : &member->drained, slot)))
            continue;
        slot_set_add(&lost, slot);
        slot_set_remove(&member->owned, slot);
        slot_set_remove(&member->draining, slot);
        slot_set_remove(&member->drained, slot);
    }
    announce(member, member->spec.events.lost, &lost);
}

static void gain_and_drain_slots(Member *member, size_t self)
{
    SlotSet gained = {0}, to_drain = {0};
    bool was_draining = slot_set_count(&member->draining) > 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (member->table.owners.of[slot] != self || slot_set_has(&member->draining, slot))
            continue;
        bool stays = member->table.targets.of[slot] == self && !member->leaving;
        if (stays && !slot_set_has(&member->owned, slot)) {
            slot_set_add(&member->owned, slot);
            slot_set_add(&gained, slot);
        } else if (!stays && slot_set_has(&member->owned, slot)) {
            slot_set_add(&member->draining, slot);
            slot_set_add(&to_drain, slot);
        }
    }
    if (!was_draining && !member->leaving)
        member->drain_by = member->now + member->spec.lease_ms;
    if (!member->spec.events.drain)
        member->drained = member->draining;
    announce(member, member->spec.events.drain, &to_drain);
    announce(member, member->spec.events.gained, &gained);
}

/* Runs before an answer can extend the window, so that no pass lives through a time when others could have acted. */
static void stop_if_inactive(Member *member)
{
    if (!member->was_active || member_is_active(member, member->now))
        return;
    member->was_active = false;
    if (member->term.text[0] && member->table_state == TABLE_SOUND && member->now >= window_end(member))
        member->spec.notice(member->spec.user, NOTICE_LAPSED, "");
    lose_slots(member, NO_SHARD, true);
}

static bool has_drains_to_end(Member *member)
{
    return slot_set_count(&member->draining) > 0 &&
           (slot_set_count(&member->drained) > 0 || member_is_due(member, member->drain_by));
}

static void settle_slots(Member *member)
{
    stop_if_inactive(member);
    if (!member_is_active(member, member->now))
        return;
    member_is_due(member, window_end(member));
    bool has_news = member->table_changed || !member->was_active;
    member->table_changed = false;
    member->was_active = true;
    for (size_t self = member_index(member); has_news || has_drains_to_end(member); has_news = false) {
        lose_slots(member, self, member->now >= member->drain_by);
        gain_and_drain_slots(member, self);
    }
}

int64_t member_step(Member *member, int64_t now)
{
    member->now = now;
    member->wake_at = now + member->spec.lease_ms;
    if (!member->listed)
        return member->wake_at;
    settle_slots(member);
    if (member->shards_changed && member->spec.members_changed)
        member->spec.members_changed(member->spec.user);
    member->shards_changed = false;
    if (!member->senders[SENDER_RENEWAL].busy && member_is_due(member, member->senders[SENDER_RENEWAL].retry_at))
        renewal_step(member);
    if (!member->senders[SENDER_TABLE].busy && member_is_due(member, member->senders[SENDER_TABLE].retry_at))
        ledger_step(member);
    return member->wake_at;
}

void member_answer(Member *member, int64_t now, Sender sender, Answer answer, const LeaseState *lease)
{
    member->now = now;
    stop_if_inactive(member);
    SenderState *state = &member->senders[sender];
    state->busy = false;
    if (answer == ANSWER_FAILED)
        state->retry_at = now + member->spec.lease_ms / RETRIES_PER_DURATION;
    static const LeaseState absent;
    if (answer != ANSWER_OK || state->request.verb == LEASE_DELETE)
        lease = &absent;
    if (sender == SENDER_RENEWAL)
        renewal_answer(member, answer, lease);
    else if (text_is(state->request.name.text, TABLE_LEASE))
        ledger_answer(member, answer, lease);
    else
        peers_answer(member, answer, lease);
    stop_if_inactive(member);
}

bool member_observe(Member *member, int64_t now, const char *name, const LeaseState *lease)
{
    member->now = now;
    if (text_is(name, TABLE_LEASE)) {
        bool is_news = !member->hinted_version.text[0];
        member->hinted_version = lease->exists ? lease->version : word_of("deleted");
        return is_news;
    }
    if (!text_starts(name, SHARD_LEASE_PREFIX))
        return false;
    Peer *peer = peer_named(member, name);
    peer_see(member, peer, lease);
    bool has_our_name = text_is(name, member->lease_name.text);
    if (!lease->exists && has_our_name)
        member->renew_at = now;
    return !lease->exists || (has_our_name && !member->term.text[0]);
}

void member_listed(Member *member)
{
    member->listed = true;
}

void member_drained(Member *member, unsigned slot)
{
    if (slot_set_has(&member->draining, slot))
        slot_set_add(&member->drained, slot);
}

void member_leave(Member *member, int64_t now)
{
    member->leaving = member->table_changed = true;
    member->drain_by = now + LEAVE_DRAIN_MS;
}

bool member_owns(const Member *member, unsigned slot)
{
    return slot_set_has(&member->owned, slot);
}

bool member_accepts(const Member *member, unsigned slot)
{
    return member_owns(member, slot) && !slot_set_has(&member->draining, slot);
}

bool member_may_write(const Member *member, unsigned slot, int64_t now)
{
    return member_owns(member, slot) && now < window_end(member);
}

bool member_has_left(const Member *member)
{
    return member->leaving && !member->term.text[0] && !member->senders[SENDER_RENEWAL].busy &&
           !member->senders[SENDER_TABLE].busy;
}

const char *member_term(const Member *member)
{
    return member->term.text;
}

const Table *member_table(const Member *member)
{
    return &member->table;
}

Obstacle member_obstacle(const Member *member)
{
    const Peer *namesake = map_get(&member->peers, member->lease_name.text);
    const Table *table = &member->table;
    if (member->table_state == TABLE_NEWER)
        return OBSTACLE_NEWER_FORMAT;
    if (!member->term.text[0] && namesake && namesake->was_renewed &&
        !word_is(&namesake->seen.holder, &member->spec.holder))
        return OBSTACLE_NAME_IN_USE;
    if (table->shards.len > 0 && !word_is(&table->mode, &member->spec.mode))
        return OBSTACLE_OTHER_MODE;
    if (table->shards.len == SHARD_MAX && table_find_name(table, member->spec.name.text) == NO_SHARD)
        return OBSTACLE_TABLE_FULL;
    return OBSTACLE_NONE;
}
