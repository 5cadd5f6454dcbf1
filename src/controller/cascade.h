/* Deleting an Application. Each finalizer stands for one stage, and is removed when that stage is done. */
#pragma once

#include "controller/pass.h"

/* Takes the first stage that is left as far as it can go now, for an Application that has no operation. If that was its
 * end, it stages the finalizer's removal and sets *stage_ended. That must be stored before the next stage, which may
 * delete the hooks that show this one to be done. Waits. */
MUST_USE PassResult cascade_step(Pass *pass, bool *stage_ended);
/* Stages the finalizers that delete hooks among these hook targets need, and no others. Not once deletion has begun. */
void cascade_stage_finalizers(Pass *pass, const json_t *hooks);
