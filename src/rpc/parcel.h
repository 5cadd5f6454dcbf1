/* A packed source in a file without a name, so that nothing is left after a crash. Counted by reference. */
#pragma once

#include "base/archive.h"

typedef struct {
    int fd;
    ArchiveSummary summary;
    size_t references;
} Parcel;

/* Waits. */
MUST_USE Error *parcel_pack(const char *dir, const StrList *exclusions, const char *temp_dir, Parcel **out);
Parcel *parcel_ref(Parcel *parcel);
void parcel_drop(Parcel **parcel);
