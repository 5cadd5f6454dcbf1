/* Runs the one check of fleet/siblings.h that an Application has at a time, across its passes. */
#pragma once

#include "controller/pass.h"
#include "sync/deletion.h"

typedef struct {
    const json_t *sources;
    const json_t *own_revisions; /* as in SiblingCheckSpec */
    bool is_cascade;
    const DeletionCandidate *candidates; /* those that are not kept count */
    size_t count;
} SiblingQuestion;

/* Starts a check unless one covers the question. The Application is woken when the answer changes. Waits a moment. */
MUST_USE Error *sibling_wait_ask(Pass *pass, const SiblingQuestion *question, DeletionVerdict *out);
void sibling_wait_end(Pass *pass);
/* The Application had nothing to delete at these revisions. */
void sibling_wait_set_base(Pass *pass, const json_t *revisions);
/* Stages in pass->record what a successor needs in order to go on waiting; or, without `waiting`, removes that. */
void sibling_wait_note(Pass *pass, bool waiting, DeletionVerdict verdict);
