#include "sync/damage.h"

#include <stdlib.h>

#include "base/fs.h"
#include "base/yaml.h"

#define SKIP_MARKER "+argocd:skip-file-rendering"

typedef struct {
    const char *path;
    Str text; /* in UTF-8 */
    Buf storage;
    json_t *documents; /* NULL if it does not parse, and then `error` says why */
    Error *error;
} File;

static File file_open(const char *path, const json_t *content)
{
    File file = {path, {json_string_value(content), json_string_length(content)}};
    file.error = text_to_utf8(file.text, &file.storage, &file.text);
    if (!file.error)
        file.error = yamldoc_parse_all(file.text, &file.documents);
    return file;
}

static void file_drop(File *file)
{
    buf_drop(&file->storage);
    json_decref(file->documents);
    error_drop(&file->error);
}

static const char *extension_of(const char *path)
{
    const char *dot = strrchr(path_base(path), '.');
    return dot ? dot : path + strlen(path);
}

static bool is_read(const char *path)
{
    return text_list_has(".yaml,.yml,.json,.jsonnet", extension_of(path));
}

/* Not ".yaml.bak" or ".yaml.disabled", which people choose in order to take a file out. */
static bool has_mistyped_extension(const char *path)
{
    static const char *const slips[] = {".yaml", ".yml",  ".json",  ".jsonnet", ".yam",
                                        ".ymal", ".yalm", ".yamll", ".jsn"};
    for (size_t i = 0; i < COUNT(slips); i++)
        if (strcasecmp(extension_of(path), slips[i]) == 0)
            return !is_read(path);
    return false;
}

/* Kustomize may have put a prefix or a suffix to the name. */
static const json_t *find_in(const json_t *documents, LostObject object)
{
    DOC_EACH(document, documents) {
        const char *name = doc_str(document, "metadata.name");
        if (doc_is(document, "kind", object.kind) && *name && strstr(object.name, name))
            return document;
        const json_t *item = find_in(doc_get(document, "items"), object);
        if (item)
            return item;
    }
    return NULL;
}

static bool has_word(Str text, const char *word)
{
    size_t length = strlen(word);
    for (size_t at = 0; at + length <= text.len; at++)
        if (strncasecmp(text.ptr + at, word, length) == 0)
            return true;
    return false;
}

static bool looks_like(const File *file, LostObject object)
{
    return str_contains(file->text, object.name) && has_word(file->text, object.kind) &&
           (has_word(file->text, "apiVersion") || has_word(file->text, "metadata"));
}

/* The key of the mapping that is meant to be `wanted`, or NULL. */
static const char *misspelling_of(json_t *mapping, const char *wanted)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(mapping, key, value)
        if (!text_is(key, wanted) && (strcasecmp(key, wanted) == 0 || text_distance(key, wanted) <= 2))
            return key;
    return NULL;
}

static Error *require(json_t *mapping, const char *prefix, const char *key)
{
    if (!doc_is_empty(json_object_get(mapping, key)))
        return NULL;
    const char *slip = misspelling_of(mapping, key);
    return slip ? error_new(ERR_INVALID, "it has \"%s\" where %s%s should be", slip, prefix, key)
                : error_new(ERR_INVALID, "%s%s is missing", prefix, key);
}

static Error *check_document(json_t *document)
{
    if (!json_is_object(document))
        return error_new(ERR_INVALID, "it is not a mapping, as happens when a colon is lost");
    TRY(require(document, "", "kind"));
    TRY(require(document, "", "apiVersion"));
    DOC_EACH(item, doc_get(document, "items"))
        TRY(error_wrap(check_document(item), "items[%zu]", item_index));
    if (json_object_get(document, "items"))
        return NULL;
    if (text_ends(doc_str(document, "kind"), "List") && !doc_get(document, "metadata.name"))
        return require(document, "", "items");
    TRY(require(document, "", "metadata"));
    json_t *metadata = doc_get(document, "metadata");
    if (!doc_get(metadata, "generateName"))
        TRY(require(metadata, "metadata.", "name"));
    return misspelling_of(metadata, "namespace") ? require(metadata, "metadata.", "namespace") : NULL;
}

