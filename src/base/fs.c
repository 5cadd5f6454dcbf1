#include "base/fs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void fd_drop(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

Error *fs_read(const char *path, size_t max_size, Buf *out)
{
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0)
        return error_errno("reading %s", path);
    size_t total = 0, expected = (size_t)info.st_size;
    while (total <= max_size && expected <= max_size) {
        size_t room = total <= expected && expected > 0 ? expected - total + 1 : 4096;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buf_reserve(out, room), room));
        if (got < 0)
            return error_errno("reading %s", path);
        if (got == 0)
            return NULL;
        buf_resize(out, out->len + (size_t)got);
        total += (size_t)got;
    }
    return error_new(ERR_TOO_LARGE, "%s is larger than the limit of %zu bytes", path, max_size);
}

Error *fd_write_all(int fd, Str data)
{
    for (size_t done = 0; done < data.len;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, data.ptr + done, data.len - done));
        if (wrote < 0)
            return error_errno("writing");
        done += (size_t)wrote;
    }
    return NULL;
}

Error *fs_write(const char *path, Str data, mode_t mode)
{
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    if (fd < 0)
        return error_errno("creating %s", path);
    return error_wrap(fd_write_all(fd, data), "%s", path);
}

Error *fs_write_atomic(const char *path, Str data, mode_t mode)
{
    AUTO_FREE char *temporary = text_printf("%s.tmp-XXXXXX", path);
    AUTO(fd_drop) int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return error_errno("creating %s", path);
    Error *err = error_wrap(fd_write_all(fd, data), "%s", path);
    if (!err && (fchmod(fd, mode) != 0 || rename(temporary, path) != 0))
        err = error_errno("replacing %s", path);
    if (err)
        unlink(temporary);
    return err;
}

Error *fs_make_dirs(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0)
        return NULL;
    if (errno == ENOENT) {
        AUTO_FREE char *parent = path_dir(path);
        if (!text_is(parent, path))
            TRY(fs_make_dirs(parent, mode));
        if (mkdir(path, mode) == 0)
            return NULL;
    }
    Error *err = error_errno("creating directory %s", path);
    if (fs_is_dir(path))
        error_drop(&err);
    return err;
}

static bool read_names(int dir_fd, StrList *out)
{
    int own = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0);
    DIR *dir = own < 0 ? NULL : fdopendir(own);
    if (!dir) {
        fd_drop(&own);
        return false;
    }
    errno = 0;
    for (struct dirent *entry; (entry = readdir(dir)); errno = 0)
        if (!text_is(entry->d_name, ".") && !text_is(entry->d_name, ".."))
            strlist_add(out, entry->d_name);
    int code = errno;
    closedir(dir);
    errno = code;
    return code == 0;
}

Error *fs_list(const char *path, StrList *out)
{
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || !read_names(fd, out))
        return error_errno("listing %s", path);
    strlist_sort_unique(out);
    return NULL;
}

static Error *remove_at(int parent, const char *name)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return NULL;
    if (errno != EISDIR && errno != EPERM)
        return error_errno("%s", name);
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    AUTO(fd_drop) int fd = openat(parent, name, flags);
    if (fd < 0 && errno == EACCES && fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(parent, name, flags);
    AUTO(strlist_drop) StrList names = {0};
    if (fd < 0 || !read_names(fd, &names))
        return error_errno("%s", name);
    fchmod(fd, 0700);
    for (size_t i = 0; i < names.len; i++)
        TRY(remove_at(fd, names.items[i]));
    if (unlinkat(parent, name, AT_REMOVEDIR) != 0 && errno != ENOENT)
        return error_errno("%s", name);
    return NULL;
}

Error *fs_remove_tree(const char *path)
{
    return error_wrap(remove_at(AT_FDCWD, path), "removing %s", path);
}

bool fs_exists(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

bool fs_is_dir(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

const char *temp_root(void)
{
    return text_empty(getenv("TMPDIR")) ? "/tmp" : getenv("TMPDIR");
}

Error *temp_dir_new(const char *parent, const char *prefix, char **out)
{
    if (!parent)
        parent = temp_root();
    AUTO_FREE char *path = text_printf("%s/%sXXXXXX", parent, prefix);
    if (!mkdtemp(path))
        return error_errno("creating a directory in %s", parent);
    *out = MOVE(path);
    return NULL;
}

void temp_dir_drop(char **path)
{
    if (*path)
        error_discard(fs_remove_tree(*path));
    mem_drop(path);
}

char *path_clean(const char *path)
{
    Buf out = {0};
    buf_add(&out, path[0] == '/' ? "/" : "");
    size_t root = out.len, fixed = root; /* what ".." cannot remove */
    Str rest = str_of(path);
    for (Str part; str_next(&rest, '/', &part);) {
        bool up = str_is(part, "..");
        if (up && out.len > fixed) {
            const char *slash = memrchr(out.data + fixed, '/', out.len - fixed);
            buf_resize(&out, slash ? (size_t)(slash - out.data) : fixed);
        } else if (part.len > 0 && !str_is(part, ".") && !(up && root > 0)) {
            buf_add(&out, out.len > root ? "/" : "");
            buf_append(&out, part);
            fixed = up ? out.len : fixed;
        }
    }
    buf_add(&out, out.len == 0 ? "." : "");
    return buf_take(&out);
}

char *path_join(const char *base, const char *path)
{
    AUTO_FREE char *joined = text_printf("%s%s%s", base, *base ? "/" : "", path);
    return path_clean(joined);
}

char *path_dir(const char *path)
{
    AUTO_FREE char *head = str_dup((Str){path, (size_t)(path_base(path) - path)});
    return path_clean(head);
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_escapes(const char *path)
{
    AUTO_FREE char *clean = path_clean(path);
    return clean[0] == '/' || text_is(clean, "..") || text_starts(clean, "../");
}

bool path_within(const char *root, const char *path)
{
    if (text_is(root, "."))
        return !path_escapes(path);
    size_t len = strlen(root);
    return text_starts(path, root) && (path[len] == '\0' || path[len] == '/' || text_is(root, "/"));
}
