/* Slots, the unit of ownership. A key (an Application, a Project or a cluster) hashes to one. */
#pragma once

#include "base/str.h"

enum { SLOT_COUNT = 1024 };

/* Part of the table's format: the same in every release. */
unsigned slot_of(const char *key);

/* What one Application adds to its slot's weight, given the length of its status.resources. */
int64_t slot_weight_of_application(size_t resources);

/* Valid when zeroed. */
typedef struct {
    uint64_t bits[SLOT_COUNT / 64];
} SlotSet;

bool slot_set_has(const SlotSet *set, unsigned slot);
void slot_set_add(SlotSet *set, unsigned slot);
void slot_set_remove(SlotSet *set, unsigned slot);
size_t slot_set_count(const SlotSet *set);

/* The callbacks by which ownership changes. A slot goes from gained to lost, perhaps by way of drain.
 * They borrow the set, and must not wait. All but lost may be NULL. */
typedef struct {
    /* Start work on these. */
    void (*gained)(void *user, const SlotSet *slots);
    /* Start no more passes on these, and report each one drained when its passes have ended, from here if they have.
     * Writes are allowed until then. Without this callback, slots are lost at once. */
    void (*drain)(void *user, const SlotSet *slots);
    /* Cancel what still runs on these, and free what is kept for them. Writes are already refused. */
    void (*lost)(void *user, const SlotSet *slots);
    void *user;
} SlotEvents;
