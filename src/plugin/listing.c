/* An entry is a letter for its kind, a hash of its content or of a link's target, and its path with a NUL. The last is
 * for .git, and has a hash of the names in it. Entries are in the archive's order, which both repo-servers keep. */
#include "plugin/listing.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/archive.h"
#include "base/fs.h"
#include "base/map.h"
#include "plugin/mapped_file.h"
#include "plugin/source.h"

enum { HASH_LENGTH = 40, PATH_AT = 1 + HASH_LENGTH };

typedef enum {
    KIND_FILE = 'f',
    KIND_EMPTY_FILE = 'e',
    KIND_PROGRAM = 'F',
    KIND_EMPTY_PROGRAM = 'E',
    KIND_LINK = 'l',
    KIND_DIRECTORY = 'd',
    KIND_OTHER = '?',
    KIND_GIT = 'g',
} PathKind;

typedef struct {
    struct archive *reader;
    char *app_path;
    Sha256 *content, *directory, *git_names;
    bool has_git;
    int fd; /* -1 if no listing is wanted */
    Buf pending;
} Lister;

static void lister_drop(Lister *lister)
{
    archive_read_free(lister->reader);
    free(lister->app_path);
    sha256_drop(&lister->content);
    sha256_drop(&lister->directory);
    sha256_drop(&lister->git_names);
    fd_drop(&lister->fd);
    buf_drop(&lister->pending);
}

static Error *damaged(struct archive *reader)
{
    const char *cause = archive_error_string(reader);
    return error_new(ERR_INVALID, "the source archive is damaged: %s", cause ? cause : "it ends early");
}

static PathKind kind_of(struct archive_entry *entry)
{
    mode_t mode = archive_entry_mode(entry);
    if (!S_ISREG(mode) || archive_entry_hardlink(entry))
        return S_ISLNK(mode) ? KIND_LINK : S_ISDIR(mode) ? KIND_DIRECTORY : KIND_OTHER;
    if (archive_entry_size(entry) == 0)
        return mode & S_IXUSR ? KIND_EMPTY_PROGRAM : KIND_EMPTY_FILE;
    return mode & S_IXUSR ? KIND_PROGRAM : KIND_FILE;
}

static Str add_entry(Lister *lister, PathKind kind, Sha256 *hash, const char *name)
{
    size_t start = lister->pending.len;
    buf_printf(&lister->pending, "%c%.*s%s", kind, HASH_LENGTH, sha256_finish(hash).hex, name);
    buf_add_char(&lister->pending, '\0');
    return (Str){lister->pending.data + start, lister->pending.len - start};
}

static Error *flush(Lister *lister)
{
    if (lister->fd >= 0)
        TRY(fd_write_all(lister->fd, buf_view(&lister->pending)));
    buf_resize(&lister->pending, 0);
    return NULL;
}

static Error *list_entry(Lister *lister, struct archive_entry *entry)
{
    const char *written = archive_entry_pathname(entry);
    if (!written || path_escapes(written))
        return error_new(ERR_INVALID, "illegal filepath in archive: %.200s", written ? written : "");
    AUTO_FREE char *name = path_clean(written);
    if (plugin_source_is_git_metadata(name)) {
        lister->has_git = true;
        sha256_add_field(lister->git_names, str_of(name));
        return NULL;
    }
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    sha256_add(hash, str_of(archive_entry_symlink(entry)));
    char chunk[32 * KIB];
    la_ssize_t count;
    while ((count = archive_read_data(lister->reader, chunk, sizeof chunk)) > 0)
        sha256_add(hash, (Str){chunk, (size_t)count});
    if (count < 0)
        return damaged(lister->reader);
    Str line = add_entry(lister, kind_of(entry), hash, name);
    sha256_add(lister->content, line);
    if (path_within(lister->app_path, name))
        sha256_add(lister->directory, line);
    return lister->pending.len > 64 * KIB ? flush(lister) : NULL;
}

static Error *list_entries(Lister *lister)
{
    uint64_t size = 0;
    for (size_t count = 0;; count++) {
        struct archive_entry *entry = NULL;
        int status = archive_read_next_header(lister->reader, &entry);
        if (status == ARCHIVE_EOF)
            return NULL;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return damaged(lister->reader);
        size += MIN((uint64_t)archive_entry_size(entry), PLUGIN_MAX_SOURCE + 1);
        if (size > PLUGIN_MAX_SOURCE || count >= ARCHIVE_MAX_ENTRIES)
            return error_new(ERR_TOO_LARGE, "the source is larger than 16Gi or %d files", ARCHIVE_MAX_ENTRIES);
        TRY(list_entry(lister, entry));
    }
}

