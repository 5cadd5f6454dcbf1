/* Which Applications this shard owns: takes them up and lets them go as slots move, and runs their passes. */
#pragma once

#include "controller/owned.h"

typedef struct Ownership Ownership;

/* services is borrowed, and need not be complete yet. The queue that it is to have comes from ownership_queue_spec. */
Ownership *ownership_new(const Services *services);
QueueSpec ownership_queue_spec(size_t workers);
SlotEvents ownership_slot_events(Ownership *ownership);
/* After the Applications have been dropped. */
void ownership_drop(Ownership **handle);

/* Of Owned by instance name. */
const Map *ownership_all(const Ownership *ownership);
/* NULL if app is NULL or not owned. */
Owned *ownership_of(const Ownership *ownership, const App *app);
/* Whether this shard may start writing for the slot. */
bool ownership_accepts(const Ownership *ownership, unsigned slot);

/* Takes up or lets go of an Application, as its slot now requires. Neither from its own pass. */
void ownership_settle(Ownership *ownership, const App *app);
void ownership_let_go(Ownership *ownership, const App *app);
/* The priority of an Application that has been waiting for something. */
Priority ownership_resume_priority(const Owned *owned);
