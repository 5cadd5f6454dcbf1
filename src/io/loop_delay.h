/* Measures how long the loop keeps ready work waiting, as the metrics flotilla_loop_*_seconds. */
#pragma once

typedef struct LoopDelay LoopDelay;
LoopDelay *loop_delay_start(void);
void loop_delay_drop(LoopDelay **delay);
