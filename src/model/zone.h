/* Time zones, read from the system's TZif files ($ZONEINFO, else /usr/share/zoneinfo). The C library can only do this
 * through the TZ variable, which is not safe to change in a process with threads. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* Seconds east of UTC at a Unix time, in a zone such as "Europe/Berlin". "" and "UTC" need no file. */
MUST_USE Error *zone_offset(const char *name, int64_t at_s, int64_t *offset_s);
/* The same from the bytes of a TZif file (RFC 8536, version 2 or later); false if they are malformed. */
bool zone_offset_in(Str file, int64_t at_s, int64_t *offset_s);
