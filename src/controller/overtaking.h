/* Whether the latest manifests are to take over from the operation under way: gathers the facts for sync/overtake.h. */
#pragma once

#include "compare/comparison.h"
#include "controller/pass.h"
#include "sync/overtake.h"

/* After the operation's step in the same pass. *out is OVERTAKE_NEVER unless they are to do so now. Waits. */
MUST_USE PassResult overtaking_consider(Pass *pass, const Comparison *latest, OvertakeChance *out);
/* Stages the operation's end. The pass after that starts the next. */
void overtaking_stage(Pass *pass, const Comparison *latest, OvertakeChance chance);
