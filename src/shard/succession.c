#include "shard/succession.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/hash.h"

/* A copy of the file, or the same file on another machine, says nothing of who holds the lock on the original. */
static char *describe_place(const struct stat *file)
{
    AUTO(buf_drop) Buf boot = {0};
    if (error_discard(fs_read("/proc/sys/kernel/random/boot_id", KIB, &boot)))
        return NULL;
    return text_printf("%s%llu %llu\n", buf_text(&boot), (unsigned long long)file->st_dev,
                       (unsigned long long)file->st_ino);
}

Word succession_claim(const char *shard, const Word *holder, int *lock)
{
    const char *dir = temp_root();
    AUTO_FREE char *path = text_printf("%s/flotilla-shard-%.16s.lock", dir, sha256_of(str_of(shard)).hex);
    AUTO(fd_drop) int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct stat file;
    *lock = -1;
    if (fd < 0 || fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || file.st_nlink != 1 || file.st_uid != geteuid() ||
        flock(fd, LOCK_EX | LOCK_NB) != 0)
        return NO_WORD;
    AUTO_FREE char *place = describe_place(&file);
    char last[KIB] = "";
    if (!place || pread(fd, last, sizeof last - 1, 0) < 0)
        return NO_WORD;
    AUTO_FREE char *ours = text_printf("%s%s", place, holder->text);
    if (ftruncate(fd, 0) == 0)
        error_discard(fd_write_all(fd, str_of(ours)));
    *lock = fd;
    fd = -1;
    return text_starts(last, place) ? word_of(last + strlen(place)) : NO_WORD;
}
