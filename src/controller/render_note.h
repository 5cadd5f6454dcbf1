/* Remembers why and how slowly an Application was last rendered, for `flotilla explain` and the dashboard. */
#pragma once

#include "controller/state.h"

/* Before the new manifests replace work->latest. */
void render_note(AppEntry *entry, const Rendered *rendered, bool hard);
/* {"at", "seconds", "type", "cached", "reason"}, or NULL if there has been no render. */
json_t *render_note_describe(const RenderNote *note);
