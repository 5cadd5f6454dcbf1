/* What a pass reserves of the controller's memory: see budget/pass_budget.h. */
#pragma once

#include "controller/pass.h"

/* Before the Application is parsed. */
MUST_USE PassResult reserve_for_application(Pass *pass);
/* For manifests of that cost. ERR_TOO_LARGE, with the cure, if they could not fit even alone. After any other error,
 * the pass must end with the result of reserve_outcome. */
MUST_USE Error *reserve_for_manifests(Pass *pass, size_t cost);
/* That other error. */
ERROR_RESULT Error *reserve_refusal(void);
/* PASS_WAIT if the pass has been refused memory, else PASS_DONE. */
MUST_USE PassResult reserve_outcome(Pass *pass);
