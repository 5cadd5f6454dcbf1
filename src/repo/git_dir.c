#include "repo/git_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <git2.h>
#include <unistd.h>

#include "base/fs.h"
#include "repo/objects.h"
#include "repo/storage.h"

enum { LINK_ATTEMPTS = 3 };

bool snapshot_has_git(Snapshot *snapshot)
{
    AUTO(strlist_drop) StrList repositories = {0};
    snapshot_repositories(snapshot, &repositories);
    return repositories.len > 0;
}

static Error *library_failure(const char *what)
{
    const git_error *cause = git_error_last();
    return error_new(ERR_FAILED, "%s: %s", what, cause ? cause->message : "unknown cause");
}

static Error *put(const char *git_dir, const char *name, const char *text)
{
    AUTO_FREE char *path = path_join(git_dir, name), *parent = path_dir(path);
    TRY(fs_make_dirs(parent, 0755));
    return text ? fs_write(path, str_of(text), 0644) : fs_make_dirs(path, 0755);
}

static Error *write_config(const char *git_dir, const char *origin_url)
{
    AUTO(buf_drop) Buf text = {0};
    buf_add(&text, "[core]\n\trepositoryformatversion = 0\n\tbare = false\n");
    if (!text_empty(origin_url)) {
        buf_add(&text, "[remote \"origin\"]\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n\turl = \"");
        for (const char *c = origin_url; *c && *c != '\n'; c++)
            buf_printf(&text, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        buf_add(&text, "\"\n");
    }
    return put(git_dir, "config", buf_text(&text));
}

static int add_ref(git_reference *ref, void *text)
{
    const char *name = git_reference_name(ref);
    const git_oid *target = git_reference_target(ref);
    if (target && text_starts(name, "refs/tags/"))
        buf_printf(text, "%s %s\n", git_oid_tostr_s(target), name);
    else if (target && text_starts(name, "refs/heads/"))
        buf_printf(text, "%s refs/remotes/origin/%s\n", git_oid_tostr_s(target), name + strlen("refs/heads/"));
    git_reference_free(ref);
    return 0;
}

/* Without one, `git ls-files` would quietly list nothing. */
static Error *write_index(const git_tree *tree, const char *git_dir)
{
    AUTO_FREE char *path = path_join(git_dir, "index");
    git_index *index = NULL;
    bool failed =
        git_index_open(&index, path) != 0 || git_index_read_tree(index, tree) != 0 || git_index_write(index) != 0;
    Error *err = failed ? library_failure("writing the Git index") : NULL;
    git_index_free(index);
    return err;
}

static Error *write_metadata(const char *mirror, const char *id, const char *git_dir)
{
    AUTO(objects_drop) ObjectStore *store = NULL;
    AUTO(objects_tree_drop) git_tree *tree = NULL;
    Commit commit;
    TRY(objects_open(mirror, &store));
    TRY(objects_read_commit(store, id, &commit));
    TRY(objects_tree(store, &commit.tree, ".", &tree));
    AUTO_FREE char *head = text_printf("%s\n", id), *shallow_path = path_join(mirror, "shallow");
    TRY(put(git_dir, "HEAD", head));
    TRY(put(git_dir, "refs", NULL));
    TRY(put(git_dir, "objects/info", NULL));
    AUTO(buf_drop) Buf refs = {0}, shallow = {0};
    if (git_reference_foreach(git_tree_owner(tree), add_ref, &refs) != 0)
        return library_failure("listing the mirror's refs");
    TRY(put(git_dir, "packed-refs", buf_text(&refs)));
    if (!error_discard(fs_read(shallow_path, 64 * MIB, &shallow)))
        TRY(put(git_dir, "shallow", buf_text(&shallow)));
    return write_index(tree, git_dir);
}

static Error *link_pack_file(const char *from_dir, const char *to_dir, const char *name)
{
    AUTO_FREE char *from = path_join(from_dir, name), *to = path_join(to_dir, name);
    if (link(from, to) == 0 || errno == EEXIST)
        return NULL;
    if (errno == ENOENT)
        return error_errno("%s", name);
    AUTO(fd_drop) int fd = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return fd < 0 ? error_errno("creating %s", to) : storage_copy_file(from, name, fd);
}

/* ERR_NOT_FOUND if packs were merged meanwhile. A pack is whole once it has an index. */
static Error *link_packs(const char *mirror, const char *to)
{
    AUTO_FREE char *from = path_join(mirror, "objects/pack");
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(from, &names));
    for (size_t i = 0; i < names.len; i++) {
        const char *index = names.items[i];
        if (!text_starts(index, "pack-") || !text_ends(index, ".idx"))
            continue;
        AUTO_FREE char *pack = text_printf("%.*s.pack", (int)(strlen(index) - strlen(".idx")), index);
        TRY(link_pack_file(from, to, pack));
        TRY(link_pack_file(from, to, index));
    }
    return NULL;
}

/* A submodule finds its objects in the outermost repository. */
static Error *write_alternates(const char *git_dir, const char *path)
{
    AUTO(buf_drop) Buf text = {0};
    buf_add(&text, "../../../");
    for (const char *c = path; *c; c++)
        buf_add(&text, *c == '/' ? "../" : "");
    buf_add(&text, ".git/objects\n");
    return put(git_dir, "objects/info/alternates", buf_text(&text));
}

Error *git_dir_write(Snapshot *snapshot, const char *origin_url, const char *root, StrList *packs)
{
    AUTO(strlist_drop) StrList repositories = {0};
    snapshot_repositories(snapshot, &repositories);
    AUTO_FREE char *pack_dir = path_join(root, ".git/objects/pack");
    TRY(fs_make_dirs(pack_dir, 0755));
    for (size_t i = 0; i + 2 < repositories.len; i += 3) {
        const char *path = repositories.items[i], *mirror = repositories.items[i + 1];
        AUTO_FREE char *git_dir = text_printf("%s/%s/.git", root, path);
        /* Refs come before packs, so that each has its objects although a fetch may be under way. */
        TRY(write_metadata(mirror, repositories.items[i + 2], git_dir));
        TRY(write_config(git_dir, i == 0 ? origin_url : NULL));
        if (i > 0)
            TRY(write_alternates(git_dir, path));
        Error *err = link_packs(mirror, pack_dir);
        for (int attempt = 1; error_is(err, ERR_NOT_FOUND) && attempt < LINK_ATTEMPTS; attempt++) {
            error_drop(&err);
            err = link_packs(mirror, pack_dir);
        }
        TRY(err);
    }
    return fs_list(pack_dir, packs);
}

Error *git_dir_write_for_working_tree(const char *working_tree, const char *root)
{
    git_libgit2_init();
    git_repository *repository = NULL;
    git_oid head;
    bool has_commit = git_repository_open_ext(&repository, working_tree, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL) == 0 &&
                      git_reference_name_to_id(&head, repository, "HEAD") == 0;
    AUTO_FREE char *real = has_commit ? text_dup(git_repository_commondir(repository)) : NULL;
    git_repository_free(repository);
    if (!real)
        return NULL;
    AUTO_FREE char *id = text_dup(git_oid_tostr_s(&head)), *git_dir = path_join(root, ".git");
    AUTO_FREE char *objects = text_printf("%sobjects\n", real);
    TRY(write_metadata(real, id, git_dir));
    TRY(write_config(git_dir, NULL));
    return put(git_dir, "objects/info/alternates", objects);
}
