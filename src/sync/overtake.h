/* When newer manifests take over from an automated sync that is stuck. Pure; state is a status.operationState.
 *
 * The old operation is marked and terminated, and the mark makes automated sync start the next. All that must survive a
 * crash is in the operations' `info`. */
#pragma once

#include "model/operation.h"

typedef enum {
    OVERTAKE_NEVER,
    OVERTAKE_FAILED,     /* it waits for a retry, or an object is Degraded: it is lost anyway */
    OVERTAKE_IF_CHANGED, /* it may still succeed: only if the commit changes an object that it waits for */
} OvertakeChance;

typedef struct {
    OvertakeChance chance;
    int64_t wait_ms; /* above 0 if the operation has that much longer to succeed first */
} Overtaking;

/* awaits_health: its last step has just ended on objects that are not healthy. now_ms is a Unix time. */
Overtaking overtake_judge(const json_t *state, bool awaits_health, int64_t now_ms);
/* Whether an entry of syncResult.resources is an object whose health is waited for. */
bool overtake_awaits(const json_t *result);

/* Turns the operation Terminating. revisions is for people to read. */
void overtake_mark(json_t *state, OvertakeChance chance, const char *revisions);
/* The same for one that waits for its retry under a pause. The next starts when that has been lifted. */
void overtake_mark_paused(json_t *state);
bool overtake_is_marked(const json_t *state); /* in either way */
bool overtake_is_by_commit(const json_t *state);
/* Gives the .operation that follows a marked one what it must know of that. */
void overtake_pass_on(const json_t *state, json_t *operation);
