/* Jsonnet programs in a directory source. go-jsonnet has no limits of its own and brings Go's runtime, so only a
 * child of this binary loads it. */
#pragma once

#include "render/tool.h"

enum {
    JSONNET_MAX_MEMORY = 1 << 30,
    JSONNET_MAX_IMPORTS = 100000, /* past it, the key is the commit */
    JSONNET_PROGRAM_FAILED = 3,   /* the exit status with which standard error holds the reason */
};

/* Adds the source's variables to the recipe, and all that the .jsonnet files among these import to the inputs. Waits.
 */
MUST_USE Error *jsonnet_source_plan(Plan *plan, const json_t *files);
/* Waits. */
MUST_USE Error *jsonnet_source_evaluate(ToolRun *run, const char *path, Manifests *out);

/* Appends every path that a program may import. False if one is written in a way that we cannot read. Pure. */
bool jsonnet_source_imports(const char *program, StrList *out);

/* The child's main function, behind the hidden command JSONNET_WORKER_COMMAND. It evaluates the file argv[1] with the
 * settings {library, extVars, tlas, libs} on standard input, and imports nothing above its working directory. */
#define JSONNET_WORKER_COMMAND "jsonnet-worker"
int jsonnet_worker_main(int argc, char **argv);
