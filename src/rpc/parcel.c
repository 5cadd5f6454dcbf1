#include "rpc/parcel.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "io/pool.h"

typedef struct {
    const char *dir;
    const StrList *exclusions;
    Parcel *parcel;
} Packing;

static Error *pack(void *user)
{
    Packing *packing = user;
    return archive_pack(packing->dir, packing->exclusions, packing->parcel->fd, &packing->parcel->summary);
}

Error *parcel_pack(const char *dir, const StrList *exclusions, const char *temp_dir, Parcel **out)
{
    AUTO_FREE char *path = path_join(temp_dir, "parcel-XXXXXX");
    AUTO(parcel_drop) Parcel *parcel = NEW(Parcel);
    *parcel = (Parcel){.fd = mkostemp(path, O_CLOEXEC), .references = 1};
    if (parcel->fd < 0)
        return error_errno("creating a file in %s", temp_dir);
    unlink(path);
    TRY(error_wrap(pool_run(pack, &(Packing){dir, exclusions, parcel}), "packing the source"));
    *out = MOVE(parcel);
    return NULL;
}

Parcel *parcel_ref(Parcel *parcel)
{
    parcel->references++;
    return parcel;
}

void parcel_drop(Parcel **parcel)
{
    Parcel *self = MOVE(*parcel);
    if (!self || --self->references > 0)
        return;
    fd_drop(&self->fd);
    free(self);
}
