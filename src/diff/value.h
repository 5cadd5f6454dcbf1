/* JSON values that are changed by copying: a function takes a value, leaves it as it is, and shares with its result all
 * that stays the same. A diff of an object thus costs memory only along the paths that it edits. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A new reference to a value that nobody is going to change. NULL stays NULL. */
static inline json_t *value_share(const json_t *value)
{
    return json_incref((json_t *)value);
}

/* Releases *place, and puts value there. */
void value_replace_take(json_t **place, json_t *value);

/* As json_equal, but 1 equals 1.0, and NULL equals NULL. */
bool value_equal(const json_t *a, const json_t *b);

/* Whether whole has all that part says, zero values aside. Lists pair up by index. */
bool value_covers(const json_t *whole, const json_t *part);
/* Equal values have equal hashes. */
uint64_t value_hash(const json_t *value, uint64_t seed);

/* Makes the map or list in *place a shallow copy if anyone else refers to it, and returns it for editing. */
json_t *value_own(json_t **place);
/* The same for a member of a map that is already ours; anything but a map there becomes an empty one. */
json_t *value_own_map(json_t *parent, const char *key);
/* Sets a member of the map, or an item of the list, in *place, unless it is that very value already. A NULL value
 * removes the member. */
void value_set_take(json_t **place, const char *key, json_t *value);
void value_set_item_take(json_t **place, size_t index, json_t *value);

/* For the Kubernetes object in *place. map is "annotations" or "labels", and goes with its last key. */
void value_remove_metadata(json_t **place, const char *field);
void value_remove_mark(json_t **place, const char *map, const char *key);
void value_set_annotation_take(json_t **place, const char *key, json_t *value);

/* The members of a map that names, another map, has too. */
json_t *value_pick(const json_t *map, const json_t *names);

#define VALUE_EACH_MEMBER(key, value, map)                                                                 \
    for (const char *key = json_object_iter_key(json_object_iter((json_t *)(map))); key;                   \
         key = json_object_iter_key(json_object_iter_next((json_t *)(map), json_object_key_to_iter(key)))) \
        for (json_t *value = json_object_iter_value(json_object_key_to_iter(key)); value; value = NULL)
