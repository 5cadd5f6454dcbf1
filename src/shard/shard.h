/* This process as one of several equal shards: which slots it owns, and whether it may write now.
 * docs/sharding.md describes the protocol.
 *
 * Thread:    the loop thread only.
 * Ownership: spec is copied, and the client is referenced.
 * Callbacks: from a timer or a task of the Shard, never from inside a function of this header but shard_leave's wait.
 *            They may call any function here but shard_leave and shard_drop.
 * Cancel:    shard_drop calls nothing back. Without shard_leave before it, the others take over as after a crash. */
#pragma once

#include "kube/client.h"
#include "shard/slot.h"

typedef struct Shard Shard;

typedef struct {
    KubeClient *client; /* to the cluster that holds the Applications */
    const char *ns;     /* the Argo CD namespace, where the Leases go */
    const char *name;
    const char *mode; /* --shard-by: application, project or cluster */
    int64_t lease_ms;
    SlotEvents events;
} ShardSpec;

/* Makes no request. ERR_USAGE for a name or a duration that cannot be used. */
MUST_USE Error *shard_new(const ShardSpec *spec, Shard **out);
/* Before shard_join: how the command line can reach this shard (shard/contact.h). */
void shard_set_contact(Shard *shard, const json_t *contact);
/* Joins in the background, and rejoins for ever. Call it once the Applications have been listed and weighed. */
void shard_join(Shard *shard);
/* Drains for at most a second, hands every slot to the others and deletes the Lease. Gives up after 5 s. Waits. */
void shard_leave(Shard *shard);
void shard_drop(Shard **handle);

/* Adds to a slot's weight, or takes from it. Report every Application, owned or not, with slot_weight_of_application,
 * and again as its key or size changes or it goes. Cheap, and writes nothing. */
void shard_weigh(Shard *shard, unsigned slot, int64_t difference);

/* From gained until lost. */
bool shard_owns(const Shard *shard, unsigned slot);
/* From gained until drain or lost: whether a pass may start. */
bool shard_accepts(const Shard *shard, unsigned slot);
/* Ask just before each write, from a KubeGuard: NULL, or ERR_UNAVAILABLE. Unlike shard_owns it reads the clock, so it
 * refuses at once in a process that was frozen. Every refusal for an owned slot is followed by lost. */
MUST_USE Error *shard_may_write(const Shard *shard, unsigned slot);
/* Answers drain; lost follows. A drain that is not answered within the Lease's duration ends in lost too. */
void shard_drained(Shard *shard, unsigned slot);
/* "NAME/TERM", where TERM differs each time that the name has a new Lease. Borrowed until the next wait. */
const char *shard_identity(const Shard *shard);
/* Whether a shard, given by name or by identity, is in the table: false only once it can write no more. */
bool shard_is_live(const Shard *shard, const char *name_or_identity);
/* The name of the slot's owner, or NULL. Borrowed until the next wait. */
const char *shard_owner(const Shard *shard, unsigned slot);
/* Whether it is in the table and in touch with the API server. */
bool shard_is_active(const Shard *shard);
/* Why this shard cannot take part (its name is in use, it lacks a Role...), or NULL. Logged when it changes. */
const char *shard_problem(const Shard *shard);

/* {"name", "shardBy", "active": bool, "problem": text or absent, "shards": [{"name", "slots", "weight", "moving",
 * "silent", "hasLease"}]}, where moving counts the slots that the shard has yet to hand over, and a silent shard has
 * not renewed its Lease for half its duration. The caller owns it. */
json_t *shard_snapshot(const Shard *shard);
