/* Asks the deletion policy (sync/deletion.h) about the objects that an Application no longer wants: gathers the facts,
 * has the siblings looked at, and stages what must be remembered in pass->record. The functions that can fail wait. */
#pragma once

#include "compare/compare.h"
#include "controller/pass.h"
#include "sync/deletion.h"
#include "sync/hook_needs.h"

/* Lives in the pass's arena. Valid when zeroed, and then it keeps everything. */
typedef struct {
    Pass *pass;
    DeletionCandidate *candidates;
    size_t count;
    DeletionCandidate **by_resource; /* parallel to the comparison's resources; NULL for one that is no candidate */
    const char *held;                /* the message about those that are held, or NULL */
} Review;

/* What the next sync with pruning would do. */
MUST_USE Error *review_for_refresh(Pass *pass, const Comparison *comparison, Review *out);
MUST_USE Error *review_for_operation(Pass *pass, const Comparison *comparison, const json_t *state, Review *out);
/* tracked is of comparison_of_tracked. What needs has is spared; with NULL, only what was spared before is reviewed. */
MUST_USE Error *review_for_cascade(Pass *pass, const Comparison *tracked, const HookNeeds *needs, Review *out);

DeletionVerdict review_verdict(const Review *review, size_t resource);
/* Just before a deletion: changes the verdict if another Application has come to want the object. Does not wait. */
void review_recheck(const Review *review, const json_t *live, DeletionVerdict *verdict);
/* What the delayed deletions wait for; WAIT_NONE if none is delayed. */
Wait review_wait(const Review *review);

/* An automated sync is about to end without the prunes that wait, so a later one owes them. */
void review_postpone_waiting(Review *review);
/* The Application had nothing to delete at these revisions. */
void review_note_base(Pass *pass, const json_t *revisions);
/* Whether a cascade has spared anything. */
bool review_has_spared(const Pass *pass);
