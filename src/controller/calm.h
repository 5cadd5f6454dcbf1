/* An Application is calm from a comparison that found it Synced until anything happens that could change that verdict.
 * A poll or a refresh of a calm Application, whose manifests are as they were, only moves its time and revision. */
#pragma once

#include "compare/compare.h"
#include "controller/manifests.h"
#include "controller/pass.h"

/* A hash, never 0, that differs after any edit of the Application but a request for a normal refresh. */
uint64_t calm_mark(const json_t *app);
bool calm_holds(const AppEntry *entry);
void calm_end(AppEntry *entry);

/* Around a pass that compares: calm_judge after the status is staged, and calm_settle once it is stored. */
void calm_begin(AppEntry *entry);
void calm_judge(Pass *pass, const Comparison *comparison);
void calm_settle(Pass *pass);

/* Stores the time and these manifests' revisions, and answers a refresh. Waits. */
MUST_USE Error *calm_confirm(Pass *pass, const Rendered *rendered);
