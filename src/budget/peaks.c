#include "budget/peaks.h"

#include <stdlib.h>

#include "base/hash.h"

#define LEAST_ESTIMATE ((int64_t)(16 * MIB))

enum { MAX_ENTRIES = 20000 };

typedef struct {
    int64_t highest;
    int64_t growth; /* the peak of the last member that outgrew its estimate, until another has not */
    uint64_t growth_serial;
} Family;

PeakKey peak_key(const char *instance, const char *family)
{
    PeakKey key = {0};
    memcpy(key.instance, sha256_of(str_of(instance)).hex, sizeof key.instance - 1);
    memcpy(key.family, sha256_of(str_of(family)).hex, sizeof key.family - 1);
    return key;
}

void peaks_drop(Peaks *peaks)
{
    map_clear(&peaks->instances, free);
    map_clear(&peaks->families, free);
}

static int64_t with_margin(int64_t peak)
{
    return MAX(peak + peak / 4, LEAST_ESTIMATE);
}

/* The entry, made if need be, as the newest of the map. */
static void *touch(Map *map, const char *key, size_t size)
{
    void *entry = map_remove(map, key);
    MapIter oldest = map_iter(map);
    if (map_count(map) >= MAX_ENTRIES && map_next(&oldest))
        free(map_remove(map, oldest.key));
    entry = entry ? entry : mem_new(1, size);
    map_put(map, key, entry);
    return entry;
}

bool peaks_record_partial(Peaks *peaks, const PeakKey *key, int64_t peak)
{
    const InstancePeak *instance = map_get(&peaks->instances, key->instance);
    Family *family = touch(&peaks->families, key->family, sizeof *family);
    bool is_highest = peak > family->highest;
    bool has_grown = instance && instance->peak && peak > with_margin(instance->peak) + LEAST_ESTIMATE;
    family->highest = MAX(family->highest, peak);
    if (has_grown) {
        family->growth = MAX(family->growth, peak);
        family->growth_serial = ++peaks->serial;
    }
    return is_highest || has_grown;
}

bool peaks_record(Peaks *peaks, const PeakKey *key, int64_t peak)
{
    peak = MAX(peak, 1);
    bool changed = peaks_record_partial(peaks, key, peak);
    Family *family = map_get(&peaks->families, key->family);
    InstancePeak *instance = touch(&peaks->instances, key->instance, sizeof *instance);
    if (family->growth && instance->peak && peak <= with_margin(instance->peak) && peak < family->growth / 2) {
        family->growth = 0;
        changed = true;
    }
    /* A run may have been too brief to be seen at its peak, so a lower one counts only by half. */
    *instance = (InstancePeak){*key, MAX(peak, (instance->peak + peak) / 2), ++peaks->serial};
    return changed;
}

void peaks_suspect(Peaks *peaks, const PeakKey *key)
{
    InstancePeak *instance = touch(&peaks->instances, key->instance, sizeof *instance);
    instance->key = *key;
    instance->is_suspect = true;
}

MemoryEstimate peaks_estimate(const Peaks *peaks, const PeakKey *key, FirstGuess guess, int64_t budget)
{
    const InstancePeak *instance = map_get(&peaks->instances, key->instance);
    const Family *family = map_get(&peaks->families, key->family);
    if (instance && instance->is_suspect)
        return (MemoryEstimate){budget, budget};
    int64_t likely = guess.in_new_family;
    if (instance)
        likely =
            with_margin(MAX(instance->peak, family && family->growth_serial > instance->serial ? family->growth : 0));
    else if (family)
        likely = MAX(with_margin(family->highest), guess.in_known_family);
    return (MemoryEstimate){MIN(likely, budget), instance ? MIN(instance->peak, budget) : 0};
}
