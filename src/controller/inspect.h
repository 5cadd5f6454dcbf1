/* Answers `flotilla explain` and `flotilla diff` with what only this shard knows. shard/contact.h says who may ask.
 * report/explain.h and report/preview.h have the answers. When a comparison takes long, that to `diff` is
 * {"pending": true}, and the question should be repeated. */
#pragma once

#include "controller/controller.h"
#include "io/web.h"

typedef struct Inspector Inspector;

/* Before controller_start. web listens on that address and port, and must be dropped first. NULL in shadow mode. */
Inspector *inspector_new(Controller *controller, Web *web, const char *address, int port);
void inspector_drop(Inspector **inspector);
