/* <group>/<Kind>/health.lua, where "_" in a directory's name stands for any text. The names are listed once; a script
 * is read when its kind first needs it. */
#include <stdlib.h>

#include "base/fs.h"
#include "base/glob.h"
#include "base/map.h"
#include "base/yaml.h"
#include "health/script.h"

static struct {
    char *root;
    StrList keys; /* the directories that hold a script, sorted */
    Map scripts;  /* the text, by key */
} directory;

static void forget(void)
{
    mem_drop(&directory.root);
    strlist_drop(&directory.keys);
    map_clear(&directory.scripts, free);
}

static Error *list_scripts(const char *root, const char *key, int levels, StrList *keys)
{
    AUTO_FREE char *path = path_join(root, key);
    AUTO(strlist_drop) StrList names = {0};
    if (!fs_is_dir(path))
        return NULL;
    TRY(fs_list(path, &names));
    if (*key && strlist_has(&names, "health.lua"))
        strlist_add(keys, key);
    for (size_t i = 0; levels > 0 && i < names.len; i++) {
        AUTO_FREE char *inner = text_printf("%s%s%s", key, *key ? "/" : "", names.items[i]);
        if (names.items[i][0] != '.')
            TRY(list_scripts(root, inner, levels - 1, keys));
    }
    return NULL;
}

Error *health_scripts_use(const char *dir)
{
    forget();
    if (!dir)
        return NULL;
    if (!fs_is_dir(dir))
        return error_new(ERR_NOT_FOUND, "health scripts: %s is not a directory", dir);
    AUTO_FREE char *nested = path_join(dir, "resource_customizations");
    directory.root = text_dup(fs_is_dir(nested) ? nested : dir);
    TRY(error_wrap(list_scripts(directory.root, "", 2, &directory.keys), "health scripts"));
    strlist_sort_unique(&directory.keys);
    return NULL;
}

size_t health_scripts_count(void)
{
    return directory.keys.len;
}

static const char *key_that_covers(const char *wanted)
{
    if (strlist_has(&directory.keys, wanted))
        return wanted;
    for (size_t i = 0; i < directory.keys.len; i++) {
        if (!strchr(directory.keys.items[i], '_'))
            continue;
        AUTO_FREE char *pattern = text_dup(directory.keys.items[i]);
        for (char *blank = pattern; (blank = strchr(blank, '_'));)
            *blank = '*';
        if (glob_match(GLOB_FILEPATH, str_of(pattern), str_of(wanted)))
            return directory.keys.items[i];
    }
    return NULL;
}

Error *script_find_in_directory(const char *key, const char **script)
{
    const char *found = key_that_covers(key);
    if (found && !map_has(&directory.scripts, found)) {
        AUTO_FREE char *path = text_printf("%s/%s/health.lua", directory.root, found);
        AUTO(buf_drop) Buf bytes = {0};
        AUTO(buf_drop) Buf storage = {0};
        Str text;
        TRY(fs_read(path, SCRIPT_MAX_MIB * MIB, &bytes));
        TRY(error_wrap(text_to_utf8(buf_view(&bytes), &storage, &text), "%s", path));
        if (text.len == 0 || memchr(text.ptr, 0, text.len))
            return error_new(ERR_INVALID, "%s: %s", path, text.len ? "holds a NUL byte" : "is empty");
        map_put(&directory.scripts, found, str_dup(text));
    }
    *script = found ? map_get(&directory.scripts, found) : NULL;
    return NULL;
}
