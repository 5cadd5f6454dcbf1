/* A Git commit as a Snapshot's storage, read straight from the mirror. */
#include <git2.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "repo/objects.h"
#include "repo/storage.h"

enum { MAX_LFS_POINTER = 1024, MAX_LINK_TARGET = 4095, MAX_FILE_SIZE = 1 << 30 };

typedef struct {
    char *path;
    Snapshot *snapshot;
} Mount;

struct CommitTree {
    ObjectStore *store;
    git_oid root;
    bool lfs;
    VEC(Mount) mounts;
};

/* What a path names, and the commit (this one or a submodule's) that has it under inner_path. */
typedef struct {
    CommitTree *tree;
    const char *inner_path;
    git_filemode_t mode; /* 0 if absent */
    git_oid id;
} Node;

static CommitTree *enter_mounts(CommitTree *tree, const char **path)
{
    for (size_t i = 0; i < tree->mounts.len; i++) {
        const Mount *mount = &tree->mounts.items[i];
        if (!path_within(mount->path, *path))
            continue;
        *path = text_is(mount->path, *path) ? "." : *path + strlen(mount->path) + 1;
        return enter_mounts(snapshot_storage(mount->snapshot), path);
    }
    return tree;
}

static Error *find_node(CommitTree *top, const char *path, Node *node)
{
    *node = (Node){.inner_path = path, .mode = GIT_FILEMODE_TREE};
    node->tree = enter_mounts(top, &node->inner_path);
    node->id = node->tree->root;
    Str rest = text_is(node->inner_path, ".") ? STR("") : str_of(node->inner_path);
    for (Str step; str_next(&rest, '/', &step);) {
        AUTO(objects_tree_drop) git_tree *dir = NULL;
        AUTO_FREE char *name = str_dup(step);
        if (node->mode == GIT_FILEMODE_TREE && strcasecmp(name, ".git") != 0)
            TRY(objects_tree(node->tree->store, &node->id, path, &dir));
        const git_tree_entry *entry = dir ? git_tree_entry_byname(dir, name) : NULL;
        node->mode = entry ? git_tree_entry_filemode(entry) : GIT_FILEMODE_UNREADABLE;
        if (entry)
            node->id = *git_tree_entry_id(entry);
    }
    return NULL;
}

static EntryKind kind_of(git_filemode_t mode)
{
    if (mode == GIT_FILEMODE_TREE || mode == GIT_FILEMODE_COMMIT)
        return ENTRY_DIRECTORY;
    return mode == GIT_FILEMODE_LINK ? ENTRY_LINK : mode == GIT_FILEMODE_UNREADABLE ? ENTRY_ABSENT : ENTRY_FILE;
}

static Error *tree_kind(void *storage, const char *path, EntryKind *kind, bool *executable)
{
    Node node;
    TRY(find_node(storage, path, &node));
    *kind = kind_of(node.mode);
    *executable = node.mode == GIT_FILEMODE_BLOB_EXECUTABLE;
    return NULL;
}

static Error *tree_list(void *storage, const char *path, SnapshotListing *out)
{
    Node node;
    TRY(find_node(storage, path, &node));
    if (node.mode != GIT_FILEMODE_TREE)
        return NULL;
    AUTO(objects_tree_drop) git_tree *dir = NULL;
    TRY(objects_tree(node.tree->store, &node.id, path, &dir));
    for (size_t i = 0; i < git_tree_entrycount(dir); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(dir, i);
        git_filemode_t mode = git_tree_entry_filemode(entry);
        vec_push(out, (SnapshotEntry){text_dup(git_tree_entry_name(entry)), kind_of(mode),
                                      mode == GIT_FILEMODE_BLOB_EXECUTABLE});
    }
    return NULL;
}

static Str bytes_of(git_odb_object *blob)
{
    return (Str){git_odb_object_data(blob), git_odb_object_size(blob)};
}

