/* Reading a repository's commits from a local Git directory in place of its mirror. */
#pragma once

#include "repo/repos.h"

/* For as long as repos lives, the repository's objects are those of git_dir, a scratch directory that also receives
 * whatever has to be fetched. The lasting mirror is left alone. Call it before the repository's first use; a second
 * call does nothing. Does not wait. */
MUST_USE Error *repos_borrow(Repos *repos, const json_t *repository, const char *git_dir);
