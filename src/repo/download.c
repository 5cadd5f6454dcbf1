/* Checks and unpacks a downloaded chart or artifact. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/archive.h"
#include "base/fs.h"
#include "io/pool.h"
#include "repo/charts.h"
#include "repo/storage.h"

Error *download_begin(const Remote *remote, Download *download)
{
    TRY(temp_dir_new(remote->repos->scratch_dir, "download", &download->dir));
    download->file = path_join(download->dir, "download");
    return NULL;
}

void download_drop(Download *download)
{
    temp_dir_drop(&download->dir);
    mem_drop(&download->file);
}

size_t download_limit(uint64_t max_size)
{
    return max_size ? (size_t)MIN(max_size, SIZE_MAX) : SIZE_MAX;
}

static Error *hash_file(int fd, Digest *out)
{
    enum { BLOCK_SIZE = 32 * 1024 };
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    AUTO_FREE char *block = mem_new(BLOCK_SIZE, 1);
    ssize_t got = 0;
    for (off_t at = 0; (got = pread(fd, block, BLOCK_SIZE, at)) > 0; at += got)
        sha256_add(hash, (Str){block, (size_t)got});
    if (got < 0)
        return error_errno("reading the download");
    *out = sha256_finish(hash);
    return NULL;
}

typedef struct {
    const Download *download;
    Digest checksum;
    char *root;
} Unpacking;

static Error *unpack(void *user)
{
    Unpacking *job = user;
    const Download *download = job->download;
    AUTO(fd_drop) int fd = open(download->file, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("opening the download");
    unlink(download->file);
    TRY(hash_file(fd, &job->checksum));
    if (download->checksum && !text_is(download->checksum, job->checksum.hex))
        return error_new(ERR_INVALID, "the download's digest is sha256:%s, not sha256:%s", job->checksum.hex,
                         download->checksum);

    AUTO_FREE char *dir = path_join(download->dir, "files");
    TRY(fs_make_dirs(dir, 0755));
    TRY(archive_unpack(fd, dir, &(UnpackOptions){.max_size = download->max_size}));
    if (!download->is_chart) {
        job->root = MOVE(dir);
        return NULL;
    }
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(dir, &names));
    job->root = names.len == 1 ? path_join(dir, names.items[0]) : NULL;
    if (!job->root || !fs_is_dir(job->root))
        return error_new(ERR_INVALID, "a chart's archive must hold one directory, and nothing beside it");
    return NULL;
}

Error *download_unpack(Download *download, const char *revision, Snapshot **out)
{
    Unpacking job = {download};
    Error *err = pool_run(unpack, &job);
    if (!err) {
        /* The same bytes give different trees as a chart and as a plain artifact. */
        Digest identity = download->is_chart ? sha256_of(str_of(job.checksum.hex)) : job.checksum;
        *out = snapshot_of_unpacked_take(MOVE(download->dir), job.root, &identity, revision);
    }
    free(job.root);
    return err;
}
