/* Tells whoever waits on other Applications when those change in a way that matters to fleet/dependencies.h.
 * Thread: the loop's only. */
#pragma once

#include "fleet/app.h"

typedef struct AppWatches AppWatches;
typedef struct AppWatch AppWatch;

AppWatches *app_watches_new(void);
/* After its watches. */
void app_watches_drop(AppWatches **handle);
/* For each new version of any Application, and for its end. */
void app_watches_note(AppWatches *watches, const App *app, bool gone);

/* on_change must not wait, nor start or drop a watch. */
AppWatch *app_watch_new(AppWatches *watches, void (*on_change)(void *user), void *user);
void app_watch_drop(AppWatch **handle);
/* Watches for an Application of that key to come, go or change its dependencies; with `status`, also for a change of
 * its status. app is what has that key now, or NULL. */
void app_watch_add(AppWatch *watch, const char *key, const App *app, bool status);