Error *listing_make(const char *archive, const char *app_path, const char *listing, SourceDigests *out)
{
    AUTO(fd_drop) int fd = open(archive, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("%s", archive);
    AUTO(lister_drop)
    Lister lister = {archive_read_new(), path_join(".", app_path), sha256_new(), sha256_new(), sha256_new(), .fd = -1};
    if (listing && (lister.fd = open(listing, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
        return error_errno("%s", listing);
    archive_read_support_filter_gzip(lister.reader);
    archive_read_support_format_tar(lister.reader);
    if (archive_read_open_fd(lister.reader, fd, 64 * KIB) != ARCHIVE_OK)
        return damaged(lister.reader);
    TRY(list_entries(&lister));
    Str git = lister.has_git ? add_entry(&lister, KIND_GIT, lister.git_names, ".git") : STR("");
    Digest content = sha256_finish(lister.content);
    AUTO_FREE char *both = text_printf("%s" STR_FMT, content.hex, STR_ARG(git));
    TRY(flush(&lister));
    *out = (SourceDigests){content, sha256_finish(lister.directory), sha256_of(str_of(both))};
    return NULL;
}

static Str path_of(Str entry)
{
    return entry.len > PATH_AT ? (Str){entry.ptr + PATH_AT, entry.len - PATH_AT} : STR("");
}

static bool has_path(Str listing, Str path)
{
    for (Str entry; str_next(&listing, '\0', &entry);) {
        if (str_eq(path_of(entry), path))
            return true;
    }
    return false;
}

static char *say(Str path, const char *what)
{
    AUTO(buf_drop) Buf text = {0};
    buf_add_utf8(&text, path);
    buf_printf(&text, " %s", what);
    return buf_take(&text);
}

/* Of two different entries for one path. NULL if no run that read these files could tell. */
static const char *difference(Str before, Str now, const Map *reads, bool listed_git)
{
    if (before.ptr[0] == KIND_GIT)
        return listed_git ? "changed, and was listed" : NULL;
    if (before.ptr[0] == KIND_LINK || map_get_str(reads, path_of(before)))
        return "changed";
    return before.ptr[0] == now.ptr[0] ? NULL : "changed its type or mode, or whether it is empty";
}

static Error *load_reads(const char *path, Map *out)
{
    AUTO(mapped_file_drop) Str paths = {0};
    TRY(mapped_file_open(path, &paths));
    for (Str rest = paths, name; str_next(&rest, '\0', &name);) {
        AUTO_FREE char *key = str_dup(name);
        map_put(out, key, out);
    }
    return NULL;
}

Error *listing_digest_reads(const char *listing, const char *reads, bool with_shape, Digest *out)
{
    AUTO(mapped_file_drop) Str entries = {0};
    AUTO(map_drop) Map read = {0};
    TRY(mapped_file_open(listing, &entries));
    TRY(load_reads(reads, &read));
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    for (Str rest = entries, entry; str_next(&rest, '\0', &entry);) {
        if (map_get_str(&read, path_of(entry)) || (with_shape && entry.ptr[0] == KIND_LINK)) {
            sha256_add_field(hash, entry);
        } else if (with_shape) {
            sha256_add_field(hash, (Str){entry.ptr, 1});
            sha256_add_field(hash, path_of(entry));
        }
    }
    *out = sha256_finish(hash);
    return NULL;
}

Error *listing_compare(const ListingComparison *comparison, char **cause)
{
    AUTO(mapped_file_drop) Str earlier = {0}, present = {0};
    AUTO(map_drop) Map reads = {0};
    TRY(mapped_file_open(comparison->earlier, &earlier));
    TRY(mapped_file_open(comparison->present, &present));
    TRY(load_reads(comparison->reads, &reads));
    *cause = NULL;
    for (Str old_rest = earlier, new_rest = present; !*cause && (old_rest.len > 0 || new_rest.len > 0);) {
        Str before = {0}, now = {0};
        str_cut(old_rest, '\0', &before, &old_rest);
        str_cut(new_rest, '\0', &now, &new_rest);
        if (str_eq(before, now))
            continue;
        if (before.len == 0 || now.len == 0 || !str_eq(path_of(before), path_of(now))) {
            bool was_added = now.len > 0 && !has_path(earlier, path_of(now));
            *cause = was_added ? say(path_of(now), "was added") : say(path_of(before), "was removed");
        } else {
            const char *what = difference(before, now, &reads, comparison->listed_git);
            *cause = what ? say(path_of(now), what) : NULL;
        }
    }
    return NULL;
}
