/* Helm, Kustomize and the Go libraries under them quote their input when they cannot read it, and that input may be a
 * Secret. Nothing in such a message says so, and therefore the quotation goes from all of them. */
#pragma once

#include "base/str.h"

/* The message with "(not shown)" in the place of each quotation. Files, lines and causes stay. Released with free(). */
char *redact_quoted_input(Str message);
