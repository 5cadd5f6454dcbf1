/* The Leases of other shards, and when their terms end. */
#include "shard/member_state.h"

#include <stdlib.h>

Peer *peer_named(Member *member, const char *lease_name)
{
    Peer *peer = map_get(&member->peers, lease_name);
    if (!peer) {
        peer = NEW(Peer);
        peer->name = word_of(lease_name);
        map_put(&member->peers, lease_name, peer);
    }
    return peer;
}

void peer_see(Member *member, Peer *peer, const LeaseState *lease)
{
    if (lease->exists == peer->seen.exists && word_is(&lease->version, &peer->seen.version))
        return;
    peer->was_renewed = lease->exists && word_is(&lease->uid, &peer->seen.uid);
    peer->seen = lease->exists ? *lease : (LeaseState){0};
    peer->seen.table = NULL;
    peer->unchanged_since = member->now;
}

void peers_match_table(Member *member)
{
    for (MapIter it = map_iter(&member->peers); map_next(&it);)
        ((Peer *)it.value)->is_in_table = false;
    for (size_t i = 0; i < member->table.shards.len; i++) {
        member->peer_of[i] = peer_named(member, member->table.shards.items[i].lease.text);
        member->peer_of[i]->is_in_table = true;
    }
}

int64_t member_silence_ms(const Member *member, size_t index, int64_t now)
{
    const Peer *peer = member->peer_of[index];
    return peer && peer->seen.exists ? now - peer->unchanged_since : -1;
}

bool peer_has_ended(Member *member, size_t index)
{
    const Peer *peer = member->peer_of[index];
    return word_is(&peer->ended_term, &member->table.shards.items[index].term) && member_is_due(member, peer->ended_at);
}

/* A restarted shard gets the first chance at its old Lease, and the rest take turns, oldest first. */
static int64_t turn_ms(const Member *member)
{
    enum { FIRST_TURN_PERCENT = 4, LAST_TURN = 10 };
    size_t turn = MIN(member_index(member), (size_t)LAST_TURN);
    return member->spec.lease_ms * (int64_t)(FIRST_TURN_PERCENT + turn) / 100;
}

/* After an outage or a freeze, every Lease looks expired: let the others renew first. */
static bool is_fit_to_judge(Member *member)
{
    return member->now < member->table_good_until && !member->leaving &&
           member_is_due(member, member->in_touch_since + member->spec.lease_ms / 2);
}

static bool look_up(Member *member, const Peer *peer, const TableShard *shard)
{
    member->term_in_question = shard ? shard->term : NO_WORD;
    member_send(member, SENDER_TABLE, (LeaseRequest){LEASE_GET, peer->name});
    return true;
}

/* shard is the table's entry of that name, if it has one. */
static bool check(Member *member, const Peer *peer, const TableShard *shard, int64_t turn)
{
    if (!member_is_due(member, peer->retry_at))
        return false;
    bool holds_it = shard && word_is(&shard->term, &peer->seen.uid);
    bool is_unaccounted =
        shard && !holds_it && !word_is(&shard->term, &member->term) && !word_is(&shard->term, &peer->ended_term);
    if (peer->in_doubt || is_unaccounted)
        return look_up(member, peer, shard);
    if (!peer->seen.exists || word_is(&peer->seen.uid, &member->term))
        return false;
    int64_t duration = holds_it ? shard->lease_ms : peer->seen.duration_ms;
    if (duration < LEASE_MIN_MS || duration > LEASE_MAX_MS)
        duration = member->spec.lease_ms;
    int64_t expires_at = peer->unchanged_since + duration + (word_is(&peer->name, &member->lease_name) ? 0 : turn);
    bool is_dead = member->spec.predecessor.text[0] && word_is(&peer->seen.holder, &member->spec.predecessor);
    if (!is_dead && (!member_is_due(member, expires_at) || !is_fit_to_judge(member)))
        return false;
    member_send(member, SENDER_TABLE, (LeaseRequest){LEASE_DELETE, peer->name, peer->seen.uid, peer->seen.version});
    return true;
}

bool peers_step(Member *member)
{
    int64_t turn = turn_ms(member);
    for (size_t i = 0; i < member->table.shards.len; i++)
        if (check(member, member->peer_of[i], &member->table.shards.items[i], turn))
            return true;
    for (MapIter it = map_iter(&member->peers); map_next(&it);) {
        const Peer *peer = it.value;
        if (peer->is_in_table)
            continue;
        if (check(member, peer, NULL, turn))
            return true;
        if (!peer->seen.exists && !word_is(&peer->name, &member->lease_name))
            free(map_remove(&member->peers, it.key));
    }
    return false;
}

static void note_end(Member *member, Peer *peer, Word term, int64_t wait_ms)
{
    if (word_is(&peer->ended_term, &term) && peer->ended_at <= member->now + wait_ms)
        return;
    peer->ended_term = term;
    peer->ended_at = member->now + wait_ms;
}

void peers_answer(Member *member, Answer answer, const LeaseState *lease)
{
    const LeaseRequest *request = &member->senders[SENDER_TABLE].request;
    Peer *peer = peer_named(member, request->name.text);
    if (answer == ANSWER_FAILED) {
        peer->retry_at = member->now + member_period(member);
        return;
    }
    peer->in_doubt = answer == ANSWER_CONFLICT;
    if (peer->in_doubt)
        return;
    peer_see(member, peer, lease);
    size_t asked = table_find_term(&member->table, member->term_in_question.text);
    if (request->verb == LEASE_DELETE && answer == ANSWER_OK) {
        note_end(member, peer, request->uid, 0);
        member->spec.notice(member->spec.user, NOTICE_EXPIRED, peer->name.text);
    } else if (request->verb == LEASE_GET && asked != NO_SHARD && !word_is(&lease->uid, &member->term_in_question)) {
        note_end(member, peer, member->term_in_question, member->table.shards.items[asked].lease_ms);
    }
}
