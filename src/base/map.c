#include "base/map.h"

#include "base/hash.h"

/* Keys come from users, so the seed is not theirs to know. */
static uint64_t seed;
#define HASH_FUNCTION(key, len, result) ((result) = (unsigned)hash_fast((Str){(const char *)(key), (len)}, seed))
#include <uthash.h>

struct MapEntry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

__attribute__((constructor)) static void choose_seed(void)
{
    random_fill(&seed, sizeof seed);
}

static MapEntry *map_find(const Map *map, Str key)
{
    MapEntry *entry = NULL;
    HASH_FIND(hh, map->head, key.ptr ? key.ptr : "", (unsigned)key.len, entry);
    return entry;
}

void *map_get_str(const Map *map, Str key)
{
    MapEntry *entry = map_find(map, key);
    return entry ? entry->value : NULL;
}

void *map_get(const Map *map, const char *key)
{
    return map_get_str(map, str_of(key));
}

bool map_has(const Map *map, const char *key)
{
    return map_find(map, str_of(key)) != NULL;
}

// NOLINTNEXTLINE(readability-function-size): uthash's macros
void *map_put(Map *map, const char *key, void *value)
{
    Str text = str_of(key);
    MapEntry *entry = map_find(map, text);
    if (!entry) {
        entry = mem_new(1, sizeof *entry + text.len + 1);
        memcpy(entry->key, text.ptr, text.len);
        HASH_ADD_KEYPTR(hh, map->head, entry->key, (unsigned)text.len, entry);
    }
    void *previous = entry->value;
    entry->value = value;
    return previous;
}

static void *map_delete(Map *map, MapEntry *entry)
{
    void *value = entry->value;
    HASH_DEL(map->head, entry);
    free(entry);
    return value;
}

void *map_remove(Map *map, const char *key)
{
    MapEntry *entry = map_find(map, str_of(key));
    return entry ? map_delete(map, entry) : NULL;
}

size_t map_count(const Map *map)
{
    return HASH_COUNT(map->head);
}

void map_clear(Map *map, void (*release)(void *))
{
    while (map->head) {
        void *value = map_delete(map, map->head);
        if (release)
            release(value);
    }
}

void map_drop(Map *map)
{
    map_clear(map, NULL);
}

MapIter map_iter(const Map *map)
{
    return (MapIter){.next = map->head};
}

bool map_next(MapIter *it)
{
    MapEntry *entry = it->next;
    if (entry)
        *it = (MapIter){.key = entry->key, .value = entry->value, .next = entry->hh.next};
    return entry != NULL;
}
