/* What each Application's source was last rendered from, in memory, to tell people why it is rendered again.
 * Thread: I/O. Valid when zeroed. The oldest are forgotten first. */
#pragma once

#include "base/map.h"
#include "render/plan.h"

typedef struct {
    Map by_owner;
} RenderHistory;
void history_drop(RenderHistory *history);

/* What has to be kept of a sealed plan, which its run will consume. */
typedef struct {
    uint64_t recipe;
    char *revision;
    Snapshot *snapshot;
    StrList inputs;
    bool keyed_by_commit;
} RenderMemo;
RenderMemo memo_of_plan(const Plan *plan);
void memo_drop(RenderMemo *memo);

/* Why the memo's plan was not in the cache. Released with free(). Waits. */
char *history_explain(const RenderHistory *history, const Digest *owner, const RenderMemo *memo, Repos *repos,
                      const json_t *repo);
void history_record(RenderHistory *history, const Digest *owner, const RenderMemo *memo);
