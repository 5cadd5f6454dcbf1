/* Finding the items of a list by their keys, without a search for each. Anything but a list counts as an empty one. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* A text that stands for an item of a merged list: its merge key's value, or itself if merge_key is NULL. Released with
 * free(). */
char *list_item_identity(const json_t *item, const char *merge_key);

/* {identity: [the positions that have it, last first]}. */
json_t *list_index(const json_t *list, const char *merge_key);

/* -1 if the index has no such identity. */
json_int_t list_first_position(const json_t *index, const char *identity);

/* Takes the first position of this identity off the index, so that repeats pair up in order. The size of the list if
 * there is none. */
size_t list_take_position(json_t *index, const json_t *list, const char *identity);

/* Fails if an item lacks the merge key. */
MUST_USE Error *list_check_keys(const json_t *list, const char *merge_key);

/* The position of the first item that has the fields of the map keys, or the list's size. A manifest may leave out a
 * key field that has a default, such as a port's protocol, so an item that lacks some is the second choice. *cache
 * starts as NULL and is the caller's to release. It holds while the list's items keep their places and keys. */
size_t list_find_by_keys(json_t **cache, const json_t *list, const json_t *keys);
