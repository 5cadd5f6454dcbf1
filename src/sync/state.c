#include "sync/state.h"

#include <math.h>
#include <time.h>

#include "base/clock.h"
#include "base/doc.h"
#include "model/app_view.h"

enum { DEFAULT_HISTORY_LIMIT = 10, DEFAULT_RETRY_FACTOR = 2, MAX_MESSAGE_SIZE = 32768 };
#define DEFAULT_RETRY_MS (5 * SECOND_MS)
#define DEFAULT_MAX_RETRY_MS (3 * MINUTE_MS)
#define LONGEST_RETRY_MS (HOUR_MS * 24 * 365)

void operation_set(json_t *state, OperationPhase phase, const char *message)
{
    json_t *text = text_empty(message) ? NULL : doc_string((Str){message, strnlen(message, MAX_MESSAGE_SIZE)});
    doc_set_take(state, "message", text);
    doc_set_str(state, "phase", operation_phase_name(phase));
}

static PRINTF_LIKE(3, 4) void set_formatted(json_t *state, OperationPhase phase, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = text_vprintf(format, args);
    va_end(args);
    operation_set(state, phase, message);
}

static int64_t time_at(const json_t *state, const char *path)
{
    int64_t time;
    return time_parse(doc_str(state, path), &time) ? time : 0;
}

json_t *operation_state_new(const json_t *operation, int64_t now_s)
{
    json_t *state = json_pack("{s:s,s:s,s:o}", "phase", "Running", "startedAt", time_format(now_s).text, "operation",
                              json_is_object(operation) ? json_deep_copy(operation) : json_object());
    doc_ensure(state, "operation.initiatedBy");
    doc_ensure(state, "operation.retry");
    return state;
}

void operation_begin_attempt(json_t *state, const json_t *app)
{
    if (doc_get(state, "syncResult"))
        return;
    const json_t *request = doc_get(state, "operation.sync");
    bool names_sources = doc_get(request, "source") || json_array_size(doc_get(request, "sources")) > 0;
    const json_t *holder = names_sources ? request : doc_get(app, "spec");
    json_t *result = doc_ensure(state, "syncResult");
    doc_set_str(result, "revision", doc_str(request, "revision"));
    if (json_array_size(doc_get(holder, "sources")) > 0) {
        doc_set_copy(result, "sources", doc_get(holder, "sources"));
        doc_set_copy(result, "revisions", doc_get(request, "revisions"));
    } else {
        doc_set_copy(result, "source", doc_get(holder, "source"));
    }
}

bool operation_is_of(const json_t *state, const json_t *sources, const json_t *revisions)
{
    json_auto_t *own_revisions = revisions_of(doc_get(state, "syncResult")),
                *own_sources = sources_of(doc_get(state, "syncResult"));
    return json_equal(own_revisions, revisions) && doc_equal_ignoring_empty(own_sources, sources);
}

static Error *backoff_duration(const json_t *backoff, const char *field, int64_t *ms)
{
    const char *text = doc_str(backoff, field);
    int64_t seconds;
    if (str_to_int(str_of(text), &seconds))
        *ms = MIN(MAX(seconds, 0), LONGEST_RETRY_MS / SECOND_MS) * SECOND_MS;
    else if (*text && !duration_parse(str_of(text), ms))
        return error_new(ERR_INVALID, "retry.backoff.%s: unable to parse %s as a duration", field, text);
    return NULL;
}

static Error *retry_delay(const json_t *state, int64_t *ms)
{
    const json_t *backoff = doc_get(state, "operation.retry.backoff");
    int64_t first = DEFAULT_RETRY_MS, cap = DEFAULT_MAX_RETRY_MS;
    TRY(backoff_duration(backoff, "duration", &first));
    TRY(backoff_duration(backoff, "maxDuration", &cap));
    double factor = doc_get(backoff, "factor") ? (double)doc_int(backoff, "factor") : DEFAULT_RETRY_FACTOR;
    double delay = (double)first * pow(factor, (double)doc_int(state, "retryCount"));
    *ms = (int64_t)fmin(fmax(delay, 0), (double)(cap > 0 ? cap : LONGEST_RETRY_MS));
    return NULL;
}

static void begin_retry(json_t *state)
{
    bool refresh = operation_request(state).retries_at_latest;
    if (refresh) {
        doc_remove(state, "operation.sync.revision");
        doc_remove(state, "operation.sync.revisions");
    }
    doc_remove(state, "finishedAt");
    doc_remove(state, "syncResult");
    set_formatted(state, OPERATION_RUNNING, "Retrying operation%s. Attempt #%lld",
                  refresh ? " with latest revisions" : "", (long long)doc_int(state, "retryCount"));
}

int64_t operation_time_left_ms(const json_t *state, int64_t timeout_ms, int64_t now_ms)
{
    return timeout_ms > 0 ? MAX(operation_started_s(state) * SECOND_MS + timeout_ms - now_ms, 1) : 0;
}