static size_t count_lines_that_start(Str text, const char *start)
{
    size_t count = 0;
    for (Str line; str_next(&text, '\n', &line);)
        count += str_starts(line, start);
    return count;
}

static Error *check_content(const File *file)
{
    if (file->error)
        return error_copy(file->error);
    DOC_EACH(document, file->documents)
        TRY(error_wrap(check_document(document), "document %zu", document_index + 1));
    /* Of two equal keys the last wins, so the first object would vanish without a word. */
    if (count_lines_that_start(file->text, "kind:") > json_array_size(file->documents))
        return error_new(ERR_INVALID, "two objects are in one document: a line of --- is missing between them");
    return NULL;
}

/* Taking out the last objects of a file leaves whole lines, and editing its last line loses no later one. */
static bool is_cut_off(Str before, Str after)
{
    if (after.len >= before.len || memcmp(before.ptr, after.ptr, after.len) != 0 || str_ends(after, "\n"))
        return false;
    Str rest_of_line, later_lines;
    str_cut((Str){before.ptr + after.len, before.len - after.len}, '\n', &rest_of_line, &later_lines);
    return str_trim(rest_of_line).len > 0 && str_trim(later_lines).len > 0;
}

static Error *diagnose(const DamageSearch *search, const File *before, const File *after)
{
    if (str_trim(after->text).len == 0)
        return error_new(ERR_INVALID, "it is empty");
    if (before && is_cut_off(before->text, after->text))
        return error_new(ERR_INVALID, "it is cut off in the middle of a line");
    if (search->are_templates || str_contains(after->text, SKIP_MARKER))
        return NULL;
    if (has_mistyped_extension(after->path))
        return error_new(ERR_INVALID, "only .yaml, .yml, .json and .jsonnet are read, in lower case");
    return is_read(after->path) && !text_ends(after->path, ".jsonnet") ? check_content(after) : NULL;
}

/* The same path, or a file that has gone and whose name differs only in case or extension. */
static const char *earlier_path(const DamageSearch *search, const char *path)
{
    if (json_object_get(search->before, path))
        return path;
    const char *earlier = NULL;
    json_t *content = NULL;
    size_t stem = (size_t)(extension_of(path) - path);
    json_object_foreach((json_t *)search->before, earlier, content)
        if ((size_t)(extension_of(earlier) - earlier) == stem && strncasecmp(earlier, path, stem) == 0 &&
            !json_object_get(search->after, earlier))
            return earlier;
    return NULL;
}

static bool gave(const File *before, const File *after, LostObject object)
{
    if (!before)
        return looks_like(after, object);
    /* A template or a program cannot be parsed, and may make up the name. */
    return is_read(before->path) &&
           (before->documents ? find_in(before->documents, object) != NULL : str_contains(before->text, object.kind));
}

/* Without this file the directory is read as plain manifests, whose objects have other names or none. */
static bool decides_type(const char *path)
{
    return text_list_has("kustomization.yaml,kustomization.yml,Chart.yaml", path_base(path));
}

static Error *examine(const DamageSearch *search, const char *path, const json_t *content)
{
    const char *earlier = earlier_path(search, path);
    if (earlier && !text_is(earlier, path) && decides_type(earlier) && !decides_type(path))
        return error_new(ERR_INVALID, "%s is not read, as its name must be %s", path, path_base(earlier));
    AUTO(file_drop) File after = file_open(path, content);
    AUTO(file_drop) File before = earlier ? file_open(earlier, json_object_get(search->before, earlier)) : (File){0};
    AUTO(error_drop) Error *cause = diagnose(search, earlier ? &before : NULL, &after);
    for (size_t i = 0; cause && i < search->lost_count; i++)
        if (gave(earlier ? &before : NULL, &after, search->lost[i]))
            return error_new(ERR_INVALID,
                             "%s no longer gives %s %s: %s. Mend the file, or delete it to prune the object", path,
                             search->lost[i].kind, search->lost[i].name, cause->message);
    return NULL;
}

Error *damage_find(const DamageSearch *search)
{
    const char *path = NULL;
    json_t *content = NULL;
    json_object_foreach((json_t *)search->after, path, content)
        if (!json_equal(content, json_object_get(search->before, path)))
            TRY(examine(search, path, content));
    return NULL;
}
