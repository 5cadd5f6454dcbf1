/* A packed source in a file without a name, so that nothing is left after a crash. Counted by reference. */
#pragma once

#include "base/archive.h"

typedef struct {
    int fd;
    ArchiveSummary summary;
    size_t references;
} PackedSource;

/* Waits. */
MUST_USE Error *packed_source_new(const char *dir, const StrList *exclusions, const char *temp_dir, PackedSource **out);
PackedSource *packed_source_ref(PackedSource *archive);
void packed_source_drop(PackedSource **archive);
