/* The briefs (report/brief.h) of the Applications that somebody is looking at. A shard keeps only a summary of another
 * shard's Application, so it is fetched: one at a time, and again only after it has changed. */
#pragma once

#include "fleet/apps.h"
#include "fleet/records.h"
#include "io/task.h"

/* Valid when zeroed, once the first three are set. Must not move. */
typedef struct {
    KubeClient *client;
    const Apps *apps;
    const Records *records;
    Map entries; /* by key */
    Task *fetcher;
    Signal idle;
} Briefs;

/* Has the Application's brief brought up to date in the background. */
void briefs_want(Briefs *briefs, const App *app);
/* Until that is done, but not for long: the page must not hang with the API server. Waits. */
void briefs_await(Briefs *briefs);
/* Borrowed until the next wait. NULL if there is none yet, or only one that is about another trouble. */
const json_t *briefs_find(const Briefs *briefs, const App *app);
/* Whether an Application that has a brief is paused or rolled back. */
bool briefs_is_held(const Briefs *briefs, const App *app);
/* Forgets those that nobody has wanted lately. */
void briefs_tidy(Briefs *briefs);
void briefs_drop(Briefs *briefs);
