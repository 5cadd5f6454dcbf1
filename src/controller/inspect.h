/* Answers `flotilla explain` and `flotilla diff` with what only this shard knows. shard/contact.h says who may ask.
 *
 * Explain: {"problem", "owned": bool, "waiting", "rendering": bool, "queued": its place,
 *           "plugin": a run of plugin_host_snapshot with its plugin's "name", "render": see render_note.h,
 *           "syncWindows": those of its Project, inherited ones too, "selfHeal": the backoff}, each where it applies.
 * Diff:    see preview.h; or {"pending": true} when the comparison takes long, and the question should be repeated. */
#pragma once

#include "controller/controller.h"
#include "io/web.h"

typedef struct Inspector Inspector;

/* Before controller_start. web listens on that address and port, and must be dropped first. NULL in shadow mode. */
Inspector *inspector_new(Controller *controller, Web *web, const char *address, int port);
void inspector_drop(Inspector **inspector);
