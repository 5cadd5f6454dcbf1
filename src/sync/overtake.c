#include "sync/overtake.h"

#include "base/clock.h"
#include "sync/state.h"

#define MARK_INFO "Overtaken by"
#define PAUSE_INFO "Stopped by"
#define COUNT_INFO "Rollouts overtaken"
enum { FIRST_PATIENCE_MS = 15000, MOST_DOUBLINGS = 16 };

static json_t *find_info(const json_t *operation, const char *name)
{
    DOC_EACH(item, doc_get(operation, "info"))
        if (doc_is(item, "name", name))
            return item;
    return NULL;
}

static void set_info(json_t *operation, const char *name, const char *value)
{
    if (!json_is_array(doc_get(operation, "info")))
        doc_set_take(operation, "info", json_array());
    if (!find_info(operation, name))
        json_array_append_new(doc_get(operation, "info"), json_pack("{s:s}", "name", name));
    doc_set_str(find_info(operation, name), "value", value);
}

/* How many syncs in a row were overtaken although they might have succeeded. */
static int64_t count_of(const json_t *state)
{
    int64_t count = 0;
    str_to_int(str_of(doc_str(find_info(doc_get(state, "operation"), COUNT_INFO), "value")), &count);
    return MIN(MAX(count, 0), INT32_MAX);
}

static void set_count(json_t *operation, int64_t count)
{
    AUTO_FREE char *text = text_printf("%lld", (long long)count);
    set_info(operation, COUNT_INFO, text);
}

static OperationPhase progress_of(const json_t *result)
{
    return operation_phase_parse(doc_str(result, "hookPhase"));
}

bool overtake_awaits(const json_t *result)
{
    return !*doc_str(result, "hookType") && progress_of(result) == OPERATION_RUNNING;
}

Overtaking overtake_judge(const json_t *state, bool awaits_health, int64_t now_ms)
{
    bool failed = operation_awaits_retry(state);
    if (!operation_request(state).automated || operation_phase(state) != OPERATION_RUNNING ||
        !(failed || awaits_health))
        return (Overtaking){OVERTAKE_NEVER};
    DOC_EACH(result, doc_get(state, "syncResult.resources")) {
        OperationPhase progress = progress_of(result);
        if (*doc_str(result, "hookType") && !operation_phase_is_final(progress))
            return (Overtaking){OVERTAKE_NEVER};
        failed = failed || progress == OPERATION_FAILED || progress == OPERATION_ERROR;
    }
    if (failed)
        return (Overtaking){OVERTAKE_FAILED};
    /* Each sync gets twice as long as the last, so one of them outlasts any rollout, however often commits come. */
    int64_t count = count_of(state);
    int64_t patience_ms = count > 0 ? (int64_t)FIRST_PATIENCE_MS << MIN(count - 1, MOST_DOUBLINGS) : 0;
    int64_t age_ms = MAX(now_ms - operation_started_s(state) * SECOND_MS, 0);
    return (Overtaking){OVERTAKE_IF_CHANGED, MAX(patience_ms - age_ms, 0)};
}

void overtake_mark(json_t *state, OvertakeChance chance, const char *revisions)
{
    json_t *operation = doc_ensure(state, "operation");
    if (chance == OVERTAKE_IF_CHANGED)
        set_count(operation, count_of(state) + 1);
    set_info(operation, MARK_INFO, revisions);
    AUTO_FREE char *message = text_printf("Overtaken by %s, after: %s", revisions, doc_str(state, "message"));
    operation_set(state, OPERATION_TERMINATING, message);
}

void overtake_mark_paused(json_t *state)
{
    set_info(doc_ensure(state, "operation"), PAUSE_INFO, "a pause");
    AUTO_FREE char *message = text_printf("Stopped by a pause, after: %s", doc_str(state, "message"));
    operation_set(state, OPERATION_TERMINATING, message);
}

bool overtake_is_by_commit(const json_t *state)
{
    return find_info(doc_get(state, "operation"), MARK_INFO) != NULL;
}

bool overtake_is_marked(const json_t *state)
{
    return overtake_is_by_commit(state) || find_info(doc_get(state, "operation"), PAUSE_INFO);
}

void overtake_pass_on(const json_t *state, json_t *operation)
{
    if (overtake_is_marked(state) && count_of(state) > 0)
        set_count(operation, count_of(state));
}
