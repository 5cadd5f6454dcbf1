/* Carries out the step decisions of sync/step.h, one after the other, until one says to wait. */
#pragma once

#include "controller/operation_context.h"

/* Takes the operation as far as it can go now. The state says how far that was. Both wait. */
MUST_USE Error *operation_advance(Operation *op);
MUST_USE Error *operation_terminate(Operation *op);
