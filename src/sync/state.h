/* The life of status.operationState: start, timeout, retry, end and history. Pure; times are Unix times. */
#pragma once

#include "model/operation.h"

void operation_set(json_t *state, OperationPhase phase, const char *message);

/* A Running state that holds a copy of the Application's .operation. */
json_t *operation_state_new(const json_t *operation, int64_t now_s);
/* Gives the state a syncResult, unless it has one: the sources and revisions that this attempt is to sync. */
void operation_begin_attempt(json_t *state, const json_t *app);

/* Whether its attempt is of these sources at these revisions. Both are arrays. */
bool operation_is_of(const json_t *state, const json_t *sources, const json_t *revisions);

/* Readies an unfinished state for its next step: past timeout_ms (0: none) it turns Terminating, and once a retry is
 * due the failed attempt is cleared. Returns how long the step must still wait for its retry, or 0. */
int64_t operation_resume(json_t *state, int64_t timeout_ms, int64_t now_ms);
/* How long until the operation times out; 0 if it never will. */
int64_t operation_time_left_ms(const json_t *state, int64_t timeout_ms, int64_t now_ms);

typedef enum { END_NATURAL, END_TERMINATED, END_TIMED_OUT } OperationEnd;
/* After a step that ended the attempt: either schedules a retry, which leaves the state Running, or finishes it. */
void operation_conclude(json_t *state, OperationEnd end, int64_t now_s);

/* The Application's status.history with this finished operation added; NULL if it earns no entry. */
json_t *operation_history(const json_t *app, const json_t *state);
/* The text of the OperationCompleted event. */
char *operation_summary(const json_t *state);
