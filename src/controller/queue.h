/* Decides whose pass runs when. An item is queued once however often it is woken, has one pass at a time, and gets
 * another if it is woken during that one.
 *
 * A pass holds one of a few workers. If all are held and no pass has ended for a while, those that are stuck give up
 * their workers and run on. Whatever they are stuck on (a cluster or a repository) then counts as troubled, and the
 * other items that use it go last and get half of the workers at most. So nothing that hangs can hold up the rest.
 * Thread: the loop's only. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Most urgent first. */
typedef enum {
    PRIORITY_URGENT,     /* drift, operations and deletions */
    PRIORITY_COMMIT,     /* looking for what a commit changed */
    PRIORITY_NORMAL,     /* requests and polls */
    PRIORITY_BACKGROUND, /* only to show a new revision that changed nothing */
    PRIORITY_NONE,
} Priority;

typedef struct Queue Queue;
typedef struct QueueItem QueueItem;

/* What a pass may get stuck on, as hashes; 0 is nothing. */
typedef struct {
    uint64_t cluster, repository;
} Peers;

typedef struct {
    size_t workers;
    int64_t stall_ms;      /* without any pass ending, after which the passes count as stuck */
    int64_t background_ms; /* after which the background is served though requests for others keep coming */
    /* Each gets the item's owner. */
    Peers (*peers)(void *owner);
    bool (*begin)(void *owner); /* false: no pass now, and whoever changes that wakes the item */
    void (*run)(void *owner);   /* the pass, in a task */
    /* After every begin. Unless the pass was cancelled, it may remove the item. */
    void (*end)(void *owner, bool cancelled);
} QueueSpec;

Queue *queue_new(const QueueSpec *spec);
/* After all items have been removed. */
void queue_drop(Queue **handle);
size_t queue_length(const Queue *queue, Priority priority);
/* Keeps the background waiting for a moment, since refresh requests come in bursts, and each stores a status anyway. */
void queue_delay_background(Queue *queue);
/* Whether more than the background waits. */
bool queue_is_busy(const Queue *queue);

QueueItem *queue_add(Queue *queue, void *owner);
/* Cancels its pass. Not from that pass. */
void queue_remove(QueueItem **handle);
/* Queues the item, or moves it up. */
void queue_wake(QueueItem *item, Priority priority);
/* Cancels its pass, and queues another. Not from that pass. */
void queue_restart(QueueItem *item);

/* From its pass: it now waits for its repository, or no longer does. */
void queue_note_rendering(QueueItem *item, bool rendering);
/* From its pass, before a wait that is known to be long and is nobody's fault. */
void queue_release_worker(QueueItem *item);

bool queue_is_running(const QueueItem *item);
bool queue_is_rendering(const QueueItem *item);
/* At which it is queued; and at which its running pass was. */
Priority queue_priority(const QueueItem *item);
Priority queue_pass_priority(const QueueItem *item);
/* From 1; or 0 if it is not queued, or only in the background. */
size_t queue_place(const QueueItem *item);
