#include "rpc/packed_source.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "io/pool.h"

typedef struct {
    const char *dir;
    const StrList *exclusions;
    PackedSource *archive;
} Packing;

static Error *pack(void *user)
{
    Packing *packing = user;
    return archive_pack(packing->dir, packing->exclusions, packing->archive->fd, &packing->archive->summary);
}

Error *packed_source_new(const char *dir, const StrList *exclusions, const char *temp_dir, PackedSource **out)
{
    AUTO_FREE char *path = path_join(temp_dir, "archive-XXXXXX");
    AUTO(packed_source_drop) PackedSource *archive = NEW(PackedSource);
    *archive = (PackedSource){.fd = mkostemp(path, O_CLOEXEC), .references = 1};
    if (archive->fd < 0)
        return error_errno("creating a file in %s", temp_dir);
    unlink(path);
    TRY(error_wrap(pool_run(pack, &(Packing){dir, exclusions, archive}), "packing the source"));
    *out = MOVE(archive);
    return NULL;
}

PackedSource *packed_source_ref(PackedSource *archive)
{
    archive->references++;
    return archive;
}

void packed_source_drop(PackedSource **archive)
{
    PackedSource *self = MOVE(*archive);
    if (!self || --self->references > 0)
        return;
    fd_drop(&self->fd);
    free(self);
}
