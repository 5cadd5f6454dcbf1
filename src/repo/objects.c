#include "repo/objects.h"

#include <git2.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/map.h"

enum { MAX_PLAIN_TREES = 20000, WIDE_TREES = 4, WIDE_TREE_ENTRIES = 1000 };

struct ObjectStore {
    char *git_dir;
    git_odb *odb;
    git_repository *repository;
    atomic_size_t holders;
    atomic_bool is_damaged;
    pthread_mutex_t lock; /* of what follows, and of libgit2's cache of attributes */
    Map plain_trees;      /* by id */
    /* libgit2's small cache refuses or evicts these, and each path through one would parse it again. */
    git_tree *wide_trees[WIDE_TREES];
    size_t wide_trees_seen;
};

/* The defaults would let libgit2 keep hundreds of megabytes. */
static void start_library(void)
{
    git_libgit2_init();
    /* A commit's files must not depend on this machine's core.autocrlf or attributes. */
    for (int level = GIT_CONFIG_LEVEL_SYSTEM; level <= GIT_CONFIG_LEVEL_GLOBAL; level++)
        git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
    git_libgit2_opts(GIT_OPT_SET_CACHE_MAX_SIZE, (ssize_t)MIB);
    git_libgit2_opts(GIT_OPT_SET_CACHE_OBJECT_LIMIT, GIT_OBJECT_TREE, 512 * KIB);
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_SIZE, 256 * KIB);
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_MAPPED_LIMIT, 2 * MIB);
    git_libgit2_opts(GIT_OPT_SET_MWINDOW_FILE_LIMIT, (size_t)128);
}

static const char *library_message(void)
{
    const git_error *last = git_error_last();
    return last ? last->message : "unknown cause";
}

static Error *damaged(ObjectStore *store, const char *what)
{
    store->is_damaged = true;
    return error_new(ERR_UNAVAILABLE, "%s: the Git mirror is damaged and will be fetched again: %s", what,
                     library_message());
}

