/* A deterministic world for real Members: an API server that keeps Leases, a network that delays and loses requests,
 * watches that lag, and processes with clocks of their own that crash and freeze. It counts double writers. */
#pragma once

#include "base/hash.h"
#include "base/map.h"
#include "shard/member.h"

typedef struct Sim Sim;

typedef struct {
    Sim *sim;
    Member *member; /* NULL once it has crashed or left */
    MemberSpec spec;
    double clock_rate;
    int64_t clock_offset;
    int64_t frozen_until, cut_off_until, deaf_until; /* deaf: its watch is stuck */
    int64_t wake_at, last_event_at;
    size_t gained, lost;
    SlotSet owned; /* as the callbacks have it */
} SimProcess;

struct Sim {
    Rng rng;
    int64_t now;
    int64_t lease_ms, latency_ms, drain_ms;
    unsigned loss_percent, drift_percent;
    int64_t weights[SLOT_COUNT];
    VEC(SimProcess *) processes;
    size_t double_writers, broken_callbacks, table_writes, notices[NOTICE_REBUILT + 1];

    Map leases;
    uint64_t revision, sequence;
    VEC(struct SimEvent *) queue;
};

/* 10 s Leases, a quick network, true clocks and no faults. */
Sim *sim_new(uint64_t seed);
void sim_drop(Sim **handle);
void sim_add_applications(Sim *sim, size_t count);
SimProcess *sim_start(Sim *sim, const char *name, const char *mode);
void sim_crash(SimProcess *process);
void sim_terminate(SimProcess *process);
void sim_run(Sim *sim, int64_t ms);
/* Runs until every slot is accepted by a process and none is moving. Returns how long that took, or -1. */
int64_t sim_settle(Sim *sim, int64_t limit_ms);

/* The process that may write for the slot, or NULL. */
SimProcess *sim_writer(const Sim *sim, unsigned slot);

/* What people do with kubectl. */
void sim_delete_lease(Sim *sim, const char *name);
void sim_edit_lease(Sim *sim, const char *name, int64_t format, const char *table);
const LeaseState *sim_lease(const Sim *sim, const char *name);
