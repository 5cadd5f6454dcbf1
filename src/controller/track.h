/* What each branch, tag or version range points at. All Applications that follow one share its resolution, so a poll or
 * a webhook costs one remote call, and when it moves they are all probed. */
#pragma once

#include "controller/state.h"

/* Both are NULL while the answer is on its way. They are borrowed until the next wait. */
typedef struct {
    const char *revision;
    const Error *error;
} TrackAnswer;

/* What `target` meant in the source's repository at some moment after since_ms. If that is not known yet, it is asked
 * for, and the pass's Application is woken with the answer. Never waits. */
TrackAnswer track_ask(Pass *pass, const json_t *repo, const json_t *source, const char *target, int64_t since_ms);

/* Asks the same of the tracks that the Application is known to follow, without a pass. False if there are none, and so
 * nothing will wake it. since_ms must be now. */
bool track_await(const AppEntry *entry, int64_t since_ms);

/* There is reason to think that the repository has moved: soon resolves again what we follow of it, unless one of those
 * already points at this revision. 0 is no revision. */
void track_hint(Controller *controller, uint64_t repo, uint64_t revision);

uint64_t track_repo_hash(const json_t *source);
/* 0 for an empty or NULL revision. */
uint64_t track_revision_hash(const char *revision);

/* Forgets those that nobody has asked about for some polls. */
void tracks_tidy(Controller *controller);
void tracks_drop(Controller *controller);
