#include "plugin/source.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/fs.h"

bool plugin_source_is_git_metadata(const char *name)
{
    return text_is(name, ".git") || text_starts(name, ".git/") || strstr(name, "/.git/") || text_ends(name, "/.git");
}

/* NULL if the path is absent or leads outside root, which is itself resolved. */
static char *resolve_within(const char *root, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    return real && path_within(root, real) ? MOVE(real) : NULL;
}

Error *plugin_source_app_dir(const char *root, const char *app_path, char **out)
{
    AUTO_FREE char *real_root = realpath(root, NULL);
    if (!real_root)
        return error_errno("%s", root);
    AUTO_FREE char *path = path_join(real_root, app_path);
    if (path_within(real_root, path) && !fs_is_dir(path))
        return error_new(ERR_INVALID, "%.200s: app path does not exist", app_path);
    char *dir = resolve_within(real_root, path);
    if (!dir)
        return error_new(ERR_INVALID, "illegal appPath: out of workDir bound");
    *out = dir;
    return NULL;
}

typedef struct {
    const char *root;
    GlobDialect dialect;
    bool found;
} Search;

static bool is_real_dir(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Matches what lies under dir against a whole pattern. Links are not followed, as they could form a loop. */
static Error *search_deep(Search *search, const char *dir, const char *prefix, Str pattern)
{
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(dir, &names));
    for (size_t i = 0; i < names.len && !search->found; i++) {
        AUTO_FREE char *path = path_join(dir, names.items[i]), *relative = path_join(prefix, names.items[i]);
        search->found = glob_match(search->dialect, pattern, str_of(relative));
        if (!search->found && is_real_dir(path))
            TRY(search_deep(search, path, relative, pattern));
    }
    return NULL;
}

static Error *search_segments(Search *search, const char *path, Str pattern)
{
    AUTO_FREE char *dir = resolve_within(search->root, path);
    if (!dir || !fs_is_dir(dir))
        return NULL;
    Str segment, rest;
    bool has_more = str_cut(pattern, '/', &segment, &rest);
    if (search->dialect == GLOB_DOUBLESTAR && (str_contains(segment, "**") || str_contains(segment, "{")))
        return search_deep(search, dir, ".", pattern);
    AUTO(strlist_drop) StrList names = {0};
    if (str_is(segment, "..") || str_is(segment, "."))
        strlist_add_take(&names, str_dup(segment));
    else
        TRY(fs_list(dir, &names));
    for (size_t i = 0; i < names.len && !search->found; i++) {
        if (!glob_match(search->dialect, segment, str_of(names.items[i])))
            continue;
        AUTO_FREE char *below = path_join(dir, names.items[i]);
        if (has_more)
            TRY(search_segments(search, below, rest));
        else
            search->found = true;
    }
    return NULL;
}

Error *plugin_source_has(const char *root, const char *app_path, const char *pattern, GlobDialect dialect, bool *found)
{
    AUTO_FREE char *dir = NULL;
    TRY(plugin_source_app_dir(root, app_path, &dir));
    AUTO_FREE char *real_root = realpath(root, NULL), *clean = path_join(".", pattern + strspn(pattern, "/"));
    if (!real_root)
        return error_errno("%s", root);
    Search search = {real_root, dialect};
    TRY(search_segments(&search, dir, str_of(clean)));
    *found = search.found;
    return NULL;
}
