/* Runs Helm, Kustomize and Jsonnet in a scratch directory. */
#pragma once

#include "io/child.h"
#include "render/plan.h"

/* Finds a program, on PATH unless its name has a slash, and describes the file as recipe[field] = {path, identity}, so
 * that replacing it changes the key. */
MUST_USE Error *plan_add_tool(Plan *plan, const char *field, const char *program);

/* Valid when zeroed. */
typedef struct {
    const Plan *plan;
    char *scratch;
    char *root; /* of the source's tree */
    char *dir;  /* of the source */
    StrList env;
    json_t *commands; /* borrowed */
    int64_t held;     /* memory of this process that earlier outputs still take */
} ToolRun;

/* Writes out the plan's inputs, and prepares the environment. Waits. */
MUST_USE Error *tool_begin(ToolRun *run, const Plan *plan, json_t *commands);
/* Removes the directory. Waits. */
void tool_end(ToolRun *run);

/* Runs the program that plan_add_tool put in recipe.tool; argv[0] is its name in messages. Neither errors nor the
 * recorded command show the scratch directory. output may be NULL. Waits. */
MUST_USE Error *tool_run(ToolRun *run, const char *dir, const StrList *argv, Buf *output);
/* child_run within the render's share of the memory budget, which after a success also covers parsing the output.
 * Every child of a render is started this way. */
MUST_USE Error *tool_run_child(ToolRun *run, const ChildSpec *spec, ChildResult *result);

/* Between these two the render mostly waits for the network, and does not count against the limit on tools. Its memory
 * is still watched. The second waits for a turn; it may be left out when the render fails. */
void tool_wait_begin(ToolRun *run);
MUST_USE Error *tool_wait_end(ToolRun *run);
