/* What a source's tagPrefix and a project's sourceIntegrity ask of a Git repository. The rules of repo/repos.h hold. */
#pragma once

#include "repo/repos.h"

bool repo_query_is_git(const RepoQuery *query);

/* If the query's revision is a version or a range of versions, points it at the tag that it means among those that
 * start with prefix. *tag then holds that name, and is released with free() after the query's last use. An empty prefix
 * changes nothing. Waits. */
MUST_USE Error *repos_apply_tag_prefix(Repos *repos, const char *prefix, RepoQuery *query, char **tag);

/* *out is the result (model/integrity.h) for a commit, or NULL if no policy applies to the repository. `named` is as
 * for repos_verify_signature. Waits. */
MUST_USE Error *repos_check_integrity(Repos *repos, const json_t *repository, const json_t *integrity,
                                      const char *named, const char *commit, json_t **out);
