/* A file's bytes in memory that the kernel can take back, and that therefore needs no room in the budget. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* The file must not shrink meanwhile:  AUTO(mapped_file_drop) Str text = {0}; */
MUST_USE Error *mapped_file_open(const char *path, Str *out);
void mapped_file_drop(Str *text);
