/* The Applications that need attention, and the one that was clicked. */
#pragma once

#include "dashboard/briefs.h"
#include "report/app_report.h"

/* Asks for the briefs that the next function shows. selected is a key, or "". */
void attention_want(Briefs *briefs, const char *selected);
/* Sets "attention": [row], worst first and cut short; "troubles": [{"title", "failure": bool, "count"}] over all
 * Applications; and "selected": a row with the whole brief, and "waitsFor" if this shard owns it.
 * A row is {"application", "title", "failure", "since", "cause"}, each where it applies. */
void attention_describe(const Briefs *briefs, const ShardReport *shard, const char *selected, json_t *state);
