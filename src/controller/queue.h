/* Decides when each owned Application gets a pass. An Application is queued once however often it is woken, has one
 * pass at a time, and gets another if it is woken during that one. */
#pragma once

#include "controller/state.h"

void queue_init(Controller *controller);
void queue_drop(Queue *queue);

/* Starts to schedule an Application that has its AppWork; and stops, cancelling its pass. */
void queue_admit(AppEntry *entry);
void queue_evict(AppEntry *entry);

/* Both do nothing for an Application that is not owned. */
void queue_wake(AppEntry *entry, unsigned wants, Lane lane);
void queue_wake_in(AppEntry *entry, unsigned wants, int64_t delay_ms);
/* Lets a postponed Application go on. It is given by "namespace/name", and may be gone. */
void queue_wake_key(Controller *controller, const char *key);
/* Sets the next poll, one period after the Unix time of the last. */
void queue_schedule_poll(AppEntry *entry, int64_t polled_at_s);
/* Cancels a pass that is only waiting for a render, which loses nothing, and queues another. Not from a pass. */
void queue_interrupt(AppEntry *entry);
/* Lets another pass have the worker of one that begins a long wait. */
void queue_park(AppEntry *entry);
/* Notes a refresh request: more usually follow, and each would write its status anyway, so the background lane waits.
 */
void queue_note_refresh(Controller *controller);

/* Whether this shard may start writing for the slot. */
bool queue_accepts(const Controller *controller, unsigned slot);
/* Starts no more passes on these slots, and tells the shard as each falls idle. */
void queue_drain(Controller *controller, const SlotSet *slots);
/* Has it compared before all else, since one of its objects has changed. */
void queue_hurry(AppEntry *entry);