/* Where the mirror keeps the file that these bytes point to; NULL if they are no LFS pointer. */
static char *lfs_file_of(const CommitTree *tree, Str bytes)
{
    enum { DIGITS = 64 };
    if (!tree->lfs || bytes.len >= MAX_LFS_POINTER ||
        !str_starts(bytes, "version https://git-lfs.github.com/spec/v1\n"))
        return NULL;
    AUTO_FREE char *text = str_dup(bytes);
    const char *line = strstr(text, "\noid sha256:"), *id = line ? line + strlen("\noid sha256:") : "";
    if (strspn(id, "0123456789abcdef") != DIGITS)
        return NULL;
    return text_printf("%s/lfs/objects/%.2s/%.2s/%.*s", objects_dir(tree->store), id, id + 2, DIGITS, id);
}

/* Sets *lfs_file too if the blob only points to the contents. */
static Error *load_file(CommitTree *top, const char *path, size_t max_size, git_odb_object **blob, char **lfs_file)
{
    Node node;
    TRY(find_node(top, path, &node));
    size_t limit = node.tree->lfs ? MAX(max_size, MAX_LFS_POINTER) : max_size;
    TRY(objects_blob(node.tree->store, &node.id, path, MIN(limit, MAX_FILE_SIZE), blob));
    *lfs_file = lfs_file_of(node.tree, bytes_of(*blob));
    if (!*lfs_file && bytes_of(*blob).len > max_size)
        return error_new(ERR_TOO_LARGE, "%s: larger than %zu bytes", path, max_size);
    return NULL;
}

static Error *tree_read(void *storage, const char *path, size_t max_size, Buf *out)
{
    AUTO(objects_blob_drop) git_odb_object *blob = NULL;
    AUTO_FREE char *lfs_file = NULL;
    TRY(load_file(storage, path, max_size, &blob, &lfs_file));
    if (lfs_file)
        return storage_read_file(lfs_file, path, max_size, out);
    buf_append(out, bytes_of(blob));
    return NULL;
}

static Error *tree_copy(void *storage, const char *path, int fd)
{
    AUTO(objects_blob_drop) git_odb_object *blob = NULL;
    AUTO_FREE char *lfs_file = NULL;
    TRY(load_file(storage, path, MAX_FILE_SIZE, &blob, &lfs_file));
    return lfs_file ? storage_copy_file(lfs_file, path, fd) : fd_write_all(fd, bytes_of(blob));
}

static Error *tree_read_link(void *storage, const char *path, Buf *out)
{
    Node node;
    AUTO(objects_blob_drop) git_odb_object *blob = NULL;
    TRY(find_node(storage, path, &node));
    TRY(objects_blob(node.tree->store, &node.id, path, MAX_LINK_TARGET, &blob));
    Str target = bytes_of(blob);
    if (target.len == 0 || memchr(target.ptr, '\0', target.len))
        return error_new(ERR_FAILED, "%s: the link's target is empty or holds a NUL", path);
    buf_append(out, target);
    return NULL;
}

static Error *tree_content_id(void *storage, const char *path, ContentId *out)
{
    Node node;
    char hex[GIT_OID_HEXSZ + 1];
    TRY(find_node(storage, path, &node));
    snprintf(out->text, sizeof(out->text), "%06o %s%s", (unsigned)node.mode, git_oid_tostr(hex, sizeof(hex), &node.id),
             node.tree->lfs ? " lfs" : "");
    /* The tree names a submodule's commit, but does not say whether its files are shown. */
    for (size_t i = 0; i < node.tree->mounts.len; i++) {
        const Mount *mount = &node.tree->mounts.items[i];
        if (!path_within(node.inner_path, mount->path))
            continue;
        const CommitTree *inner = snapshot_storage(mount->snapshot);
        AUTO_FREE char *both = text_printf("%s %s %zu", out->text, mount->path, inner->mounts.len);
        snprintf(out->text, sizeof(out->text), "%s", sha256_of(str_of(both)).hex);
    }
    return NULL;
}

/* A search for links and submodules that skips the trees known to hold neither. */
typedef struct {
    StrList *links, *submodules; /* either may be NULL */
    size_t count;
} Search;

