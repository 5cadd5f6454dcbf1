/* Finding the items of a list by their keys, without a search for each. Anything but a list counts as an empty one. */
#pragma once

#include <jansson.h>

/* The position of the first item that has the fields of the map keys, or the list's size. A manifest may leave out a
 * key field that has a default, such as a port's protocol, so an item that lacks some is the second choice. *cache
 * starts as NULL and is the caller's to release. It holds while the list's items keep their places and keys. */
size_t list_find_by_keys(json_t **cache, const json_t *list, const json_t *keys);
