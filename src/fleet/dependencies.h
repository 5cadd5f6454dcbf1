/* The order that the annotation flotilla/depends-on puts Applications in. Pure: `all` is apps_all, of const App by key.
 */
#pragma once

#include "fleet/app.h"

/* How the text of each fault begins. */
#define DEPENDENCY_FAULT "The annotation flotilla/depends-on "
enum { MOST_DEPENDENCIES = 100 };

/* The keys that the annotation names, in its order. It stops at the first past the limit. */
StrList dependencies_of(const App *app);

/* The commit that this source of a dependency has yet to reach, or NULL. */
typedef const char *MissingCommit(void *user, const AppSource *source);

/* Valid when zeroed. */
typedef struct {
    char *fault;         /* what is wrong with the annotation: a cycle, or an unknown name; or NULL */
    char *chain;         /* the subject of WAIT_DEPENDENCY; NULL if a sync may start */
    const App *obstacle; /* the Application at the end of that chain, unless there is a fault */
    Map looked_at;       /* the keys of all that it depends on, at any depth, whether they exist or not */
} Readiness;
void readiness_drop(Readiness *readiness);

/* Whether all that the Application depends on, at any depth, is Synced and Healthy. */
Readiness dependencies_judge(const Map *all, const App *app, MissingCommit *missing_commit, void *user);

/* Among the Applications of its Project that depend on one that is being deleted. Each may be NULL. */
typedef struct {
    const App *going;   /* is being deleted too, and goes first */
    const App *staying; /* is not being deleted, or not yet */
} Dependents;
Dependents dependents_of(const Map *all, const App *app);
