/* A control group of its own for each run, where one is delegated to us. */
#pragma once

#include "base/error.h"
#include "model/plugin_limits.h"

/* Checks that parent is a cgroup v2 directory that we may manage, turns on its memory and CPU controllers for its
 * children, and removes the empty groups of earlier runs. */
MUST_USE Error *cgroup_prepare(const char *parent);

/* Makes a group with those limits under parent. */
MUST_USE Error *cgroup_create(const char *parent, const PluginLimits *limits, char **group);
/* Moves the calling process into it. */
MUST_USE Error *cgroup_join(const char *group);
bool cgroup_saw_oom_kill(const char *group);
/* Removes the group, which must be empty, and frees and clears the path. */
void cgroup_drop(char **group);
