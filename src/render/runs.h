/* Gets a plan's output: from the cache, from an equal render under way, or by running it when the budget admits it.
 * Thread: I/O. */
#pragma once

#include "render/cache.h"
#include "render/plan.h"

typedef struct Runs Runs;
/* Both are borrowed, and the cache may be NULL. */
Runs *runs_new(const RendererOptions *options, RenderCache *cache);
/* Ends whatever still runs. Nobody may be waiting. */
void runs_drop(Runs **runs);

typedef enum { OUTPUT_RENDERED, OUTPUT_JOINED, OUTPUT_CACHED } OutputOrigin;

typedef struct {
    Buf lines;
    json_t *commands;
    OutputOrigin origin;
    char *files;  /* as RenderResult.files */
    char *reason; /* a plugin's own account of why it ran or did not, or NULL */
    char *remark; /* more for people to know, or NULL */
} RunOutput;
void run_output_drop(RunOutput *output);
/* Brings those two into a reason, which it frees and replaces. */
void run_output_explain(const RunOutput *output, char **reason);

/* Consumes the sealed plan. A run goes on if its callers are cancelled; while it is still queued, the next plan of the
 * same owner replaces it. The request gives the priority and on_wait. Waits. */
MUST_USE Error *runs_execute_take(Runs *runs, Plan *plan, const Digest *owner, const RenderRequest *request,
                                  RunOutput *out);
