/* Whatever the archive, nothing appears beside the destination, and no link leads out of it. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/archive.h"
#include "base/fs.h"
#include "repo/snapshot.h"

static void must(Error *err)
{
    if (err)
        abort();
}

/* A mutated header would nearly always fail its checksum, and the fuzzer would get no further. */
static void repair_checksums(Buf *tar)
{
    enum { BLOCK = 512, CHECKSUM_AT = 148, CHECKSUM_LENGTH = 8, MAGIC_AT = 257 };
    for (size_t at = 0; at + BLOCK <= tar->len; at += BLOCK) {
        char *header = tar->data + at;
        if (memcmp(header + MAGIC_AT, "ustar", strlen("ustar")) != 0)
            continue;
        memset(header + CHECKSUM_AT, ' ', CHECKSUM_LENGTH);
        unsigned sum = 0;
        for (size_t i = 0; i < BLOCK; i++)
            sum += (unsigned char)header[i];
        AUTO_FREE char *digits = text_printf("%06o", sum);
        memcpy(header + CHECKSUM_AT, digits, strlen(digits) + 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(buf_drop) Buf archive = {0};
    buf_append(&archive, (Str){(const char *)data, size});
    repair_checksums(&archive);
    AUTO(fd_drop) int fd = memfd_create("archive", MFD_CLOEXEC);
    must(fd_write_all(fd, buf_view(&archive)));
    lseek(fd, 0, SEEK_SET);

    AUTO(temp_dir_drop) char *outer = NULL;
    must(temp_dir_new(NULL, "archive-fuzz", &outer));
    AUTO_FREE char *dir = path_join(outer, "inner");
    must(fs_make_dirs(dir, 0700));
    error_discard(archive_unpack(fd, dir, &(UnpackOptions){.max_size = MIB, .keep_modes = size % 2}));

    AUTO(strlist_drop) StrList names = {0};
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    must(fs_list(outer, &names));
    must(snapshot_of_directory(dir, &snapshot));
    AUTO(error_drop) Error *links = snapshot_check_links(snapshot);
    if (names.len != 1 || error_is(links, ERR_DENIED))
        abort();
    return 0;
}
