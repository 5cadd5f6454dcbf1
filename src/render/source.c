#include "render/source.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/fs.h"

enum { CODE_NO_VALUE_FILES = -1 }; /* neither a status nor an errno */

static const char *const type_names[] = {
    [SOURCE_NONE] = "",         [SOURCE_DIRECTORY] = "Directory",
    [SOURCE_HELM] = "Helm",     [SOURCE_KUSTOMIZE] = "Kustomize",
    [SOURCE_PLUGIN] = "Plugin",
};

const char *source_type_name(SourceType type)
{
    return type_names[type];
}

SourceType source_type_parse(Str name)
{
    for (size_t i = 0; i < COUNT(type_names); i++)
        if (str_is(name, type_names[i]))
            return (SourceType)i;
    return SOURCE_NONE;
}

RenderResult *render_result_new(Str revision, SourceType type)
{
    RenderResult *result = NEW(RenderResult);
    result->revision = str_dup(revision);
    result->source_type = type;
    result->verify_result = text_dup("");
    result->reason = text_dup("");
    result->files = text_dup("");
    return result;
}

bool render_result_next(const RenderResult *result, size_t *at, Str *manifest)
{
    if (*at >= result->manifests.len)
        return false;
    Str rest = {result->manifests.data + *at, result->manifests.len - *at};
    str_cut(rest, '\n', manifest, &rest);
    *at += manifest->len + 1;
    return true;
}

void render_result_drop(RenderResult **result)
{
    if (!*result)
        return;
    buf_drop(&(*result)->manifests);
    free((*result)->revision);
    free((*result)->verify_result);
    free((*result)->reason);
    free((*result)->files);
    json_decref((*result)->integrity);
    json_decref((*result)->commands);
    mem_drop((void *)result);
}

json_t *render_generate_paths(const char *annotation, const char *source_path)
{
    AUTO(strlist_drop) StrList items = strlist_split(str_of(annotation), ';');
    json_t *paths = json_array();
    for (size_t i = 0; i < items.len; i++) {
        const char *item = items.items[i];
        AUTO_FREE char *path = path_join(item[0] == '/' || text_empty(source_path) ? "." : source_path, item);
        json_array_append_new(paths, doc_string(str_of(text_is(path, ".") ? "" : path)));
    }
    return paths;
}

Error *render_no_value_files(const char *glob)
{
    /* argocd-server looks for the last three words. */
    Error *err = error_new(ERR_NOT_FOUND, "values file glob \"%s\" matched no files", glob);
    err->code = CODE_NO_VALUE_FILES;
    return err;
}

bool render_lacks_value_files(const Error *err)
{
    return err && err->code == CODE_NO_VALUE_FILES;
}
