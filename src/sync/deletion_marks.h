/* What the deletion policy remembers between passes, and how a person confirms a held deletion. Pure.
 *
 * A held object is listed with a time. The Application's deletion-approved annotation holds a time too, and confirms
 * the objects that were listed by then. An object that is listed later always gets a later time, so no confirmation
 * covers what its author could not have seen.
 *
 * Stored form: [{"listedAt", "mass", "confirmed", "due", "postponed", "spared", "objects": [a hash of each uid]}]. */
#pragma once

#include "sync/deletion.h"

#define DELETION_APPROVED_ANNOTATION "argocd.argoproj.io/deletion-approved"

/* The Unix time in that annotation, or 0. */
int64_t deletion_approval_s(const json_t *app);

/* Sets the candidates' marks. stored may be NULL. */
void deletion_marks_load(const json_t *stored, int64_t approval_s, DeletionCandidate *candidates, size_t count);
/* After deletion_decide: lists what is held, and takes off the list what no longer is. */
void deletion_marks_list(int64_t approval_s, int64_t now_s, DeletionCandidate *candidates, size_t count);
/* The stored form, or NULL if no candidate has a mark. */
json_t *deletion_marks_save(const DeletionCandidate *candidates, size_t count);
bool deletion_marks_any(DeletionMarks marks);

/* Names the held objects, the reason and the command that confirms them; NULL if none is held. Released with free().
 * cli/unconfirmed.c reads the time and the names from it. */
char *deletion_held_message(const json_t *app, const DeletionCandidate *candidates, size_t count);
/* The two commands that set the approval to that time, quoted for a sentence. Released with free(). */
char *deletion_approval_commands(const json_t *app, int64_t approval_s);