Error *objects_open(const char *git_dir, ObjectStore **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    AUTO(objects_drop) ObjectStore *store = NEW(ObjectStore);
    *store = (ObjectStore){text_dup(git_dir), .holders = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (git_repository_open_bare(&store->repository, git_dir) < 0 ||
        git_repository_odb(&store->odb, store->repository) < 0)
        return damaged(store, "opening");
    *out = MOVE(store);
    return NULL;
}

ObjectStore *objects_ref(ObjectStore *store)
{
    store->holders++;
    return store;
}

void objects_drop(ObjectStore **handle)
{
    ObjectStore *store = MOVE(*handle);
    if (!store || --store->holders > 0)
        return;
    for (size_t i = 0; i < WIDE_TREES; i++)
        git_tree_free(store->wide_trees[i]);
    git_repository_free(store->repository);
    git_odb_free(store->odb);
    map_drop(&store->plain_trees);
    free(store->git_dir);
    free(store);
}

const char *objects_dir(const ObjectStore *store)
{
    return store->git_dir;
}

bool objects_are_damaged(const ObjectStore *store)
{
    return store->is_damaged;
}

Error *objects_report_missing(ObjectStore *store, const char *shown)
{
    store->is_damaged = true;
    return error_new(ERR_UNAVAILABLE, "%s: its LFS file is missing from the Git mirror, and will be fetched again",
                     shown);
}

bool objects_have(ObjectStore *store, const char *id)
{
    git_oid prefix, found;
    if (git_oid_fromstrp(&prefix, id) < 0)
        return false;
    int status = git_odb_exists_prefix(&found, store->odb, &prefix, strlen(id));
    return status == 0 || status == GIT_EAMBIGUOUS;
}

static Str object_text(git_odb_object *object)
{
    return (Str){git_odb_object_data(object), git_odb_object_size(object)};
}

/* The value of a header line of a commit or a tag, or "". */
static Str header_of(Str text, const char *name)
{
    for (Str line, key, value; str_next(&text, '\n', &line) && line.len > 0;)
        if (str_cut(line, ' ', &key, &value) && str_is(key, name))
            return value;
    return STR("");
}

static bool header_id(git_odb_object *object, const char *name, git_oid *out)
{
    Str hex = header_of(object_text(object), name);
    return hex.len == GIT_OID_HEXSZ && git_oid_fromstrn(out, hex.ptr, hex.len) == 0;
}

Error *objects_read_commit(ObjectStore *store, const char *id, Commit *out)
{
    AUTO(objects_blob_drop) git_odb_object *object = NULL;
    git_oid next;
    int status = git_oid_fromstrp(&next, id);
    if (status == 0)
        status = git_odb_read_prefix(&object, store->odb, &next, strlen(id));
    while (status == 0 && git_odb_object_type(object) == GIT_OBJECT_TAG && header_id(object, "object", &next)) {
        objects_blob_drop(&object);
        status = git_odb_read(&object, store->odb, &next);
    }
    if (status == GIT_EAMBIGUOUS)
        return error_new(ERR_INVALID, "revision %s is ambiguous", id);
    if (status < 0)
        return damaged(store, id);
    if (git_odb_object_type(object) != GIT_OBJECT_COMMIT || !header_id(object, "tree", &out->tree))
        return error_new(ERR_INVALID, "revision %s is not a commit", id);
    out->id = *git_odb_object_id(object);
    return NULL;
}

Error *objects_parsable_commit(ObjectStore *store, const Commit *commit, git_oid *out)
{
    git_commit *parsed = NULL;
    *out = commit->id;
    int status = git_commit_lookup(&parsed, store->repository, &commit->id);
    git_commit_free(parsed);
    if (status == 0)
        return NULL;
    AUTO_FREE char *text =
        text_printf("tree %s\nauthor a <a> 0 +0000\ncommitter a <a> 0 +0000\n\n", git_oid_tostr_s(&commit->tree));
    if (git_odb_write(out, store->odb, text, strlen(text), GIT_OBJECT_COMMIT) < 0)
        return error_new(ERR_FAILED, "writing to the Git mirror: %s", library_message());
    return NULL;
}

static git_tree *recall_wide_tree(ObjectStore *store, const git_oid *id)
{
    git_tree *found = NULL;
    pthread_mutex_lock(&store->lock);
    for (size_t i = 0; !found && i < WIDE_TREES; i++)
        if (store->wide_trees[i] && git_oid_equal(git_tree_id(store->wide_trees[i]), id))
            git_tree_dup(&found, store->wide_trees[i]);
    pthread_mutex_unlock(&store->lock);
    return found;
}

static void keep_wide_tree(ObjectStore *store, git_tree *tree)
{
    pthread_mutex_lock(&store->lock);
    git_tree **oldest = &store->wide_trees[store->wide_trees_seen++ % WIDE_TREES];
    git_tree_free(*oldest);
    git_tree_dup(oldest, tree);
    pthread_mutex_unlock(&store->lock);
}

Error *objects_tree(ObjectStore *store, const git_oid *id, const char *shown, git_tree **out)
{
    *out = recall_wide_tree(store, id);
    if (*out)
        return NULL;
    if (git_tree_lookup(out, store->repository, id) < 0)
        return damaged(store, shown);
    if (git_tree_entrycount(*out) >= WIDE_TREE_ENTRIES)
        keep_wide_tree(store, *out);
    return NULL;
}

void objects_tree_drop(git_tree **tree)
{
    git_tree_free(MOVE(*tree));
}

Error *objects_check(ObjectStore *store, const git_oid *id, git_object_t wanted, const char *shown, size_t max_size)
{
    size_t size = 0;
    git_object_t type = GIT_OBJECT_INVALID;
    if (git_odb_read_header(&size, &type, store->odb, id) < 0)
        return damaged(store, shown);
    if (type != wanted)
        return error_new(ERR_FAILED, "%s: the commit lists it as a %s, but it is none", shown,
                         wanted == GIT_OBJECT_TREE ? "directory" : "file");
    return size > max_size ? error_new(ERR_TOO_LARGE, "%s: larger than %zu bytes", shown, max_size) : NULL;
}

Error *objects_blob(ObjectStore *store, const git_oid *id, const char *shown, size_t max_size, git_odb_object **out)
{
    TRY(objects_check(store, id, GIT_OBJECT_BLOB, shown, max_size));
    return git_odb_read(out, store->odb, id) < 0 ? damaged(store, shown) : NULL;
}

void objects_blob_drop(git_odb_object **blob)
{
    git_odb_object_free(MOVE(*blob));
}

static Error *convert(ObjectStore *store, const git_oid *commit, const git_oid *id, const char *path, Buf *out)
{
    git_attr_options lookup = {GIT_ATTR_OPTIONS_VERSION, GIT_ATTR_CHECK_NO_SYSTEM | GIT_ATTR_CHECK_INCLUDE_COMMIT,
                               .attr_commit_id = *commit};
    git_blob_filter_options filters = {GIT_BLOB_FILTER_OPTIONS_VERSION, GIT_BLOB_FILTER_ATTRIBUTES_FROM_COMMIT,
                                       .attr_commit_id = *commit};
    const char *encoding = NULL;
    git_blob *blob = NULL;
    git_buf converted = {0};
    int status = git_attr_get_ext(&encoding, store->repository, &lookup, path, "working-tree-encoding");
    if (status == 0 && git_attr_value(encoding) == GIT_ATTR_VALUE_STRING && strcasecmp(encoding, "UTF-8") != 0)
        return error_new(ERR_FAILED, "%s: working-tree-encoding in .gitattributes is not supported", path);
    if (status == 0)
        status = git_blob_lookup(&blob, store->repository, id);
    if (status == 0)
        status = git_blob_filter(&converted, blob, path, &filters);
    buf_append(out, (Str){converted.ptr, converted.size});
    git_buf_dispose(&converted);
    git_blob_free(blob);
    return status < 0 ? error_new(ERR_FAILED, "%s: applying .gitattributes: %s", path, library_message()) : NULL;
}

Error *objects_convert(ObjectStore *store, const git_oid *commit, const git_oid *blob, const char *path, Buf *out)
{
    pthread_mutex_lock(&store->lock);
    Error *err = convert(store, commit, blob, path, out);
    pthread_mutex_unlock(&store->lock);
    return err;
}

bool objects_tree_is_plain(ObjectStore *store, const git_oid *id)
{
    char hex[GIT_OID_HEXSZ + 1];
    git_oid_tostr(hex, sizeof(hex), id);
    pthread_mutex_lock(&store->lock);
    bool is_plain = map_has(&store->plain_trees, hex);
    pthread_mutex_unlock(&store->lock);
    return is_plain;
}

void objects_note_plain_tree(ObjectStore *store, const git_oid *id)
{
    char hex[GIT_OID_HEXSZ + 1];
    git_oid_tostr(hex, sizeof(hex), id);
    pthread_mutex_lock(&store->lock);
    if (map_count(&store->plain_trees) >= MAX_PLAIN_TREES)
        map_drop(&store->plain_trees);
    map_put(&store->plain_trees, hex, store);
    pthread_mutex_unlock(&store->lock);
}
