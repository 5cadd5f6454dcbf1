/* An Application that this shard owns: what is remembered between its passes, and when the next one is due.
 * Each part belongs to the file that its comment or its type names. None of it is needed after a crash. */
#pragma once

#include "controller/freshness.h"
#include "controller/hard_refresh.h"
#include "controller/known_synced.h"
#include "controller/outage.h"
#include "controller/pass_order.h"
#include "controller/rendered.h"
#include "controller/services.h"
#include "fleet/siblings.h"
#include "io/loop.h"

/* owned.c */
typedef struct {
    unsigned wanted, wanted_later; /* of Want */
    int64_t poll_at_ms, later_at_ms;
    int64_t yielding_since_ms; /* for how long its status has lacked a revision that changed nothing */
    unsigned failures;
    json_t *updated; /* for WANT_OBJECTS: the keys of the objects, as live_lookup spells them */
    Timer *timer;
} Schedule;

/* operation*.c, cascade.c and shadow.c */
typedef struct {
    int64_t not_before_ms;     /* of the next step */
    int64_t deferred_since_ms; /* for how long only deferred prunes have been left */
    bool untouched;            /* nothing has been written to the cluster for this attempt */
} Pacing;

/* review.c */
typedef struct {
    SiblingCheck *check;
    Map objects; /* the uids that it is about */
    uint64_t sources;
    int64_t clear_since_ms;
    json_t *base; /* the revisions at which nothing was left to delete */
} SiblingWait;

/* dependency_wait.c */
typedef struct {
    AppWatch *watch;
    uint64_t manifests; /* a hash of the latest */
    json_t *revisions;  /* at which those were first seen */
    int64_t deleted_ms; /* when its deletion was */
} DependencyWait;

/* damaged_files.c */
typedef struct {
    uint64_t sound, damaged; /* hashes of what was last examined with each result */
    Error *damage;
} DamageMemo;

/* publish.c */
typedef struct {
    uint64_t fingerprint; /* of what Redis and status.summary were made from */
    char *orphan_ns;      /* where its Project has it look for orphans */
    int64_t diffs_at_ms, diffs_pause_ms;
    uint8_t postponements; /* of the diffs, for a sync */
    bool diffs_due;        /* Redis lacks those of the fingerprint */
    bool said_app_of_apps;
} Published;

typedef struct {
    AppReport report; /* first, so that either points to the other */
    const App *app;
    const Services *services;
    struct Ownership *ownership;
    QueueItem *item;
    unsigned pass_slot; /* under which its last pass began */
    bool writing;       /* its pass is changing the cluster */
    Reservation reservation;
    Schedule schedule;
    Freshness freshness;
    Outage outage;
    HardRefresh hard_refresh;
    KnownSynced known_synced;
    Renders renders;
    CompareCache compared;
    Pacing pacing;
    SiblingWait siblings;
    DependencyWait dependencies;
    DamageMemo damage;
    Published published;
} Owned;

/* It is not woken yet. */
Owned *owned_new(const Services *services, const App *app, struct Ownership *ownership);
/* Cancels its pass. Not from that pass. */
void owned_drop(Owned **handle);

void owned_wake(Owned *owned, unsigned wants, Priority priority);
/* For an update of one of its live objects. */
void owned_wake_for_update(Owned *owned, LiveKey key);
/* Queues the pass that somebody else's change to the Application calls for. */
void owned_wake_for_edit(Owned *owned, const json_t *app);
/* After the delay at the latest. */
void owned_wake_in(Owned *owned, unsigned wants, int64_t delay_ms);
/* Sets the next poll, one period after the Unix time of the last. */
void owned_schedule_poll(Owned *owned, int64_t polled_at_s);
bool owned_has_poll(const Owned *owned);
/* Cancels a pass that is only waiting for a render, which loses nothing, and queues another. Not from a pass. */
void owned_interrupt(Owned *owned);
/* The same for a new commit, but not twice in a row: in a busy repository a slow render would never end. */
void owned_interrupt_for_commit(Owned *owned);

/* For a pass: takes what is wanted; gives back what it did not do; and plans another try after a failure. */
unsigned owned_take_wanted(Owned *owned);
void owned_still_want(Owned *owned, unsigned wants);
void owned_note_result(Owned *owned, const Error *failure, bool is_routine);
