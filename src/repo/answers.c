/* Shared, remembered remote calls.
 *
 * A fresh request is never answered by a call that started before it: the call may have missed a push. So requests that
 * arrive during a call wait for the next one. To keep a stream of them from running calls back to back, a call that
 * follows closely on another is held until the stream pauses, or for MAX_SPACING_MS at most. Callers that block until
 * they are answered make such a pause at once, so they pay only MIN_SPACING_MS. */
#include <stdlib.h>

#include "base/clock.h"
#include "repo/remote.h"

enum {
    MIN_SPACING_MS = 100,
    MAX_SPACING_MS = 400,
    PAUSE_MS = 40,
    FAILURE_HOLD_MS = 2000, /* so that a dead repository's Applications do not each try in turn */
};

typedef struct {
    Remote *remote;
    const Question *question;
    char *key;
    Task *task;
    Signal landed;
    size_t askers;
    int64_t asked_ms;
    /* Of the last finished call. A failure replaces the value, which may by then be out of date. */
    uint64_t calls;
    int64_t started_ms, finished_ms;
    void *value;
    Error *failure;
} Answer;

static void answer_clear(Answer *answer)
{
    if (answer->value)
        answer->question->release(MOVE(answer->value));
    error_drop(&answer->failure);
}

static Error *await_turn(const Answer *answer)
{
    while (answer->calls > 0) {
        int64_t due = MIN(MAX(answer->started_ms + MIN_SPACING_MS, answer->asked_ms + PAUSE_MS),
                          answer->started_ms + MAX_SPACING_MS);
        int64_t remaining = due - clock_ms();
        if (remaining <= 0)
            break;
        TRY(task_sleep(remaining));
    }
    /* Only a later millisecond proves that the call started after a request. */
    for (int64_t now = clock_ms(); clock_ms() == now;)
        TRY(task_sleep(1));
    return NULL;
}

static void run_call(void *user)
{
    Answer *answer = user;
    void *value = NULL;
    Error *err = await_turn(answer);
    int64_t started_ms = clock_ms();
    if (!err)
        err = answer->question->fetch(answer->remote, answer->key, &value);

    answer_clear(answer);
    answer->calls++;
    answer->started_ms = started_ms;
    answer->finished_ms = clock_ms();
    answer->value = value;
    answer->failure = err;
    if (task_is_cancelled())
        return;
    signal_wake_all(&answer->landed);
    task_drop(&answer->task);
}

static bool will_do(const Answer *answer, Freshness freshness, bool is_new)
{
    const Question *question = answer->question;
    if (answer->failure)
        return answer->started_ms > freshness.failure_after_ms &&
               (is_new || clock_ms() - answer->finished_ms < FAILURE_HOLD_MS);
    if (!answer->value || answer->started_ms <= freshness.value_after_ms)
        return false;
    if (is_new)
        return true;
    if (question->expires && clock_ms() - answer->started_ms >= answer->remote->repos->options.revision_ttl_ms)
        return false;
    return !question->is_usable || question->is_usable(answer->value);
}

static Answer *answer_for(Remote *remote, const Question *question, const char *key)
{
    AUTO_FREE char *name = text_printf("%s %s", question->name, key);
    Answer *answer = map_get(&remote->answers, name);
    if (!answer) {
        answer = NEW(Answer);
        *answer = (Answer){remote, question, text_dup(key)};
        map_put(&remote->answers, name, answer);
    }
    return answer;
}

Error *remote_ask(Remote *remote, const Question *question, const char *key, Freshness freshness, void **out)
{
    Answer *answer = answer_for(remote, question, key);
    uint64_t calls_before = answer->calls;
    answer->asked_ms = clock_ms();
    freshness.value_after_ms = MIN(freshness.value_after_ms, answer->asked_ms);
    freshness.failure_after_ms = MIN(freshness.failure_after_ms, answer->asked_ms);
    while (!will_do(answer, freshness, answer->calls != calls_before)) {
        if (task_is_cancelled())
            return error_new(ERR_CANCELLED, "cancelled");
        if (!answer->task)
            answer->task = task_start(run_call, answer);
        answer->askers++;
        remote_count_pending(remote, 1);
        Error *err = signal_wait(&answer->landed, NO_TIMEOUT);
        remote_count_pending(remote, -1);
        answer->askers--;
        TRY(err);
    }
    if (answer->failure)
        return error_copy(answer->failure);
    *out = answer->value;
    return NULL;
}

void remote_cancel_calls(Remote *remote)
{
    for (MapIter it = map_iter(&remote->answers); map_next(&it);)
        task_drop(&((Answer *)it.value)->task);
}

void remote_forget(Remote *remote, bool all)
{
    for (MapIter it = map_iter(&remote->answers); map_next(&it);) {
        Answer *answer = it.value;
        int64_t idle_ms = clock_ms() - MAX(answer->asked_ms, answer->finished_ms);
        if (!all && (answer->task || answer->askers > 0 || idle_ms < answer->question->keep_ms))
            continue;
        map_remove(&remote->answers, it.key);
        answer_clear(answer);
        free(answer->key);
        free(answer);
    }
}

int64_t query_fresh_after(const RepoQuery *query)
{
    return query->fresh_after_ms ? query->fresh_after_ms : query->no_cache ? clock_ms() : 0;
}

void remote_release_snapshot(void *snapshot)
{
    Snapshot *held = snapshot;
    snapshot_drop(&held);
}
