/* Which Applications a commit can have affected, judged by the paths that it changed. Pure. */
#pragma once

#include "fleet/app.h"

typedef enum {
    REACH_NONE,
    REACH_POSSIBLE, /* the source may read something that changed */
    REACH_DIRECT,   /* a file in its directory changed */
} Reach;

/* The files that differ between two commits, seen from an Application that is about to delete objects. */
typedef struct {
    bool known;       /* if not, everything is possible */
    Map directories;  /* that hold a changed file at any depth; "." only for a file at the top */
    bool in_siblings; /* a file changed in the directory of another Application, which a tool may read too */
    bool in_shared;   /* one changed in nobody's directory, where a symlink or an import may lead as well */
} Changes;

/* own and all have the paths of the Application's sources in that repository, and those of all Applications. */
Changes changes_of(const StrList *files, const Map *own, const Map *all);
void changes_drop(Changes *changes);
Reach changes_reach(const Changes *changes, const AppSource *source);
