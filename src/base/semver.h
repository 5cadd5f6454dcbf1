/* Versions and ranges as Helm and Argo CD read them (Masterminds/semver 3).
 * A version may start with "v" and leave out its minor and patch numbers. Thread: any. */
#pragma once

#include "base/str.h"

enum { SEMVER_MAX_LENGTH = 512 };

typedef struct {
    uint64_t major, minor, patch;
    Str prerelease; /* borrowed from the parsed text */
} Semver;

bool semver_parse(Str text, Semver *out);
/* Negative, zero or positive. Build metadata plays no part. */
int semver_compare(const Semver *a, const Semver *b);

/* Whether text is a range, such as "1.x", "^1.2" or ">=1, <2 || 3.0.0 - 3.4", and not also a plain version. */
bool semver_is_range(Str text);
/* False for a malformed range. A pre-release matches only an alternative that names a pre-release. */
bool semver_matches(Str range, const Semver *version);
/* The highest of the candidates that is a version within range, borrowed from the list, or NULL. */
const char *semver_highest(Str range, const StrList *candidates);
