/* The credentials of provideGitCreds, made usable where the plugin runs: a sidecar or a Job has none of the
 * repo-server's files. */
#pragma once

#include "base/doc.h"

/* Among a call's git_env: the contents of the files that the others name, as JSON by path. */
#define GIT_FILES_VARIABLE "FLOTILLA_GIT_FILES"

/* Adds GIT_FILES_VARIABLE. A file that cannot be read is left out, for git to complain of. */
void git_credentials_pack(json_t *git_env, const StrList *files);
/* Takes it out again, points the variables at copies in this process's memory, and sets GIT_ASKPASS, whose
 * program it puts in programs_dir and on the PATH. variables are all that the plugin gets. */
MUST_USE Error *git_credentials_unpack(json_t *variables, const char *programs_dir);
