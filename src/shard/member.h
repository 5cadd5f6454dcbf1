/* One shard's side of the protocol, as a state machine with no I/O and no clock of its own.
 *
 * Its driver reports what it sees (member_observe, member_answer) and then calls member_step, which calls back with
 * requests and changes of ownership. Times are milliseconds on the driver's monotonic clock. member_state.h says why
 * two shards never write for one slot. */
#pragma once

#include "shard/table.h"

/* A Lease as the API server has it: a shard's, or the one that carries the table. */
typedef struct {
    bool exists;
    Word uid, version, holder;
    int64_t duration_ms;
    int64_t format;    /* 0 if it has none that can be read */
    const char *table; /* borrowed; NULL in a shard's Lease */
} LeaseState;

/* Each sender has at most one request under way, so its answers come in the API server's order. */
typedef enum { SENDER_RENEWAL, SENDER_TABLE, SENDER_COUNT } Sender;
typedef enum { LEASE_GET, LEASE_CREATE, LEASE_UPDATE, LEASE_DELETE } LeaseVerb;

typedef struct {
    LeaseVerb verb;
    Word name;
    Word uid, version; /* preconditions, where not empty */
    char *table; /* what to write to TABLE_LEASE; for a shard's Lease, the spec's holder and duration are written */
} LeaseRequest;

/* After ANSWER_FAILED the request may have taken effect, or may yet. */
typedef enum { ANSWER_OK, ANSWER_NOT_FOUND, ANSWER_CONFLICT, ANSWER_FAILED } Answer;

typedef enum {
    NOTICE_LAPSED,  /* it could not renew in time, and has stopped writing */
    NOTICE_ENDED,   /* its Lease is gone */
    NOTICE_EXPIRED, /* it has deleted another's Lease, which is the detail */
    NOTICE_REBUILT, /* it has rebuilt the table; the detail says why */
} Notice;

typedef struct {
    Word name, mode;
    Word holder;      /* different in every process */
    Word predecessor; /* the holder of a process that is known to have ended, if any */
    char *contact;    /* published in its Lease; may be NULL */
    int64_t lease_ms;
    uint64_t seed;
    const int64_t *weights; /* SLOT_COUNT of them, borrowed for good, and free to change */
    /* Must be answered once, and not from here. The request is valid until then. */
    void (*send)(void *user, Sender sender, const LeaseRequest *request);
    void (*notice)(void *user, Notice notice, const char *detail);
    /* A shard has joined, left or been found dead. May be NULL. */
    void (*members_changed)(void *user);
    void *user;
    SlotEvents events;
} MemberSpec;

typedef struct Member Member;
Member *member_new(const MemberSpec *spec);
void member_drop(Member **member);

/* A watch shows this Lease, however late. Returns whether member_step should be called now. */
bool member_observe(Member *member, int64_t now, const char *name, const LeaseState *lease);
/* The watch has shown every Lease once. Nothing is requested before. */
void member_listed(Member *member);
/* lease is the object that came with ANSWER_OK, for all but LEASE_DELETE. May call lost. */
void member_answer(Member *member, int64_t now, Sender sender, Answer answer, const LeaseState *lease);
void member_drained(Member *member, unsigned slot);
void member_leave(Member *member, int64_t now);
/* Does what is due, and returns when it must be called again if nothing else happens. */
int64_t member_step(Member *member, int64_t now);

bool member_owns(const Member *member, unsigned slot);
bool member_accepts(const Member *member, unsigned slot);
bool member_may_write(const Member *member, unsigned slot, int64_t now);
/* Whether it is in the table and in touch with the API server. */
bool member_is_active(const Member *member, int64_t now);
bool member_has_left(const Member *member);
/* The uid of its Lease, or "". */
const char *member_term(const Member *member);
/* The last sound table that it read. */
const Table *member_table(const Member *member);
/* How long the Lease of the shard at that index of the table has not been seen to change; -1 if it is gone. */
int64_t member_silence_ms(const Member *member, size_t index, int64_t now);

typedef enum {
    OBSTACLE_NONE,
    OBSTACLE_NEWER_FORMAT,
    OBSTACLE_NAME_IN_USE,
    OBSTACLE_OTHER_MODE,
    OBSTACLE_TABLE_FULL,
} Obstacle;
Obstacle member_obstacle(const Member *member);
