/* A hash map from text to pointers that iterates in insertion order. Valid when zeroed.
 * Keys are copied; values are the caller's. An entry costs about 90 bytes and its key. */
#pragma once

#include "base/str.h"

typedef struct MapEntry MapEntry;
typedef struct {
    MapEntry *head;
} Map;

void *map_get(const Map *map, const char *key);
void *map_get_str(const Map *map, Str key);
bool map_has(const Map *map, const char *key);
/* Returns the value that key had, or NULL. */
void *map_put(Map *map, const char *key, void *value);
void *map_remove(Map *map, const char *key);
size_t map_count(const Map *map);
/* Empties the map, calling release, unless it is NULL, on each value. */
void map_clear(Map *map, void (*release)(void *));
/* Empties the map and leaves the values alone. Usable with AUTO. */
void map_drop(Map *map);

/* for (MapIter it = map_iter(&map); map_next(&it);) use(it.key, it.value);
 * The body may remove the current entry and no other, so it must not wait. */
typedef struct {
    const char *key;
    void *value;
    MapEntry *next;
} MapIter;
MapIter map_iter(const Map *map);
bool map_next(MapIter *it);
