/* Loading an Application for a pass, and the one place that stores it. Everything here waits. */
#pragma once

#include "controller/pass.h"

/* Sets pass->app and pass->stored. */
MUST_USE Error *status_load(Pass *pass);

/* Stores the record and then the Application, by compare-and-swap, and sends the staged Events. No request for what
 * does not differ. It survives another writer's change to the metadata or spec; ERR_CONFLICT if the status or operation
 * changed. If the status is too large, it stores a condition that says so, and fails. */
MUST_USE Error *status_store(Pass *pass);

/* Which manifests the staged status is about, or 0. Siblings prune by what the stored status claims, so the manifests
 * count as compared only once that is stored. */
void status_stage_compared(Pass *pass, uint64_t content);

/* If status.summary is all that is staged, takes it back and returns true. */
bool status_unstage_lone_summary(Pass *pass);

/* Stages the removal of the refresh annotation, which tells whoever asked that the status is up to date. */
void status_answer_refresh(Pass *pass, json_t *app);
