/* The fleet and this shard's work at a glance, for the dashboard. It holds names and numbers, and never a manifest, a
 * repository's URL or the text of a failed render. */
#pragma once

#include "report/app_report.h"

/* {"shard", "namespace", "shadow": bool, "problem", "queued", "waiting": {a wait_category: how many},
 *  "cache": {"hits", "misses"}, "slowest": [{"application", and see render_note_describe}],
 *  "differenceCount", "differences": [{"application", "text"}],
 *  "states": a letter for each Application, "fleetVersion", "applications": [[key, project, slot]]}.
 * A letter is '(' + 28 * (0 no trouble, 2 a failure, 1 any other) + 7 * (0 Synced, 1 OutOfSync, 2 Unknown, 3 syncing)
 * + its HealthStatus. "applications" is in the order of "states", and is left out if fleetVersion equals
 * known_version. */
json_t *overview_new(const ShardReport *shard, const char *known_version);
/* Counts the Applications of each slot into a zeroed array. */
void overview_count_slots(const Apps *apps, size_t counts[SLOT_COUNT]);
