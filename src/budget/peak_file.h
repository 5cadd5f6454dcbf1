/* Keeps the peaks, and which runs are under way, for the next start of this container. It is only a help: a file that
 * cannot be written, or is damaged, costs a cautious first run. Every function accepts NULL. Thread: I/O. */
#pragma once

#include "budget/peaks.h"

typedef struct PeakFile PeakFile;

/* Takes the first of path, path.1 and so on that no living process holds, and reads it into peaks, which it borrows.
 * Runs that never ended become suspects, and their names are added to the list. NULL if there is no file to be had. */
PeakFile *peak_file_open(const char *path, Peaks *peaks, StrList *suspects);
void peak_file_drop(PeakFile **file);

void peak_file_started(PeakFile *file, const PeakKey *key, const char *name);
/* Also stores what peaks now has for the instance. */
void peak_file_ended(PeakFile *file, const PeakKey *key);
