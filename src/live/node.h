/* What Argo CD's resource tree shows of one object. No I/O. */
#pragma once

#include "model/settings.h"

/* {createdAt, health, info, images, networkingInfo}, with what is empty left out. A Node also has "host":
 * {capacity, systemInfo, labels}, which is not part of a tree node. */
json_t *node_describe(const Settings *settings, Str text);
/* Adds the health that node_describe had no time for. Call it before a node is shown. Waits. */
void node_finish(json_t *node, const Settings *settings);

/* Parts of that, which add to node. */
void node_add_info(json_t *node, const char *name, const char *value);
void node_add_pod(json_t *node, const json_t *pod, Str text);
