/* The memory that earlier runs reached, and from that an estimate for the next. Pure. */
#pragma once

#include "base/map.h"
#include "budget/admission.h"

/* An instance is one source of one Application. Its family is those that likely grow together: the users of one plugin,
 * or of one chart. */
typedef struct {
    char instance[17], family[17];
} PeakKey;
PeakKey peak_key(const char *instance, const char *family);

typedef struct {
    PeakKey key;
    int64_t peak;
    uint64_t serial;
    bool is_suspect;
} InstancePeak;

/* Valid when zeroed. The instances that ran longest ago are forgotten first. */
typedef struct {
    Map instances; /* of InstancePeak */
    Map families;
    uint64_t serial;
} Peaks;
void peaks_drop(Peaks *peaks);

/* A run has ended at that peak. True if estimates of other instances may have changed. */
bool peaks_record(Peaks *peaks, const PeakKey *key, int64_t peak);
/* A run has reached that much, and would have taken more or still may. True as above. */
bool peaks_record_partial(Peaks *peaks, const PeakKey *key, int64_t peak);
/* It ran when this process was killed, so it is taken to need everything until it has run again. */
void peaks_suspect(Peaks *peaks, const PeakKey *key);

/* What to set aside for an instance that has never run, at least. */
typedef struct {
    int64_t in_known_family, in_new_family;
} FirstGuess;

/* The instance's peak and a margin. If a member of its family has outgrown its estimate since, that member's peak
 * counts. Never more than the budget, so that a run can always start once it is alone. */
MemoryEstimate peaks_estimate(const Peaks *peaks, const PeakKey *key, FirstGuess guess, int64_t budget);
