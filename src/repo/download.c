/* Checks and unpacks a downloaded chart or artifact. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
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

Error *download_check_size(const Download *download)
{
    struct stat info;
    if (stat(download->file, &info) != 0)
        return error_errno("opening the download");
    if ((uint64_t)info.st_size > download_limit(download->max_size))
        return error_new(ERR_TOO_LARGE, "the download is over the limit of %zu bytes",
                         download_limit(download->max_size));
    return NULL;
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

/* Files beside the chart's directory are passed over: macOS's tar leaves some there. */
static Error *find_chart(const char *dir, const char *wanted, char **out)
{
    AUTO(strlist_drop) StrList names = {0};
    AUTO(strlist_drop) StrList charts = {0};
    TRY(fs_list(dir, &names));
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *file = text_printf("%s/%s/Chart.yaml", dir, names.items[i]);
        if (fs_exists(file))
            strlist_add(&charts, names.items[i]);
    }
    const char *name = wanted && strlist_has(&charts, path_base(wanted)) ? path_base(wanted) : NULL;
    if (!name && charts.len != 1)
        return error_new(ERR_INVALID, "a chart's archive must hold one directory with a Chart.yaml");
    *out = path_join(dir, name ? name : charts.items[0]);
    return NULL;
}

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
    return find_chart(dir, download->chart, &job->root);
}

Error *download_unpack(Download *download, const char *revision, Snapshot **out)
{
    Unpacking job = {download};
    Error *err = pool_run(unpack, &job);
    if (!err) {
        /* The same bytes give different trees as a chart and as a plain artifact. */
        AUTO_FREE char *as_chart = text_printf("%s/%s", job.checksum.hex, path_base(job.root));
        Digest identity = download->is_chart ? sha256_of(str_of(as_chart)) : job.checksum;
        *out = snapshot_of_unpacked_take(MOVE(download->dir), job.root, &identity, revision);
    }
    free(job.root);
    return err;
}
