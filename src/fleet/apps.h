/* All Applications, kept current by a watch, and which objects each one wants. That is read from its status.resources,
 * whichever shard wrote it, so shards agree on it without talking.
 * Thread: the loop's only. An App is valid until on_remove has been called for it. */
#pragma once

#include "fleet/app.h"
#include "fleet/config.h"
#include "live/live.h"
#include "shard/shard.h"

typedef struct Apps Apps;

/* None may wait. */
typedef struct {
    /* Somebody else's change. edited is false if it only asked for a normal refresh. */
    void (*on_watched)(void *user, const App *app, const json_t *doc, bool edited);
    /* In place of on_watched, for a change that came to light during apps_send. */
    void (*on_crossed)(void *user, const App *app, const json_t *doc);
    /* deleted is false when the whole table is dropped. */
    void (*on_remove)(void *user, const App *app, bool deleted);
    /* Another Application has begun or ceased to want one of its objects. */
    void (*on_shared)(void *user, const App *app);
    /* Another shard has compared an Application at this revision of the repository. */
    void (*on_revision_seen)(void *user, uint64_t repo, uint64_t revision);
    /* Argo CD's own controller has written it since the version that we knew. */
    void (*on_argocd_write)(void *user, const App *app);
    void *user;
    /* Optional. A version has been summarized, whoever wrote it, and also if it is the first. */
    void (*on_summary)(void *user, const App *app);
} AppsEvents;

/* Everything is borrowed. */
typedef struct {
    KubeClient *client;
    Config *config;
    Shard *shard; /* is told each Application's weight; may be NULL */
    const char *shard_by;
    const StrList *namespaces; /* patterns, besides the client's own namespace */
    AppsEvents events;
} AppsSpec;

Apps *apps_new(const AppsSpec *spec);
/* Until they have been listed. Waits. */
MUST_USE Error *apps_start(Apps *apps);
/* Ends the watch, and removes them all. */
void apps_stop(Apps *apps);
/* After apps_stop. */
void apps_drop(Apps **handle);

/* Of const App by key. */
const Map *apps_all(const Apps *apps);
const App *apps_find(const Apps *apps, const char *key);
const App *apps_find_instance(const Apps *apps, Str instance);
/* Its objects, with those of its child Applications at any depth. */
size_t apps_count_descendants(const Apps *apps, const App *app);

/* An Application other than `except`, which may be NULL, that wants that object; or any object in that namespace. */
const App *apps_wanting(const Apps *apps, uint64_t cluster, LiveKey key, const App *except);
const App *apps_wanting_in(const Apps *apps, uint64_t cluster, const char *container, const App *except);
/* Its destination means this server now, after an edit of a cluster Secret. */
void apps_note_cluster(const App *app, uint64_t cluster);
/* The Application renders the same at these revisions, so its claims hold there too. */
void apps_extend_claims(const App *app, const json_t *revisions);

/* Whether to keep its whole text, as its owner does. */
void apps_keep_text(const App *app, bool keep);
bool apps_is_kept(const App *app);
/* That text, or NULL if it has yet to be fetched. Borrowed until the next wait. */
const char *apps_kept_text(const App *app);
/* The whole Application without managedFields, fetched if it is not kept. Waits. */
MUST_USE Error *apps_load(Apps *apps, const App *app, json_t **out);
/* Sends a request about the Application, whose path is filled in, and takes in the version that comes back.
 * ERR_NOT_FOUND also if a new one has taken its name. Only its owner may call this. Waits. */
MUST_USE Error *apps_send(Apps *apps, const App *app, KubeRequest request, json_t **out);
/* Appends the path on the API server of the Application with that key. */
void app_path(const char *key, Buf *path);
