/* Unpacking is safe by construction. Every directory is entered by descriptor and never through a link, and a link's
 * target is rewritten as some ".." over real directories followed by plain names, which no other link can bend
 * outwards. */
#include "base/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/glob.h"

enum { BLOCK_SIZE = 32 * 1024 };

static const char *library_message(struct archive *archive)
{
    const char *message = archive_error_string(archive);
    return message ? message : "unknown cause";
}

static void handle_drop(struct archive **archive)
{
    archive_free(MOVE(*archive));
}

static void entry_drop(struct archive_entry **entry)
{
    archive_entry_free(MOVE(*entry));
}

typedef struct {
    struct archive *archive;
    const char *root;
    const StrList *exclusions;
    int fd;
    Sha256 *hash;
    char *block;
    size_t entries;
    ArchiveSummary summary;
} Packer;

static la_ssize_t packer_write(struct archive *archive, void *user, const void *bytes, size_t count)
{
    Packer *packer = user;
    AUTO(error_drop) Error *err = fd_write_all(packer->fd, (Str){bytes, count});
    if (err) {
        archive_set_error(archive, EIO, "%s", err->message);
        return -1;
    }
    sha256_add(packer->hash, (Str){bytes, count});
    packer->summary.size += count;
    return (la_ssize_t)count;
}

static Error *packer_failure(const Packer *packer)
{
    return error_new(ERR_FAILED, "writing archive: %s", library_message(packer->archive));
}

static bool is_excluded(const StrList *exclusions, const char *name)
{
    for (size_t i = 0; exclusions && i < exclusions->len; i++)
        if (glob_match(GLOB_FILEPATH, str_of(exclusions->items[i]), str_of(name)))
            return true;
    return false;
}

static Error *pack_contents(Packer *packer, const char *path, off_t size)
{
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno("opening %s", path);
    while (size > 0) {
        ssize_t got = read(fd, packer->block, MIN((size_t)size, BLOCK_SIZE));
        if (got < 0)
            return error_errno("reading %s", path);
        if (got == 0)
            return error_new(ERR_FAILED, "%s shrank while it was being packed", path);
        if (archive_write_data(packer->archive, packer->block, (size_t)got) != got)
            return packer_failure(packer);
        size -= got;
    }
    packer->summary.files++;
    return NULL;
}

static Error *pack_header(Packer *packer, const char *name, const char *path, const struct stat *info)
{
    AUTO(entry_drop) struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, info->st_mode & (S_IFMT | 0777));
    archive_entry_set_size(entry, S_ISREG(info->st_mode) ? info->st_size : 0);
    if (S_ISLNK(info->st_mode)) {
        ssize_t length = readlink(path, packer->block, BLOCK_SIZE - 1);
        if (length < 0)
            return error_errno("reading link %s", path);
        packer->block[length] = '\0';
        archive_entry_copy_symlink(entry, packer->block);
    }
    return archive_write_header(packer->archive, entry) == ARCHIVE_OK ? NULL : packer_failure(packer);
}

static Error *pack_directory(Packer *packer, const char *dir, int depth)
{
    AUTO_FREE char *dir_path = path_join(packer->root, dir);
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(dir_path, &names));
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *name = path_join(dir, names.items[i]);
        AUTO_FREE char *path = path_join(packer->root, name);
        struct stat info;
        if (is_excluded(packer->exclusions, name))
            continue;
        if (lstat(path, &info) != 0)
            return error_errno("reading %s", path);
        if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode))
            continue;
        if (depth > ARCHIVE_MAX_DEPTH)
            return error_new(ERR_TOO_LARGE, "%s is nested more than %d deep", name, ARCHIVE_MAX_DEPTH);
        if (++packer->entries > ARCHIVE_MAX_ENTRIES)
            return error_new(ERR_TOO_LARGE, "more than %d entries to pack", ARCHIVE_MAX_ENTRIES);
        TRY(pack_header(packer, name, path, &info));
        if (S_ISREG(info.st_mode))
            TRY(pack_contents(packer, path, info.st_size));
        else if (S_ISDIR(info.st_mode))
            TRY(pack_directory(packer, name, depth + 1));
    }
    return NULL;
}

