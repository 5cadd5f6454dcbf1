/* A Git commit as a Snapshot's storage, read straight from the mirror. */
#include <git2.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "repo/objects.h"
#include "repo/storage.h"

enum {
    MAX_LFS_POINTER = 1024,
    MAX_LINK_TARGET = 4095,
    MAX_ATTRIBUTES_SIZE = 4 << 20, /* of all such files together */
    MAX_TREE_SIZE = 32 << 20,
    MAX_FILE_SIZE = 1 << 30,
};

typedef struct {
    char *path;
    Snapshot *snapshot;
} Mount;

struct CommitTree {
    ObjectStore *store;
    git_oid commit, root;
    git_oid for_attributes; /* a commit with that root, which libgit2 can parse */
    bool lfs;
    Digest attributes; /* of all .gitattributes, if any could make a checkout differ from the blobs; else empty */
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

/* A file's contents: the bytes, or if it is set the file at lfs_path. */
typedef struct {
    Str bytes;
    char *lfs_path;
    git_odb_object *blob;
    Buf converted;
} Contents;

static void contents_drop(Contents *contents)
{
    free(contents->lfs_path);
    objects_blob_drop(&contents->blob);
    buf_drop(&contents->converted);
}

static Error *load_file(CommitTree *top, const char *path, size_t max_size, Contents *out)
{
    Node node;
    TRY(find_node(top, path, &node));
    const CommitTree *tree = node.tree;
    size_t limit = tree->lfs ? MAX(max_size, MAX_LFS_POINTER) : max_size;
    TRY(objects_blob(tree->store, &node.id, path, MIN(limit, MAX_FILE_SIZE), &out->blob));
    out->bytes = bytes_of(out->blob);
    out->lfs_path = lfs_file_of(tree, out->bytes);
    if (out->lfs_path)
        return fs_exists(out->lfs_path) ? NULL : objects_report_missing(tree->store, path);
    if (tree->attributes.hex[0]) {
        TRY(objects_convert(tree->store, &tree->for_attributes, &node.id, node.inner_path, &out->converted));
        out->bytes = buf_view(&out->converted);
    }
    return out->bytes.len > max_size ? error_new(ERR_TOO_LARGE, "%s: larger than %zu bytes", path, max_size) : NULL;
}

static Error *tree_read(void *storage, const char *path, size_t max_size, Buf *out)
{
    AUTO(contents_drop) Contents contents = {0};
    TRY(load_file(storage, path, max_size, &contents));
    if (contents.lfs_path)
        return storage_read_file(contents.lfs_path, path, max_size, out);
    buf_append(out, contents.bytes);
    return NULL;
}

static Error *tree_copy(void *storage, const char *path, int fd)
{
    AUTO(contents_drop) Contents contents = {0};
    TRY(load_file(storage, path, MAX_FILE_SIZE, &contents));
    return contents.lfs_path ? storage_copy_file(contents.lfs_path, path, fd) : fd_write_all(fd, contents.bytes);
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

static void mix_into(ContentId *id, const char *path, const char *fact)
{
    AUTO_FREE char *all = text_printf("%s\n%s\n%s", id->text, fact, path);
    snprintf(id->text, sizeof(id->text), "%s", sha256_of(str_of(all)).hex);
}

static Error *tree_content_id(void *storage, const char *path, ContentId *out)
{
    Node node;
    char hex[GIT_OID_HEXSZ + 1];
    TRY(find_node(storage, path, &node));
    snprintf(out->text, sizeof(out->text), "%06o %s%s", (unsigned)node.mode, git_oid_tostr(hex, sizeof(hex), &node.id),
             node.tree->lfs ? " lfs" : "");
    if (node.tree->attributes.hex[0])
        mix_into(out, node.inner_path, node.tree->attributes.hex);
    /* The tree names a submodule's commit, but does not say whether its files are shown. */
    for (size_t i = 0; i < node.tree->mounts.len; i++)
        if (path_within(node.inner_path, node.tree->mounts.items[i].path))
            mix_into(out, node.tree->mounts.items[i].path, "mounted");
    return NULL;
}

/* A search for links, submodules and .gitattributes that skips the trees known to hold none. */
typedef struct {
    StrList *links, *submodules, *attributes; /* each may be NULL */
    size_t count;
} Search;

static Error *search_tree(Search *search, ObjectStore *store, const git_oid *id, const char *dir, int depth,
                          bool *found)
{
    if (objects_tree_is_plain(store, id))
        return NULL;
    AUTO(objects_tree_drop) git_tree *tree = NULL;
    TRY(objects_check(store, id, GIT_OBJECT_TREE, dir, MAX_TREE_SIZE));
    TRY(objects_tree(store, id, dir, &tree));
    bool found_here = false;
    for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
        git_filemode_t mode = git_tree_entry_filemode(entry);
        bool is_file = kind_of(mode) == ENTRY_FILE;
        if (is_file && !text_is(git_tree_entry_name(entry), ".gitattributes"))
            continue;
        AUTO_FREE char *path = path_join(dir, git_tree_entry_name(entry));
        TRY(snapshot_count_entry(&search->count, depth, path));
        if (mode == GIT_FILEMODE_TREE)
            TRY(search_tree(search, store, git_tree_entry_id(entry), path, depth + 1, &found_here));
        else
            found_here = true;
        if (is_file && search->attributes)
            strlist_add(search->attributes, path);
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

static Error *read_attributes(CommitTree *tree, const StrList *paths)
{
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    bool converts = false;
    size_t size = 0;
    for (size_t i = 0; i < paths->len; i++) {
        AUTO(buf_drop) Buf text = {0};
        TRY(tree_read(tree, paths->items[i], MAX_ATTRIBUTES_SIZE, &text));
        size += text.len;
        if (size > MAX_ATTRIBUTES_SIZE)
            return error_new(ERR_TOO_LARGE, "%s: the .gitattributes files exceed %d bytes together", paths->items[i],
                             MAX_ATTRIBUTES_SIZE);
        sha256_add_field(hash, str_of(paths->items[i]));
        sha256_add_field(hash, buf_view(&text));
        converts |= str_contains(buf_view(&text), "eol=crlf") || str_contains(buf_view(&text), "ident") ||
                    str_contains(buf_view(&text), "working-tree-encoding");
    }
    if (converts)
        tree->attributes = sha256_finish(hash);
    return NULL;
}

Error *commit_tree_survey(CommitTree *tree, StrList *submodules)
{
    AUTO(strlist_drop) StrList attributes = {0};
    bool found = false;
    TRY(search_tree(&(Search){.submodules = submodules, .attributes = &attributes}, tree->store, &tree->root, ".", 1,
                    &found));
    return read_attributes(tree, &attributes);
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

static void tree_repositories(void *storage, const char *path, StrList *out)
{
    const CommitTree *tree = storage;
    strlist_add(out, path);
    strlist_add(out, objects_dir(tree->store));
    strlist_add(out, git_oid_tostr_s(&tree->commit));
    for (size_t i = 0; i < tree->mounts.len; i++) {
        AUTO_FREE char *below = path_join(path, tree->mounts.items[i].path);
        tree_repositories(snapshot_storage(tree->mounts.items[i].snapshot), below, out);
    }
}

Error *commit_tree_open(ObjectStore *store, const char *id, bool lfs, CommitTree **tree, Snapshot **snapshot)
{
    static const StorageOps ops = {tree_kind,    tree_list,       tree_read,       tree_read_link,   tree_copy,
                                   tree_release, tree_content_id, tree_find_links, tree_repositories};
    Commit commit = {0};
    git_oid for_attributes;
    TRY(objects_read_commit(store, id, &commit));
    TRY(objects_parsable_commit(store, &commit, &for_attributes));
    *tree = NEW(CommitTree);
    **tree = (CommitTree){objects_ref(store), commit.id, commit.tree, for_attributes, lfs};
    *snapshot = snapshot_new_take(&ops, *tree, git_oid_tostr_s(&commit.id), true);
    return NULL;
}

void commit_tree_mount(CommitTree *tree, const char *path, Snapshot *submodule)
{
    vec_push(&tree->mounts, (Mount){text_dup(path), snapshot_ref(submodule)});
}

size_t commit_tree_count_mounts(const Snapshot *snapshot)
{
    const CommitTree *tree = snapshot_storage(snapshot);
    size_t count = tree->mounts.len;
    for (size_t i = 0; i < tree->mounts.len; i++)
        count += commit_tree_count_mounts(tree->mounts.items[i].snapshot);
    return count;
}

bool commit_tree_is_damaged(const Snapshot *snapshot)
{
    const CommitTree *tree = snapshot_storage(snapshot);
    bool is_damaged = objects_are_damaged(tree->store);
    for (size_t i = 0; i < tree->mounts.len; i++)
        is_damaged |= commit_tree_is_damaged(tree->mounts.items[i].snapshot);
    return is_damaged;
}
