#include "repo/borrow.h"

#include <unistd.h>

#include "base/fs.h"
#include "model/repository.h"
#include "repo/remote.h"

static Error *link_to(const char *target, const char *path)
{
    TRY(fs_remove_tree(path));
    return symlink(target, path) == 0 ? NULL : error_errno("creating %s", path);
}

Error *repos_borrow(Repos *repos, const json_t *repository, const char *git_dir)
{
    static const char *const shared[] = {"objects", "shallow", "packed-refs"};
    AUTO(remote_release) Remote *remote = NULL;
    TRY(remote_hold(repos, repository, false, &remote));
    AUTO_FREE char *seed = text_printf("borrowed %s", repository_identity(repository).hex);
    Digest name = sha256_of(str_of(seed));
    if (text_is(remote->name.hex, name.hex))
        return NULL;
    AUTO_FREE char *home = path_join(repos->scratch_dir, name.hex), *mirror = path_join(home, "0");
    TRY(fs_make_dirs(mirror, 0700));
    for (size_t i = 0; i < COUNT(shared); i++) {
        AUTO_FREE char *from = path_join(git_dir, shared[i]), *to = path_join(mirror, shared[i]);
        if (fs_exists(from))
            TRY(link_to(from, to));
    }
    AUTO_FREE char *entry = path_join(repos->mirrors_dir, name.hex);
    TRY(link_to(home, entry));
    remote->name = name;
    remote->holders++; /* so that it is never forgotten as idle */
    return NULL;
}
