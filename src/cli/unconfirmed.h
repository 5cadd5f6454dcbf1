/* The deletions that wait for a person, as one version of an Application shows them. Pure.
 *
 * A confirmation is a time (sync/deletion_marks.h). This finds the earliest time that ends the wait, and every object
 * that this time lets the controller delete. Where the status does not tell exactly, it lists more, never fewer. */
#pragma once

#include "base/doc.h"

typedef struct {
    int64_t approval_s; /* 0 if nothing waits */
    json_t *objects;    /* array of {"group", "kind", "namespace", "name"} */
    char *reason;
    bool upper_bound; /* the sync is of a revision that the status is not about, so these are all its objects */
} Unconfirmed;

Unconfirmed unconfirmed_find(const json_t *app);
/* Whether all the objects of `part` are among those of `whole`. */
bool unconfirmed_is_within(const Unconfirmed *part, const Unconfirmed *whole);
/* Whether a condition still says that deletions are held, though they have been confirmed. */
bool confirmation_is_unanswered(const json_t *app);
void unconfirmed_drop(Unconfirmed *unconfirmed);