Error *archive_pack(const char *dir, const StrList *exclusions, int fd, ArchiveSummary *out)
{
    for (size_t i = 0; exclusions && i < exclusions->len; i++)
        if (!glob_is_valid(GLOB_FILEPATH, str_of(exclusions->items[i])))
            return error_new(ERR_INVALID, "malformed exclusion pattern \"%s\"", exclusions->items[i]);

    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    AUTO_FREE char *block = mem_new(BLOCK_SIZE, 1);
    Packer packer = {.root = dir, .exclusions = exclusions, .fd = fd, .hash = hash, .block = block};
    /* Declared last, since freeing it flushes through the packer. */
    AUTO(handle_drop) struct archive *archive = archive_write_new();
    packer.archive = archive;

    /* The GNU format keeps names as bytes, whatever the locale. The archive crosses a local socket, so speed wins. */
    if (archive_write_set_format_gnutar(archive) != ARCHIVE_OK ||
        archive_write_add_filter_gzip(archive) != ARCHIVE_OK ||
        archive_write_set_filter_option(archive, "gzip", "compression-level", "1") != ARCHIVE_OK ||
        archive_write_set_filter_option(archive, "gzip", "timestamp", NULL) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        archive_write_open(archive, &packer, NULL, packer_write, NULL) != ARCHIVE_OK)
        return packer_failure(&packer);
    Error *err = pack_directory(&packer, ".", 1);
    if (archive_write_close(archive) != ARCHIVE_OK && !err)
        err = packer_failure(&packer);
    if (err)
        return err;
    packer.summary.checksum = sha256_finish(hash);
    *out = packer.summary;
    return NULL;
}

typedef struct {
    struct archive *archive;
    int root;
    uint64_t max_size, written;
    size_t entries;
    bool keep_modes;
    char *block;
} Unpacker;

static Error *damaged(const Unpacker *unpacker)
{
    return error_new(ERR_INVALID, "damaged archive: %s", library_message(unpacker->archive));
}

static Error *too_large(const Unpacker *unpacker)
{
    return error_new(ERR_TOO_LARGE, "archive unpacks to more than %llu bytes", (unsigned long long)unpacker->max_size);
}

static Error *count_entry(Unpacker *unpacker)
{
    if (++unpacker->entries > ARCHIVE_MAX_ENTRIES)
        return error_new(ERR_TOO_LARGE, "archive has more than %d entries", ARCHIVE_MAX_ENTRIES);
    return NULL;
}

/* Tells a name that collides with an earlier entry, which is the archive's fault, from a failing disk. */
static Error *creation_failure(const char *name)
{
    if (errno == ELOOP || errno == ENOTDIR || errno == EISDIR || errno == EEXIST || errno == ENAMETOOLONG)
        return error_new(ERR_INVALID, "illegal filepath in archive: %s", name);
    return error_errno("unpacking %s", name);
}

static Error *open_parent(Unpacker *unpacker, const char *name, int *out)
{
    AUTO(fd_drop) int dir = fcntl(unpacker->root, F_DUPFD_CLOEXEC, 0);
    Str rest = str_of(name), step;
    for (int depth = 1; dir >= 0 && str_cut(rest, '/', &step, &rest); depth++) {
        if (depth >= ARCHIVE_MAX_DEPTH)
            return error_new(ERR_TOO_LARGE, "archive is nested more than %d deep", ARCHIVE_MAX_DEPTH);
        AUTO_FREE char *child = str_dup(step);
        if (mkdirat(dir, child, 0755) == 0)
            TRY(count_entry(unpacker));
        else if (errno != EEXIST)
            return creation_failure(name);
        int next = openat(dir, child, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0)
            return creation_failure(name);
        close(dir);
        dir = next;
    }
    if (dir < 0)
        return error_errno("unpacking %s", name);
    *out = dir;
    dir = -1;
    return NULL;
}

