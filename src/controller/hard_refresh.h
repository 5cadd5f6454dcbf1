/* Which of an Application's sources a hard refresh has yet to render anew. Pure.
 * A source counts as done only when it has answered, so no interruption or timeout can leave one out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { HARD_NONE, HARD_PERIODIC, HARD_REQUESTED } HardRefreshKind;

/* Valid when zeroed. */
typedef struct {
    HardRefreshKind under_way;
    size_t sources_done; /* they are rendered in order */
    bool request_seen;   /* the annotation that is there now has been acted on */
    int64_t due_ms;
} HardRefresh;

/* Before the sources are rendered. period_ms is that of --app-hard-resync, or 0. */
void hard_refresh_update(HardRefresh *hard, bool requested, size_t source_count, int64_t now_ms, int64_t period_ms);
/* Whether that source must bypass every cache. */
bool hard_refresh_covers(const HardRefresh *hard, size_t source);
/* It gave manifests, or an error of its own. */
void hard_refresh_source_answered(HardRefresh *hard, size_t source, size_t source_count);
/* The annotation is being removed, so the next one is a new request. */
void hard_refresh_request_answered(HardRefresh *hard);
