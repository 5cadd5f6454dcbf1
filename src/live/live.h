/* The live state of one cluster: a thin index of every watchable kind, with bodies for this shard's Applications only.
 *
 * An "instance" is an Application's instance name, as in tracking marks. Its "roots" are the objects tracked to it
 * that have no owner, real or inferred. Groups and namespaces are "" (or NULL) for core and cluster-scoped objects.
 *
 * Thread:    the loop thread only.
 * Ownership: counted; a pass that waits should hold a reference. The last drop stops the watches.
 * Callbacks: never from inside live_new. They borrow their arguments, must not wait, and may only read the Live. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/str.h"
#include "kube/discovery.h"
#include "model/settings.h"

typedef struct Live Live;

typedef struct {
    const char *group, *kind, *ns, *name;
} LiveKey;

typedef enum {
    LIVE_ROOT,       /* a root or wanted object of the instance changed, came, went, or was taken from it */
    LIVE_DESCENDANT, /* something below one did */
    LIVE_ORPHAN,     /* an ownerless object came, went or changed hands in key.ns; instance is NULL */
} LiveChangeKind;

typedef struct {
    LiveChangeKind what;
    const char *instance;
    LiveKey key;
    bool is_update;    /* of a root or wanted object that is still the same one, in the same hands */
    Str before, after; /* for such an update, its text if the body is kept; else empty */
    bool recorded;     /* it came through live_record or live_record_gone, so the caller knows of it already */
} LiveChange;

typedef struct {
    KubeClient *client;       /* referenced */
    const json_t *cluster;    /* of model/cluster.h, for server, namespaces and clusterResources; copied */
    const Settings *settings; /* referenced */
    /* Whether this shard owns the instance now. Asked for most events, so keep it to a lookup. */
    bool (*owns)(void *user, const char *instance);
    /* Called for owned instances only, and not before live_ready would return. */
    void (*on_change)(void *user, const LiveChange *change);
    /* Optional. A kind has become complete or been removed, or the cluster is back: retry what live_complete or an
     * unknown kind held up. */
    void (*on_recovered)(void *user);
    void *user;
} LiveSpec;

/* Bounds the bodies that all clusters together keep; 0, the default, is no bound. An object for which there is no room
 * is fetched each time that it is read. */
void live_limit_bodies(size_t bytes);

Live *live_new(const LiveSpec *spec);
Live *live_ref(Live *live);
void live_drop(Live **live);
/* Stops the watches and callbacks now, though references remain. Waiting calls then fail with ERR_UNAVAILABLE. */
void live_stop(Live *live);
KubeClient *live_client(const Live *live);
/* Takes new settings. If tracking, inclusions or exclusions differ, the view is incomplete until it has listed again.
 */
void live_configure(Live *live, const Settings *settings);

/* Until every kind has been listed or has failed once. Fails at once while the cluster is unreachable. Waits. */
MUST_USE Error *live_ready(Live *live);

/* NULL if the index can be trusted to prune by, else why not. An API that stays broken stops counting after 30 s, so
 * before a prune also ask live_kind_complete about each kind that the Application has or had. The answer holds until
 * the next wait, so read live_roots along with it. */
MUST_USE Error *live_complete(const Live *live);
/* NULL if that kind is listed and watched, or is known not to be indexed (not served, excluded, not watchable). */
MUST_USE Error *live_kind_complete(const Live *live, const char *group, const char *kind);
/* NULL if the cluster's `namespaces` and `clusterResources` allow an object in ns; else ERR_DENIED. */
MUST_USE Error *live_in_scope(const Live *live, const char *ns);

/* The index's entry for a key, or NULL: {group, version, kind, namespace, name, uid, resourceVersion, instance}, all
 * strings; instance is "" if untracked. The caller owns it. */
json_t *live_lookup(const Live *live, LiveKey key);
/* An array of such entries for the instance's roots, sorted by key. The caller owns it. */
json_t *live_roots(const Live *live, const char *instance);
/* The key of such an entry, borrowed from it. */
LiveKey live_key_of(const json_t *entry);
/* Orders such entries by the text group/kind/namespace/name. */
int live_compare_keys(const json_t *a, const json_t *b);

/* Replaces the set of keys that the instance wants. Pass all its targets: those that are not its roots get a kept body
 * and change callbacks too, whether or not they exist yet. */
void live_want(Live *live, const char *instance, const LiveKey *keys, size_t count);
/* Forgets the instance's wants and frees its bodies. Call it once `owns` says no. */
void live_release(Live *live, const char *instance);

typedef enum {
    LIVE_MANAGED_FIELDS = 1, /* with metadata.managedFields, which are then kept for this object */
    LIVE_FRESH = 2,          /* from the server, not the index */
} LiveGetFlags;

/* The object in that version (NULL: the watched one), or *out = NULL if it does not exist or its kind is not served.
 * Asks the server if the body is not kept or the kind is not complete. The caller owns *out. Waits. */
MUST_USE Error *live_get(Live *live, LiveKey key, const char *version, unsigned flags, json_t **out);
/* As live_get, but appends the object's text to out, and nothing if there is none. It may hold managedFields whatever
 * the flags. Waits. */
MUST_USE Error *live_get_text(Live *live, LiveKey key, const char *version, unsigned flags, Buf *out);

/* Records the object that the server returned for a write (not a dry run), so that the next read has it and older watch
 * events cannot undo it. For a DELETE, pass the reply only if it has a deletionTimestamp and finalizers. */
void live_record(Live *live, Str object);
/* Records that the server no longer has the object with that uid: it answered 404, or a DELETE with a Status. */
void live_record_gone(Live *live, LiveKey key, const char *uid);

typedef struct {
    const char *instance;
    const json_t *managed; /* array of {group, version, kind, namespace, name}: status.resources will do */
    /* Optional. False cuts a node with its subtree. */
    bool (*permitted)(void *user, LiveKey key);
    const char *orphan_ns; /* where to look for orphans; NULL: nowhere */
    /* Optional. True exempts a would-be orphan; tracked_to is its instance, or "". Built-in exemptions are applied. */
    bool (*not_orphan)(void *user, LiveKey key, const char *tracked_to);
    void *user;
} LiveTreeSpec;

/* Argo CD's resource tree, {nodes, orphanedNodes, hosts}, sorted, with empty lists left out. Waits. */
MUST_USE Error *live_tree(Live *live, const LiveTreeSpec *spec, json_t **out);

typedef struct {
    size_t objects, kinds, bodies, body_bytes;
    int64_t synced_at;   /* Unix seconds when it last became ready; 0 before */
    const char *failure; /* why the cluster is unreachable, or NULL; borrowed until the next wait */
} LiveStats;
LiveStats live_stats(const Live *live);