int64_t operation_resume(json_t *state, int64_t timeout_ms, int64_t now_ms)
{
    if (operation_phase(state) == OPERATION_TERMINATING)
        return 0;
    if (timeout_ms > 0 && now_ms >= operation_started_s(state) * SECOND_MS + timeout_ms) {
        operation_set(state, OPERATION_TERMINATING, "operation is terminating due to timeout");
        return 0;
    }
    if (!doc_get(state, "finishedAt"))
        return 0;
    /* A backoff that does not parse never gets here by our hand; the attempt that follows reports it. */
    int64_t delay_ms = 0;
    error_discard(retry_delay(state, &delay_ms));
    int64_t wait_ms = time_at(state, "finishedAt") * SECOND_MS + delay_ms - now_ms;
    if (wait_ms > 0)
        return wait_ms;
    begin_retry(state);
    return 0;
}

static void schedule_retry(json_t *state, int64_t now_s)
{
    int64_t attempt = MIN(doc_int(state, "retryCount"), INT32_MAX) + 1, delay_ms;
    AUTO(error_drop) Error *err = retry_delay(state, &delay_ms);
    if (err) {
        set_formatted(state, OPERATION_ERROR, "%s (failed to retry: %s)", doc_str(state, "message"), err->message);
        return;
    }
    doc_set_take(state, "retryCount", json_integer(attempt));
    error_discard(retry_delay(state, &delay_ms));
    time_t due = now_s + delay_ms / SECOND_MS;
    struct tm at = {0};
    gmtime_r(&due, &at);
    set_formatted(state, OPERATION_RUNNING, "%s. Retrying attempt #%lld at %d:%02d%s.", doc_str(state, "message"),
                  (long long)attempt, (at.tm_hour + 11) % 12 + 1, at.tm_min, at.tm_hour < 12 ? "AM" : "PM");
}

void operation_conclude(json_t *state, OperationEnd end, int64_t now_s)
{
    OperationPhase phase = operation_phase(state);
    int64_t retries = doc_int(state, "retryCount"), limit = doc_int(state, "operation.retry.limit");
    doc_set_str(state, "finishedAt", time_format(now_s).text);
    if (phase == OPERATION_SUCCEEDED)
        return;
    if (end == END_NATURAL && (retries < limit || limit < 0)) {
        schedule_retry(state, now_s);
        return;
    }
    if (end == END_TIMED_OUT)
        set_formatted(state, phase, "%s, triggered by controller sync timeout", doc_str(state, "message"));
    if (retries > 0)
        set_formatted(state, phase, "%s (retried %lld times).", doc_str(state, "message"), (long long)retries);
}

json_t *operation_history(const json_t *app, const json_t *state)
{
    SyncRequest request = operation_request(state);
    if (operation_phase(state) != OPERATION_SUCCEEDED || request.dry_run || request.selection)
        return NULL;
    json_t *history = json_array(), *entry = json_object();
    json_array_extend(history, doc_get(app, "status.history"));
    size_t count = json_array_size(history);
    int64_t last_id = count ? MIN(doc_int(json_array_get(history, count - 1), "id"), INT64_MAX - 1) : -1;
    doc_set_take(entry, "id", json_integer(last_id + 1));
    doc_set_copy(entry, "deployStartedAt", doc_get(state, "startedAt"));
    doc_set_copy(entry, "deployedAt", doc_get(state, "finishedAt"));
    doc_set_copy(entry, "initiatedBy", doc_get(state, "operation.initiatedBy"));
    const json_t *result = doc_get(state, "syncResult");
    if (json_array_size(doc_get(result, "sources")) > 0) {
        doc_set_copy(entry, "sources", doc_get(result, "sources"));
        doc_set_copy(entry, "revisions", doc_get(result, "revisions"));
    } else {
        doc_set_copy(entry, "source", doc_get(result, "source"));
        doc_set_nonempty(entry, "revision", doc_str(result, "revision"));
    }
    json_array_append_new(history, entry);
    const json_t *limit = doc_get(app, "spec.revisionHistoryLimit");
    int64_t kept = limit ? MAX(json_integer_value(limit), 0) : DEFAULT_HISTORY_LIMIT;
    while ((int64_t)json_array_size(history) > kept)
        json_array_remove(history, 0);
    return history;
}

char *operation_summary(const json_t *state)
{
    AUTO(buf_drop) Buf text = {0};
    buf_add(&text, operation_request(state).selection ? "Partial sync operation" : "Sync operation");
    if (doc_get(state, "syncResult"))
        buf_printf(&text, " to %s", doc_str(state, "syncResult.revision"));
    if (operation_phase(state) == OPERATION_SUCCEEDED)
        buf_add(&text, " succeeded");
    else
        buf_printf(&text, " failed: %s", doc_str(state, "message"));
    return buf_take(&text);
}
