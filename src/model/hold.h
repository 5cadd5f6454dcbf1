/* A hold keeps an Application from syncing by itself, without touching its spec, which a parent or an ApplicationSet
 * would put back. fleet/holds.h stores it. Pure. */
#pragma once

#include "base/doc.h"

typedef enum {
    HOLD_NONE,
    HOLD_PAUSE,    /* until a person resumes it */
    HOLD_ROLLBACK, /* until then, or until the manifests change */
} HoldKind;

/* A hold is a JSON object:
 *   kind       "pause" or "rollback"
 *   by, at     who asked, and when
 *   reason     optional, in that person's words
 *   revisions  for a rollback: what the status showed then. The controller asks Git when it begins.
 *   sources    for a rollback: hold_sources_hash
 * app is the Application as it is before the rollback. reason may be NULL. */
json_t *hold_new(HoldKind kind, const json_t *app, const char *by, const char *reason, int64_t now_s);
/* HOLD_NONE for NULL alone. One that we cannot make sense of is a pause, so that only a person lifts it. */
HoldKind hold_kind(const json_t *hold);
/* "paused by alice at TIME: reason", or "rolled back by ...". Released with free(). */
char *hold_describe(const json_t *hold);
/* Of the sources in the spec, which may hold secrets and so are not stored. Released with free(). */
char *hold_sources_hash(const json_t *app);

/* An Application's manifests, as a rollback's hold remembers them. Borrowed. */
typedef struct {
    const char *sources;     /* hold_sources_hash */
    const json_t *revisions; /* NULL if not known */
    const char *content;     /* their hash; empty if not known */
} HeldManifests;

typedef enum {
    ROLLBACK_STANDS,
    ROLLBACK_ENDS,
    ROLLBACK_IN_DOUBT, /* it ends unless the earlier revisions render the same */
} RollbackVerdict;
/* `then` are the manifests that the person went back from. */
RollbackVerdict rollback_judge(HeldManifests then, HeldManifests now);