static Error *unpack_file(Unpacker *unpacker, int parent, const char *name, mode_t mode)
{
    AUTO(fd_drop) int fd = openat(parent, path_base(name), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0)
        return creation_failure(name);
    for (;;) {
        la_ssize_t got = archive_read_data(unpacker->archive, unpacker->block, BLOCK_SIZE);
        if (got <= 0)
            return got < 0 ? damaged(unpacker) : NULL;
        /* A sparse file is far longer than its share of the stream. */
        unpacker->written += (uint64_t)got;
        if (unpacker->written > unpacker->max_size)
            return too_large(unpacker);
        TRY(error_wrap(fd_write_all(fd, (Str){unpacker->block, (size_t)got}), "unpacking %s", name));
    }
}

static Error *unpack_link(int parent, const char *name, const char *written_target)
{
    const char *relative = written_target + strspn(written_target, "/");
    AUTO_FREE char *dir = path_dir(name);
    AUTO_FREE char *target = path_clean(relative);
    AUTO_FREE char *destination = path_join(dir, target);
    if (path_escapes(destination))
        return error_new(ERR_INVALID, "illegal filepath in symlink: %s -> %s", name, written_target);
    return symlinkat(target, parent, path_base(name)) == 0 ? NULL : creation_failure(name);
}

static Error *unpack_entry(Unpacker *unpacker, struct archive_entry *entry)
{
    const char *written_name = archive_entry_pathname(entry);
    if (!written_name)
        return error_new(ERR_INVALID, "damaged archive: an entry has no name");
    AUTO_FREE char *name = path_clean(written_name + strspn(written_name, "/"));
    if (path_escapes(name) || strlen(name) >= PATH_MAX / 2)
        return error_new(ERR_INVALID, "illegal filepath in archive: %.200s", written_name);
    mode_t type = archive_entry_filetype(entry), mode = archive_entry_perm(entry) & 0777;
    if (text_is(name, ".") || archive_entry_hardlink(entry) ||
        (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK))
        return NULL;

    AUTO(fd_drop) int parent = -1;
    TRY(open_parent(unpacker, name, &parent));
    if (type == AE_IFREG)
        return unpack_file(unpacker, parent, name, unpacker->keep_modes ? mode | 0600 : 0644);
    if (type == AE_IFLNK) {
        const char *target = archive_entry_symlink(entry);
        return unpack_link(parent, name, target ? target : "");
    }
    if (mkdirat(parent, path_base(name), unpacker->keep_modes ? mode | 0700 : 0755) != 0 && errno != EEXIST)
        return creation_failure(name);
    return NULL;
}

Error *archive_unpack(int fd, const char *dir, const UnpackOptions *options)
{
    AUTO(fd_drop) int root = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_errno("opening %s", dir);
    AUTO_FREE char *block = mem_new(BLOCK_SIZE, 1);
    AUTO(handle_drop) struct archive *archive = archive_read_new();
    Unpacker unpacker = {.archive = archive, .root = root, .keep_modes = options->keep_modes, .block = block};
    unpacker.max_size = options->max_size ? options->max_size : INT64_MAX;
    if (archive_read_support_format_tar(archive) != ARCHIVE_OK ||
        archive_read_support_filter_gzip(archive) != ARCHIVE_OK ||
        archive_read_open_fd(archive, fd, BLOCK_SIZE) != ARCHIVE_OK)
        return damaged(&unpacker);

    for (;;) {
        struct archive_entry *entry = NULL;
        int status = archive_read_next_header(archive, &entry);
        if (status == ARCHIVE_EOF)
            return NULL;
        /* A name that is not ASCII draws a warning, and keeps its bytes. */
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return damaged(&unpacker);
        uint64_t position = (uint64_t)archive_filter_bytes(archive, 0), size = (uint64_t)archive_entry_size(entry);
        if (position > unpacker.max_size || size > unpacker.max_size - position)
            return too_large(&unpacker);
        TRY(count_entry(&unpacker));
        TRY(unpack_entry(&unpacker, entry));
    }
}
