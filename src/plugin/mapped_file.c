#include "plugin/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fs.h"

Error *mapped_file_open(const char *path, Str *out)
{
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    const void *bytes = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    if (size < 0 || bytes == MAP_FAILED)
        return error_errno("reading %s", path);
    *out = (Str){bytes, (size_t)size};
    return NULL;
}

void mapped_file_drop(Str *text)
{
    if (text->len > 0)
        munmap((void *)text->ptr, text->len);
    *text = (Str){0};
}
