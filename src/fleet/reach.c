#include "fleet/reach.h"

Changes changes_of(const StrList *files, const Map *own, const Map *all)
{
    Changes changes = {.known = true};
    for (size_t i = 0; i < files->len; i++) {
        AUTO_FREE char *path = text_printf("%s%s", strchr(files->items[i], '/') ? "" : "./", files->items[i]);
        bool is_own = false, is_anybodys = false;
        for (char *slash; (slash = strrchr(path, '/'));) {
            *slash = '\0';
            map_put(&changes.directories, path, NULL);
            is_own |= map_has(own, path);
            is_anybodys |= map_has(all, path);
        }
        changes.in_siblings |= !is_own && is_anybodys;
        changes.in_shared |= !is_own && !is_anybodys;
    }
    return changes;
}

void changes_drop(Changes *changes)
{
    map_drop(&changes->directories);
}

Reach changes_reach(const Changes *changes, const AppSource *source)
{
    if (source->path && map_has(&changes->directories, source->path))
        return REACH_DIRECT;

    bool possible = !changes->known || changes->in_shared || (changes->in_siblings && !source->is_directory) ||
                    (text_is(source->path, ".") && map_count(&changes->directories) > 0);
    return possible ? REACH_POSSIBLE : REACH_NONE;
}
