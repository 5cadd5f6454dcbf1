/* Snapshots of directories on disk: the user's own, or one that an archive was unpacked into. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "repo/storage.h"

typedef struct {
    char *root;
    char *temp_dir; /* the rest is for an unpacked archive only */
    Digest checksum;
} Directory;

/* In a snapshot these kinds speak of the tree's shape, so a failing disk must not borrow them. */
static Error *as_failure(Error *err)
{
    if (err && err->kind != ERR_TOO_LARGE)
        err->kind = ERR_FAILED;
    return err;
}

static Error *directory_kind(void *storage, const char *path, EntryKind *kind, bool *executable)
{
    const Directory *directory = storage;
    AUTO_FREE char *full = path_join(directory->root, path);
    struct stat info = {0};
    if (strcasecmp(path_base(path), ".git") != 0 && lstat(full, &info) != 0) {
        if (errno != ENOENT && errno != ENAMETOOLONG)
            return as_failure(error_errno("%s", path));
        if (!fs_is_dir(directory->root))
            return error_new(ERR_UNAVAILABLE, "%s has been removed", directory->root);
    }
    *kind = S_ISREG(info.st_mode)   ? ENTRY_FILE
            : S_ISDIR(info.st_mode) ? ENTRY_DIRECTORY
            : S_ISLNK(info.st_mode) ? ENTRY_LINK
                                    : ENTRY_ABSENT;
    *executable = *kind == ENTRY_FILE && (info.st_mode & S_IXUSR);
    return NULL;
}

static Error *directory_list(void *storage, const char *path, SnapshotListing *out)
{
    AUTO_FREE char *full = path_join(((const Directory *)storage)->root, path);
    AUTO(strlist_drop) StrList names = {0};
    TRY(as_failure(fs_list(full, &names)));
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        SnapshotEntry entry = {0};
        TRY(directory_kind(storage, child, &entry.kind, &entry.executable));
        if (entry.kind == ENTRY_ABSENT)
            continue;
        entry.name = text_dup(names.items[i]);
        vec_push(out, entry);
    }
    return NULL;
}

static Error *directory_read(void *storage, const char *path, size_t max_size, Buf *out)
{
    AUTO_FREE char *full = path_join(((const Directory *)storage)->root, path);
    return storage_read_file(full, path, max_size, out);
}

static Error *directory_read_link(void *storage, const char *path, Buf *out)
{
    AUTO_FREE char *full = path_join(((const Directory *)storage)->root, path);
    ssize_t length = readlink(full, buf_reserve(out, PATH_MAX), PATH_MAX);
    buf_resize(out, out->len + (size_t)MAX(length, 0));
    return length < 0 ? as_failure(error_errno("reading link %s", path)) : NULL;
}

static Error *directory_copy(void *storage, const char *path, int fd)
{
    AUTO_FREE char *full = path_join(((const Directory *)storage)->root, path);
    return storage_copy_file(full, path, fd);
}

static void directory_release(void *storage)
{
    Directory *directory = storage;
    temp_dir_drop(&directory->temp_dir);
    free(directory->root);
    free(directory);
}

static Error *unpacked_content_id(void *storage, const char *path, ContentId *out)
{
    AUTO_FREE char *place = text_printf("%s/%s", ((const Directory *)storage)->checksum.hex, path);
    snprintf(out->text, sizeof(out->text), "archive %s", sha256_of(str_of(place)).hex);
    return NULL;
}

Error *storage_read_file(const char *file, const char *shown, size_t max_size, Buf *out)
{
    struct stat info;
    if (stat(file, &info) != 0)
        return as_failure(error_errno("%s", shown));
    if ((uint64_t)info.st_size > max_size)
        return error_new(ERR_TOO_LARGE, "%s: larger than %zu bytes", shown, max_size);
    return as_failure(fs_read(file, max_size, out));
}

Error *storage_copy_file(const char *file, const char *shown, int fd)
{
    enum { BLOCK_SIZE = 32 * 1024 };
    AUTO(fd_drop) int source = open(file, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (source < 0)
        return as_failure(error_errno("%s", shown));
    AUTO_FREE char *block = mem_new(BLOCK_SIZE, 1);
    for (;;) {
        ssize_t got = read(source, block, BLOCK_SIZE);
        if (got <= 0)
            return got < 0 ? as_failure(error_errno("%s", shown)) : NULL;
        TRY(fd_write_all(fd, (Str){block, (size_t)got}));
    }
}

Error *snapshot_of_directory(const char *dir, Snapshot **out)
{
    static const StorageOps ops = {directory_kind,      directory_list, directory_read,
                                   directory_read_link, directory_copy, directory_release};
    AUTO_FREE char *root = realpath(dir, NULL);
    if (!root)
        return error_errno("%s", dir);
    if (!fs_is_dir(root))
        return error_new(ERR_INVALID, "%s: not a directory", dir);
    Directory *directory = NEW(Directory);
    directory->root = MOVE(root);
    *out = snapshot_new_take(&ops, directory, "", false);
    return NULL;
}

Snapshot *snapshot_of_unpacked_take(char *temp_dir, const char *root, const Digest *checksum, const char *revision)
{
    static const StorageOps ops = {directory_kind, directory_list,    directory_read,     directory_read_link,
                                   directory_copy, directory_release, unpacked_content_id};
    Directory *directory = NEW(Directory);
    *directory = (Directory){text_dup(root), temp_dir, *checksum};
    return snapshot_new_take(&ops, directory, revision, true);
}
