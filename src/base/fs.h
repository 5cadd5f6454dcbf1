/* Files and paths. Calls block, so anything large belongs on the pool. Errors name the path and carry errno. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/str.h"

/* Appends the file to out. ERR_TOO_LARGE past max_size; ERR_NOT_FOUND if it is absent. */
MUST_USE Error *fs_read(const char *path, size_t max_size, Buf *out);
MUST_USE Error *fs_write(const char *path, Str data, mode_t mode);
/* Through a temporary neighbour and a rename, so that readers see all of it or none. */
MUST_USE Error *fs_write_atomic(const char *path, Str data, mode_t mode);
MUST_USE Error *fd_write_all(int fd, Str data);
MUST_USE Error *fs_make_dirs(const char *path, mode_t mode);
/* The names in a directory, sorted by bytes. */
MUST_USE Error *fs_list(const char *path, StrList *out);
/* Removes a file or a tree, read-only directories too, without following links. An absent path is fine. */
MUST_USE Error *fs_remove_tree(const char *path);
bool fs_exists(const char *path);
bool fs_is_dir(const char *path);

/* $TMPDIR, or /tmp. */
const char *temp_root(void);
/* A new private directory in parent, or in $TMPDIR if that is NULL:  AUTO(temp_dir_drop) char *dir = NULL; */
MUST_USE Error *temp_dir_new(const char *parent, const char *prefix, char **out);
/* Removes the tree, and frees and clears the path. */
void temp_dir_drop(char **path);
/* AUTO(fd_drop) int fd = -1; */
void fd_drop(int *fd);

/* Go's path.Clean and path.Join: by text alone, with "." for an empty result. */
char *path_clean(const char *path);
char *path_join(const char *base, const char *path);
char *path_dir(const char *path);
const char *path_base(const char *path);
/* Whether the path is absolute or, once cleaned, starts with "..". */
bool path_escapes(const char *path);
/* Whether a clean path is root or lies under it. Root "." holds every path that does not escape. */
bool path_within(const char *root, const char *path);
