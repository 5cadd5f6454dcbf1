/* What the parts of a Member share.
 *
 * One writer follows from four rules. D is a Lease's duration, and a term is the life of one Lease object.
 *   1. A shard writes for a slot only while the table names its term as owner, and only for 0.7 D after it sent both a
 *      renewal and a read of the table that succeeded.
 *   2. An owner in the table changes only when that term gives the slot up, having stopped, or has ended.
 *   3. A term has ended once its Lease, unchanged for D, has been deleted with that version as the precondition; or
 *      D after a direct read found it gone. No renewal can succeed from then on, so rule 1 has run out.
 *      A Lease whose holder is known to be dead is deleted without the wait.
 *   4. A rebuilt table names no owner for D, by when every read of the old one has run out.
 * The watch only says when to look: nothing is safe because of it, so it may lag or break. */
#pragma once

#include "base/hash.h"
#include "base/map.h"
#include "shard/member.h"

/* What is known about one shard's Lease, our own name's included. */
typedef struct {
    Word name;
    LeaseState seen;
    int64_t unchanged_since;
    bool was_renewed; /* seen to change under one uid, so its holder was alive then */
    bool in_doubt;    /* a delete was refused, so `seen` is behind */
    int64_t retry_at;
    Word ended_term; /* a term of this name that has ended, or will have at ended_at */
    int64_t ended_at;
    bool is_in_table;
} Peer;

typedef enum { TABLE_UNREAD, TABLE_SOUND, TABLE_ABSENT, TABLE_DAMAGED, TABLE_NEWER } TableState;

typedef struct {
    bool busy;
    LeaseRequest request;
    int64_t sent_at, retry_at;
} SenderState;

struct Member {
    MemberSpec spec;
    Word lease_name;
    Rng rng;
    int64_t now, wake_at;
    bool listed, leaving;
    SenderState senders[SENDER_COUNT];

    Word term, lease_version; /* term is empty without a Lease */
    bool lease_in_doubt;
    int64_t renew_at, lease_good_until;

    Table table;
    TableState table_state;
    Word table_uid, table_version, hinted_version, damage;
    bool has_seen_table, table_changed, shards_changed, is_rebuilding;
    int64_t read_at, last_read_at, table_good_until, in_touch_since, epoch_seen_at;
    int64_t write_at, uneven_since;
    unsigned conflicts;

    Map peers; /* by the Lease's name */
    Word term_in_question;
    Peer *peer_of[SHARD_MAX]; /* for each shard of the table */

    SlotSet owned, draining, drained; /* each a subset of the one before */
    bool was_active;
    int64_t drain_by;
};

/* Whether the time has come; if not, member_step asks to be called then. */
bool member_is_due(Member *member, int64_t at);
/* Takes request.table. */
void member_send(Member *member, Sender sender, LeaseRequest request);
int64_t member_good_until(const Member *member, Sender sender);
int64_t member_period(const Member *member);
/* Its index in the table, or NO_SHARD. */
size_t member_index(const Member *member);

/* renewal.c: our own Lease. */
void renewal_step(Member *member);
void renewal_answer(Member *member, Answer answer, const LeaseState *lease);

/* peers.c: the Leases of others, and when their terms end. */
Peer *peer_named(Member *member, const char *lease_name);
void peer_see(Member *member, Peer *peer, const LeaseState *lease);
/* Must be called when the table's shards have changed. */
void peers_match_table(Member *member);
bool peer_has_ended(Member *member, size_t index);
/* Sends at most one request, and tells whether it did. */
bool peers_step(Member *member);
void peers_answer(Member *member, Answer answer, const LeaseState *lease);

/* ledger.c: reading, amending and rebuilding the table. */
void ledger_step(Member *member);
void ledger_answer(Member *member, Answer answer, const LeaseState *lease);
