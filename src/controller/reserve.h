/* What a pass reserves of the controller's memory: see budget/pass_budget.h. */
#pragma once

#include "controller/pass.h"

/* Before the Application is parsed. */
MUST_USE PassResult reserve_for_application(Pass *pass);
/* Whether manifests of that cost could be worked on, if only alone. */
bool reserve_can_fit(const Pass *pass, size_t cost);
/* ERR_TOO_LARGE, with the cure, if they could not. After any other error,
 * the pass must end with the result of reserve_outcome. */
MUST_USE Error *reserve_for_manifests(Pass *pass, size_t cost);
/* Before a render that is likely to give manifests of that cost. It fails only in that other way. */
MUST_USE Error *reserve_ahead(Pass *pass, size_t cost);
/* PASS_WAIT if the pass has been refused memory, else PASS_DONE. */
MUST_USE PassResult reserve_outcome(Pass *pass);
