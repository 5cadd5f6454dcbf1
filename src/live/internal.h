/* Private to src/live: a cluster's state, and what its files offer each other. */
#pragma once

#include "io/loop.h"
#include "kube/watch.h"
#include "live/family.h"

/* The watch of one kind in one scope. */
typedef struct Watcher {
    Live *live;
    Kind *kind;
    const char *ns; /* NULL: the whole cluster */
    Task *task;
    uint64_t position; /* the index has every change up to this resourceVersion; 0 during a list */
    bool listed;
    bool forbidden; /* left out, as resource.respectRBAC allows */
    Error *failure;
    int64_t unwell_since_ms; /* of the failure, or of the start until the first list ends */
} Watcher;

struct Live {
    size_t references;
    KubeClient *client;
    Settings *settings;
    LiveSpec spec;
    char *server;
    StrList namespaces; /* empty: all */
    bool cluster_resources;

    Index index;
    Map wanted_by; /* key_text to a StrList of instances */
    Map wants;     /* instance to a StrList of key_text */

    Task *manager;
    Signal nudged, listing_moved, progressed;
    bool rediscover, ready, stopped;
    uint64_t generation; /* of the discovery that the watchers follow */
    Map group_failed_at; /* group to an int64_t, in ms */
    Error *failure;      /* why the cluster is unreachable */
    Timer *recovery;
    int64_t synced_at;
};

/* ingest.c */

typedef enum {
    FROM_WATCH, /* the watcher's own list or watch, which is in order */
    FROM_READ,  /* a request of ours */
    FROM_WRITE,
} Source;

/* The owned instances that an entry matters to. */
typedef struct {
    StrList as_root, as_descendant;
} Audience;
Audience audience_of(const Live *live, const Entry *entry);
void audience_drop(Audience *audience);

void ingest_object(Live *live, Kind *kind, Source source, Str object, Str metadata);
/* A watcher's list or watch event of any step that concerns the index. */
void ingest_event(Watcher *watcher, const WatchEvent *event);
/* Removes a kind's entries in ns, or everywhere if that is NULL. */
void ingest_forget(Live *live, Kind *kind, const char *ns);
/* Whether the entry ought to have a body or a node, and has not. */
bool ingest_lacks_text(const Live *live, const Entry *entry);

/* watchers.c */

void watchers_start(Live *live);
void watchers_stop(Live *live);
/* Starts and stops watchers to match the client's last discovery. */
void watchers_follow_discovery(Live *live);
/* The watcher whose scope holds objects of ns, or NULL. */
Watcher *watcher_for(const Kind *kind, const char *ns);
bool watcher_is_current(const Watcher *watcher);
/* Whether objects of that resource belong in the index. */
bool watchers_cover(const Live *live, const KubeResource *resource);

/* completeness.c */

/* Makes the cluster ready if nothing is left to wait for, and wakes who waits. */
void completeness_update(Live *live);
/* ERR_UNAVAILABLE if the cluster is unreachable or no longer watched, else NULL. */
MUST_USE Error *completeness_failure(const Live *live);

/* fetch.c */

/* Gets the entry's body or node if it lacks one, along with all others of its kind if they are many. Waits. */
MUST_USE Error *fetch_text(Live *live, LiveKey key);