static Error *search_tree(Search *search, ObjectStore *store, const git_oid *id, const char *dir, int depth,
                          bool *found)
{
    if (objects_tree_is_plain(store, id))
        return NULL;
    AUTO(objects_tree_drop) git_tree *tree = NULL;
    TRY(objects_tree(store, id, dir, &tree));
    bool found_here = false;
    for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
        git_filemode_t mode = git_tree_entry_filemode(entry);
        if (kind_of(mode) == ENTRY_FILE)
            continue;
        AUTO_FREE char *path = path_join(dir, git_tree_entry_name(entry));
        TRY(snapshot_count_entry(&search->count, depth, path));
        if (mode == GIT_FILEMODE_TREE)
            TRY(search_tree(search, store, git_tree_entry_id(entry), path, depth + 1, &found_here));
        else
            found_here = true;
        if (mode == GIT_FILEMODE_LINK && search->links)
            strlist_add(search->links, path);
        if (mode == GIT_FILEMODE_COMMIT && search->submodules) {
            char hex[GIT_OID_HEXSZ + 1];
            strlist_add(search->submodules, path);
            strlist_add(search->submodules, git_oid_tostr(hex, sizeof(hex), git_tree_entry_id(entry)));
        }
    }
    if (!found_here)
        objects_note_plain_tree(store, id);
    *found |= found_here;
    return NULL;
}

static Error *search_with_mounts(Search *search, CommitTree *top, const char *dir)
{
    Node node;
    bool found = false;
    TRY(find_node(top, dir, &node));
    if (node.mode == GIT_FILEMODE_TREE)
        TRY(search_tree(search, node.tree->store, &node.id, dir, 1, &found));
    for (size_t i = 0; i < node.tree->mounts.len; i++) {
        const char *mount = node.tree->mounts.items[i].path;
        if (!path_within(node.inner_path, mount))
            continue;
        AUTO_FREE char *path =
            path_join(dir, text_is(node.inner_path, ".") ? mount : mount + strlen(node.inner_path) + 1);
        TRY(search_with_mounts(search, top, path));
    }
    return NULL;
}

static Error *tree_find_links(void *storage, const char *dir, StrList *out)
{
    return search_with_mounts(&(Search){.links = out}, storage, dir);
}

Error *commit_tree_submodules(CommitTree *tree, StrList *out)
{
    bool found = false;
    return search_tree(&(Search){.submodules = out}, tree->store, &tree->root, ".", 1, &found);
}

static void tree_release(void *storage)
{
    CommitTree *tree = storage;
    for (size_t i = 0; i < tree->mounts.len; i++) {
        free(tree->mounts.items[i].path);
        snapshot_drop(&tree->mounts.items[i].snapshot);
    }
    vec_drop(&tree->mounts);
    objects_drop(&tree->store);
    free(tree);
}

Error *commit_tree_open(ObjectStore *store, const char *id, bool lfs, CommitTree **tree, Snapshot **snapshot)
{
    static const StorageOps ops = {tree_kind, tree_list,    tree_read,       tree_read_link,
                                   tree_copy, tree_release, tree_content_id, tree_find_links};
    git_commit *commit = NULL;
    char hex[GIT_OID_HEXSZ + 1];
    TRY(objects_commit(store, id, &commit));
    *tree = NEW(CommitTree);
    **tree = (CommitTree){objects_ref(store), *git_commit_tree_id(commit), lfs};
    *snapshot = snapshot_new_take(&ops, *tree, git_oid_tostr(hex, sizeof(hex), git_commit_id(commit)), true);
    git_commit_free(commit);
    return NULL;
}

void commit_tree_mount(CommitTree *tree, const char *path, Snapshot *submodule)
{
    vec_push(&tree->mounts, (Mount){text_dup(path), snapshot_ref(submodule)});
}

bool commit_tree_is_damaged(const Snapshot *snapshot)
{
    const CommitTree *tree = snapshot_storage(snapshot);
    bool is_damaged = objects_are_damaged(tree->store);
    for (size_t i = 0; i < tree->mounts.len; i++)
        is_damaged |= commit_tree_is_damaged(tree->mounts.items[i].snapshot);
    return is_damaged;
}
