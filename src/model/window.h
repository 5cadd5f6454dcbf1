/* A project's sync windows. Pure, but for reading the system's time zone files. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Sets *open to whether the windows that apply to the Application allow a sync at `now` (Unix seconds). A window with
 * a bad schedule or duration is an error, and *open is then false. Windows open and close on whole minutes, or a
 * duration after one. */
MUST_USE Error *window_allows_sync(const json_t *project, const json_t *app, bool manual, int64_t now, bool *open);
/* The same for an operation that began at `started`, which is 0 if unknown. One that was allowed then may go on now, if
 * each window that would stop it has syncOverrun. */
MUST_USE Error *window_allows_operation(const json_t *project, const json_t *app, bool manual, int64_t started,
                                        int64_t now, bool *open);

/* How long after now_ms (Unix time) it is worth asking again. */
int64_t window_recheck_ms(int64_t now_ms);
