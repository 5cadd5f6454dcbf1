/* Private to src/live: the thin index. No I/O.
 *
 * An Entry is one allocation of about 60 bytes and its name. What siblings have in common (namespace, owner, node,
 * instance) is a shared record that lives for as long as an entry refers to it, and what few objects need hangs off an
 * Extra. Any wait may free entries, so no pointer to one is kept across it. */
#pragma once

#include "base/map.h"
#include "base/names.h"
#include "io/task.h"
#include "kube/discovery.h"
#include "live/facts.h"
#include "live/live.h"

/* A group and kind. Never freed before the index. */
typedef struct {
    uint16_t number;
    Role role;
    char *group, *name;
    size_t count;
    const KubeResource *resource;   /* what is being watched; NULL if nothing is */
    VEC(struct Watcher *) watchers; /* one, or one for each namespace of a scoped cluster */
    Gate filling;
    int64_t surveyed_ms;
} Kind;

typedef struct {
    Set entries;
    char name[];
} Space;

/* What an owner reference names, whether or not it exists. */
typedef struct {
    Set children;
    char id[]; /* and after its NUL, what parent_owner reads */
} Parent;

typedef struct {
    size_t pods;
    Requests running; /* of the Pods that have not finished */
    char name[];
} Host;

typedef struct {
    Set members; /* every entry that carries its mark */
    char name[];
} Instance;

typedef struct {
    Parent **more_parents;       /* after the first; ends in NULL */
    char *odd_uid, *odd_version; /* set when they are not a UUID and a number */
    char *claim_templates;
    char *body;
    char *converted; /* the body in another API version */
    char *node;      /* node_describe's result, kept when the body is not */
} Extra;

enum {
    ENTRY_AHEAD = 1,           /* newer than the watch, as it came in a reply */
    ENTRY_UNSEEN = 2,          /* not met yet by the list under way */
    ENTRY_GONE = 4,            /* known to be deleted, which the watch has yet to tell */
    ENTRY_FINISHED = 8,        /* a Pod that has run to its end */
    ENTRY_KEEP_NODE = 16,      /* a tree shows it, as an orphan or a host */
    ENTRY_MANAGED_FIELDS = 32, /* its body is kept with them */
    ENTRY_WAS_CLAIMED = 64,    /* a volume claim that has outlived its StatefulSet */
};

enum { UUID_BYTES = 16 };

/* Where a Pod runs, and what it has asked for there. */
typedef struct {
    Host *host; /* NULL until it is scheduled */
    Requests requests;
} Placement;

typedef struct {
    Extra *extra;
    Space *space;
    Parent *parent;
    Instance *instance;
    uint64_t version;
    uint8_t uid[UUID_BYTES];
    uint16_t kind, flags;
    bool is_pod; /* a Placement follows its name */
    char name[];
} Entry;

typedef VEC(Entry *) Entries;

/* Valid when zeroed. */
typedef struct {
    VEC(Kind *) kinds;
    Map kind_names, spaces, hosts;
    Names parents, instances;
    size_t objects, bodies, body_bytes;
} Index;

/* Removes every entry, and keeps the kinds. */
void index_clear(Index *index);
void index_drop(Index *index);

Kind *index_kind(const Index *index, const char *group, const char *kind);
/* NULL past the limit on kinds. */
Kind *index_add_kind(Index *index, const char *group, const char *kind);

/* Finds an entry, though it be ENTRY_GONE. */
Entry *index_entry(const Index *index, const Kind *kind, const char *ns, const char *name);
/* Finds an entry that exists. */
Entry *index_find(const Index *index, LiveKey key);
/* The entries of a kind in ns, or anywhere if that is NULL. */
Entries index_entries(const Index *index, const Kind *kind, const char *ns);

/* NULL if no entry refers to it. */
Instance *index_instance(const Index *index, const char *name);
Parent *index_parent(const Index *index, const char *id);
OwnerFact parent_owner(const Parent *parent);

/* Adds the entry or brings it up to date. Its kept text is dropped. */
Entry *index_put(Index *index, Kind *kind, const Facts *facts);
void index_remove(Index *index, Entry *entry);

/* These take the text, which may be NULL. */
void index_keep_body_take(Index *index, Entry *entry, char *body);
void entry_keep_converted_take(Entry *entry, char *converted);
void entry_keep_node_take(Entry *entry, char *node);
void index_forget_text(Index *index, Entry *entry);
/* Takes the body, or NULL, out of the index. The caller frees it. */
char *index_take_body(Index *index, Entry *entry);
/* Whether live_limit_bodies allows for one more of that size. */
bool index_has_room(size_t bytes);

/* Never NULL: an entry without an Extra reads as one that is all NULL. */
const Extra *entry_extra(const Entry *entry);
/* All zero for anything but a scheduled Pod. */
Placement entry_placement(const Entry *entry);
LiveKey entry_key(const Index *index, const Entry *entry);
const char *entry_instance(const Entry *entry); /* "" if untracked */
/* The owner at that position, or NULL just past the last. */
Parent *entry_parent(const Entry *entry, size_t position);
bool entry_has_uid(const Entry *entry, const char *uid);
bool entry_has_version(const Entry *entry, const char *resource_version);
void entry_write_uid(const Entry *entry, Buf *out);
/* {group, version, kind, namespace, name, uid, resourceVersion} */
json_t *entry_to_json(const Index *index, const Entry *entry);

/* A resourceVersion as a number that orders the changes to one kind; 0 if it is no such thing. */
uint64_t version_number(Str resource_version);
/* "group/kind/namespace/name" */
char *key_text(LiveKey key);
