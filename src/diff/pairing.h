/* Which item of a live list stands for which item of a manifest's list. A merge key may repeat: a Service has port 53
 * for TCP and for UDP, and a container may name one variable twice. Anything but a list counts as an empty one. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "diff/schema.h"

#define UNPAIRED SIZE_MAX

typedef enum {
    ITEM_FOREIGN, /* someone else added it */
    ITEM_WANTED,  /* the target has it */
    ITEM_LEAVING, /* it has left the manifest, or is in the way of one of the target's */
} ItemFate;

typedef struct {
    ItemFate fate;
    const json_t *original; /* the item as it was last applied, or NULL */
} LiveItem;

typedef struct {
    size_t *partners; /* for each item of the target, a position in the live list or UNPAIRED */
    LiveItem *live;   /* for each live item */
} Pairing;

/* For a list that merges. original is the list as it was last applied, or NULL. */
Pairing pairing_three_way(const SchemaNode *type, const json_t *original, const json_t *target, const json_t *live);
void pairing_drop(Pairing *pairing);

/* For any list: the position in live of each item of target, or UNPAIRED. Where the schema names no key, items go by
 * their "name", or else by how much they have in common. Released with free(). */
size_t *pairing_closest(const SchemaNode *type, const json_t *target, const json_t *live);
