#include "plugin/source.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/archive.h"
#include "base/fs.h"

static void reader_drop(struct archive **reader)
{
    archive_read_free(MOVE(*reader));
}

static Error *damaged(struct archive *reader)
{
    const char *cause = archive_error_string(reader);
    return error_new(ERR_INVALID, "the source archive is damaged: %s", cause ? cause : "it ends early");
}

static bool is_git_metadata(const char *name)
{
    return text_is(name, ".git") || text_starts(name, ".git/") || strstr(name, "/.git/") || text_ends(name, "/.git");
}

static Error *digest_entry(struct archive *reader, struct archive_entry *entry, Sha256 *hash)
{
    const char *written = archive_entry_pathname(entry);
    if (!written || path_escapes(written))
        return error_new(ERR_INVALID, "illegal filepath in archive: %.200s", written ? written : "");
    AUTO_FREE char *name = path_clean(written);
    if (is_git_metadata(name))
        return NULL;
    mode_t mode = archive_entry_mode(entry);
    AUTO_FREE char *facts = text_printf("%o %" PRId64, (unsigned)(mode & (S_ISREG(mode) ? S_IFMT | S_IXUSR : S_IFMT)),
                                        (int64_t)archive_entry_size(entry));
    sha256_add_field(hash, str_of(name));
    sha256_add_field(hash, str_of(facts));
    sha256_add_field(hash, str_of(archive_entry_symlink(entry)));
    char chunk[32 * KIB];
    la_ssize_t count;
    while ((count = archive_read_data(reader, chunk, sizeof chunk)) > 0)
        sha256_add(hash, (Str){chunk, (size_t)count});
    return count < 0 ? damaged(reader) : NULL;
}

Error *plugin_source_digest(const char *archive, Digest *out)
{
    AUTO(fd_drop) int fd = open(archive, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("%s", archive);
    AUTO(reader_drop) struct archive *reader = archive_read_new();
    archive_read_support_filter_gzip(reader);
    archive_read_support_format_tar(reader);
    if (archive_read_open_fd(reader, fd, 64 * KIB) != ARCHIVE_OK)
        return damaged(reader);
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    uint64_t size = 0;
    for (size_t count = 0;; count++) {
        struct archive_entry *entry = NULL;
        int status = archive_read_next_header(reader, &entry);
        if (status == ARCHIVE_EOF)
            break;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return damaged(reader);
        size += MIN((uint64_t)archive_entry_size(entry), PLUGIN_MAX_SOURCE + 1);
        if (size > PLUGIN_MAX_SOURCE || count >= ARCHIVE_MAX_ENTRIES)
            return error_new(ERR_TOO_LARGE, "the source is larger than 16Gi or %d files", ARCHIVE_MAX_ENTRIES);
        TRY(digest_entry(reader, entry, hash));
    }
    *out = sha256_finish(hash);
    return NULL;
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
