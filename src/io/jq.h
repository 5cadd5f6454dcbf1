/* Users' jq programs. libjq has no limits of its own, so they run in a long-lived child of this binary, which is
 * started on first use and replaced when a program exhausts its time or memory. */
#pragma once

#include <jansson.h>

#include "base/error.h"

enum { FILTER_CPU_MS = 1000, FILTER_MEMORY_MIB = 128, FILTER_OUTPUT_MIB = 16 };

/* Waits. The program must give exactly one output. ERR_INVALID: it failed on this input. Any other kind: it does not
 * compile, passed a limit, or could not be run. */
MUST_USE Error *filter_run(const char *program, const json_t *input, json_t **out);

/* Ends the child, if there is one. For shutdown, when no filter_run is under way. */
void filter_stop(void);

/* The child's main function, behind the hidden command FILTER_WORKER_COMMAND. Returns its exit status. */
#define FILTER_WORKER_COMMAND "jq-worker"
int filter_serve(void);

/* Between the two: the first character of a reply, and an exit status. */
typedef enum { FILTER_OUTPUT = '=', FILTER_FAILED = '!', FILTER_UNCOMPILABLE = '?' } FilterReply;
enum { FILTER_OUT_OF_MEMORY_STATUS = 3 };
