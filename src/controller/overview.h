/* The fleet and this shard's work at a glance, for the dashboard. It holds names and numbers, and never a manifest, a
 * repository's URL or the text of a failed render. */
#pragma once

#include "controller/controller.h"

/* {"shard", "namespace", "shadow": bool, "problem", "queued", "cache": {"hits", "misses"},
 *  "slowest": [{"application", and see render_note.h}], "differenceCount", "differences": [{"application", "text"}],
 *  "states": a letter for each Application, "fleetVersion", "applications": [[key, project, slot]]}.
 * A letter is 'A' + 8 * (0 Synced, 1 OutOfSync, 2 Unknown, 3 syncing) + its HealthStatus. "applications" is in the
 * order of "states", and is left out if fleetVersion equals known_version. */
json_t *overview_new(Controller *controller, const char *known_version);
/* Counts the Applications of each slot into a zeroed array. */
void overview_count_slots(const Controller *controller, size_t counts[SLOT_COUNT]);
/* ManifestSource.plugin_queues. Waits. */
json_t *overview_plugin_queues(Controller *controller);
