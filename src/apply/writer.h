/* Writes to an Application's destination cluster. Everything here waits.
 *
 * Every update and delete first names the resourceVersion that it was decided on, so a request that was held up never
 * undoes a newer one. When that precondition fails, the object is read again and the decision is checked anew. An
 * object that others update faster than a round trip could never be written so, and later tries ask less of it: see
 * write_precondition. Each reply goes into the live state, so the next read has it. */
#pragma once

#include "base/arena.h"
#include "diff/diff.h"
#include "live/live.h"
#include "live/schemas.h"

enum { WRITE_PARALLELISM = 16, WRITE_ATTEMPTS = 8 };

/* Who writes, and where. Everything is borrowed. */
typedef struct {
    Arena *arena; /* holds what the functions below return */
    Live *live;
    Schemas *schemas;
    const Tracking *tracking;
    const char *instance; /* the Application's name in tracking marks */
    const char *user;     /* to impersonate, or NULL */
    KubeGuard *guard;     /* may refuse a write just before it is sent */
    void *guard_user;
    /* Optional. Whether an Application of that instance name exists, or may; without it, all do. */
    bool (*application_exists)(void *guard_user, const char *instance);
    bool dry_run; /* writer_apply only asks whether the server would accept the write, and writer_delete refuses */
} Writer;

/* Whether an error says nothing about the object, so that the same step is worth trying again: the API server is out of
 * reach or busy, another writer got in the way, or this shard has to stop. */
bool write_was_interrupted(const Error *err);

typedef struct {
    bool server_side, replace, force;
    bool ignore_unknown_fields;
    bool create_only;         /* an object that turns out to exist is left alone */
    const char *migrate_from; /* the client-side manager whose fields a server-side apply takes over, or NULL */
    Differ *differ;           /* optional; is told of the write, and so needs no dry run for the object */
    bool respect_ignored;     /* the fields that the differ ignores keep their live values */
    Str manifest;             /* the whole text of a target that is an outline */
} ApplyMode;
/* The part of a mode that sync options decide: the sync's list of them, and the object's own. live may be NULL. */
ApplyMode apply_mode_of(const json_t *options, const json_t *target, const json_t *live);

typedef enum {
    APPLY_UNCHANGED,
    APPLY_WRITTEN,
    APPLY_BLOCKED, /* the old object is in the way: it is terminating, or create_only met it */
} ApplyEffect;

typedef struct {
    ApplyEffect effect;
    const char *message; /* as kubectl words it; lives in the writer's arena */
} Applied;

/* live is NULL if the object is believed to be absent. Both may be outlines (live/outline.h). An error's message never
 * holds a Secret's data. */
MUST_USE Error *writer_apply(const Writer *writer, const KubeResource *resource, const json_t *target, json_t *live,
                             const ApplyMode *mode, Applied *out);
/* A plain create, with no last-applied annotation. */
MUST_USE Error *writer_create(const Writer *writer, const KubeResource *resource, const json_t *target);

/* Whether the object is tracked to another Application that exists. Does not wait. */
bool writer_is_foreign(const Writer *writer, const json_t *live);

/* The functions below replace *live with the object's outline as it is afterwards, in the writer's arena; NULL once it
 * is gone.
 */

/* propagation is Foreground, Background or Orphan. Refuses what belongs to another Application. Is interrupted if the
 * object has since been replaced, or has changed its owner or its sync annotations. */
MUST_USE Error *writer_delete(const Writer *writer, json_t **live, const char *propagation);
/* Removes the hook finalizer. No request if it has none, or is another Application's. */
MUST_USE Error *writer_release_hook(const Writer *writer, json_t **live);
/* Gives the object a new resourceVersion and leaves it as it was, so that a delete still on its way fails. */
MUST_USE Error *writer_fence(const Writer *writer, json_t **live);

/* For the files of this module. */

/* What the try of that number, from 1, requires of the object. A server-side apply and a delete can require only a
 * version or a uid, and keep to the version until REQUIRE_IDENTITY. */
Precondition write_precondition(int attempt);
/* Sends a write to the object, or for a POST to its collection. An error has the HTTP status as its code. */
MUST_USE Error *writer_send(const Writer *writer, const KubeResource *resource, const json_t *object,
                            KubeRequest request, const char *query, KubeReply *reply);
/* Reads the object that `like` names from the server; *live is NULL if there is none. */
MUST_USE Error *writer_reread(const Writer *writer, const json_t *like, json_t **live);
LiveKey writer_key(const Writer *writer, const json_t *object);
/* "kind.group/name" */
const char *writer_label(const Writer *writer, const json_t *object);
