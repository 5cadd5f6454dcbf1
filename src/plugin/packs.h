/* The Git packs that runs need, kept once however many runs and commits share them. A pack never changes, and its name
 * comes from its content. One that no run has asked for in some hours is removed. Thread: the loop's only. */
#pragma once

#include "plugin/provider.h"

typedef struct PackStore PackStore;
/* dir is made when it is first needed. */
PackStore *pack_store_new(const char *dir);
void pack_store_drop(PackStore **store);

/* Asking keeps it for longer. */
bool pack_store_has(PackStore *store, const char *name);
/* Links or copies the file. Waits. */
MUST_USE Error *pack_store_add(PackStore *store, const char *name, const char *path);
/* Links the call's packs into an order's directory, having taken any new ones from its checkout. Waits. */
MUST_USE Error *pack_store_lend(PackStore *store, const PluginCall *call, const char *order_dir);

/* Whether a name from a peer is fit for a file of a pack. */
bool pack_name_is_valid(const char *name);
