/* Line diffs for people. */
#pragma once

#include "base/str.h"

/* Appends the hunks of a unified diff, with three lines of context and no file header; nothing for equal texts. */
void unified_diff(Buf *out, Str before, Str after);
