/* What making and applying strategic merge patches share. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define PATCH_DIRECTIVE "$patch"
#define RETAIN_KEYS_DIRECTIVE "$retainKeys"
#define ORDER_PREFIX "$setElementOrder/"
#define DELETE_PREFIX "$deleteFromPrimitiveList/"

/* A text that stands for an item of a merged list: its merge key's value, or itself if merge_key is NULL. Released with
 * free(). */
char *list_item_identity(const json_t *item, const char *merge_key);

/* {identity: [the positions that have it, ascending]}. Anything but a list counts as an empty one. */
json_t *list_index(const json_t *list, const char *merge_key);

/* Takes the first position of this identity off the index, so that repeats pair up in order. The size of the list if
 * there is none. */
size_t list_take_position(json_t *index, const json_t *list, const char *identity);

/* Fails if an item lacks the merge key. */
MUST_USE Error *list_check_keys(const json_t *list, const char *merge_key);
