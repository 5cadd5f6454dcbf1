/* The table of all Applications, kept current by a watch, and which of them this shard owns. */
#pragma once

#include "controller/state.h"

/* Until they have been listed. Waits. */
MUST_USE Error *apps_start(Controller *controller);
void apps_drop(Controller *controller);

/* Takes up or lets go of an Application, as its slot now requires. Not from its own pass. */
void apps_settle(AppEntry *entry);
/* Takes in a version that a pass read or wrote. text is without managedFields, and app is the same, parsed. */
void apps_absorb(AppEntry *entry, Str text, const json_t *app);
/* Queues the pass that somebody else's change to an owned Application calls for. */
void apps_wake_for(AppEntry *entry, const json_t *app);
/* After a commit: takes in the watch event that came meanwhile, unless it was the commit's echo. */
void apps_absorb_deferred(AppEntry *entry);
/* Whether app is the object that the entry stands for, and not a later one of the same name. */
bool apps_is_same(const AppEntry *entry, const json_t *app);

/* By instance name, owned or not. */
AppEntry *apps_find_instance(const Controller *controller, Str instance);
/* Appends the Application's path on the API server. */
void apps_path(const AppEntry *entry, Buf *path);
/* A resourceVersion as a number, or 0. */
uint64_t resource_version_number(const char *text);
