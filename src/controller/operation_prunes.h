/* What an operation does about the prunes that the deletion policy delays. */
#pragma once

#include "controller/operation_context.h"

/* STEP_WAIT if --max-prune stops the whole operation, else STEP_GO_ON. */
SyncStep operation_check_prune_limit(Operation *op);
/* Answers STEP_DEFERRED: leaves the prunes to a later operation (STEP_GO_ON), or waits for them (STEP_WAIT). Waits. */
MUST_USE Error *operation_settle_prunes(Operation *op, SyncStep *step);
/* The wait for a confirmation of all the operation's prunes, with the command that gives it. */
Wait operation_confirmation_wait(Operation *op, const char *message);
