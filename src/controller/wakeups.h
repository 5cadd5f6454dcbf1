/* Turns what the stores see into passes: each event wakes the Applications that it may concern. */
#pragma once

#include "controller/ownership.h"

typedef struct Wakeups Wakeups;

/* Both are borrowed, and services need not be complete yet. */
Wakeups *wakeups_new(const Services *services, Ownership *ownership);
void wakeups_drop(Wakeups **handle);

ConfigEvents wakeups_for_config(Wakeups *wakeups);
AppsEvents wakeups_for_apps(Wakeups *wakeups);
ClustersEvents wakeups_for_clusters(Wakeups *wakeups);
RevisionsEvents wakeups_for_revisions(Wakeups *wakeups);
/* Argo CD's controller has stopped writing. user is the Wakeups. */
void wakeups_on_resume(void *user);
/* The hold of the Application with that key has changed. user is the Wakeups. */
void wakeups_on_hold(void *user, const char *key);
void wakeups_on_cache_lost(Wakeups *wakeups, const char *instance);
