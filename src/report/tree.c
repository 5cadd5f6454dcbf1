#include "report/tree.h"

#include "base/hash.h"

#define LINK_PREFIX "link.argocd.argoproj.io/"

static bool is_permitted(void *user, LiveKey key)
{
    const TreeSpec *spec = user;
    return project_permits_object(spec->project, spec->cluster, key.group ? key.group : "", key.kind,
                                  key.ns ? key.ns : "", key.name);
}

static bool is_not_orphan(void *user, LiveKey key, const char *tracked_to)
{
    const TreeSpec *spec = user;
    return (*tracked_to && apps_find_instance(spec->apps, str_of(tracked_to))) ||
           project_ignores_orphan(spec->project, key.group ? key.group : "", key.kind, key.ns ? key.ns : "", key.name);
}

static void add_all(StrList *list, const json_t *array)
{
    DOC_EACH(item, array)
        strlist_add(list, doc_str(item, ""));
}

static void set_sorted(json_t *summary, const char *name, StrList *list)
{
    strlist_sort_unique(list);
    if (list->len > 0)
        doc_set_take(summary, name, doc_from_strlist(list));
}

static void add_own_links(const json_t *app, StrList *urls)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(doc_get(app, "metadata.annotations"), key, value)
        if (text_starts(key, LINK_PREFIX))
            strlist_add(urls, doc_str(value, ""));
}

json_t *tree_summary(const json_t *app, const json_t *tree)
{
    AUTO(strlist_drop) StrList images = {0};
    AUTO(strlist_drop) StrList urls = {0};
    json_t *summary = json_object();
    DOC_EACH(node, doc_get(tree, "nodes")) {
        if (doc_is(node, "kind", "Application") && doc_is(node, "group", "argoproj.io"))
            doc_set_take(summary, "isAppOfApps", json_true());
        add_all(&images, doc_get(node, "images"));
        add_all(&urls, doc_get(node, "networkingInfo.externalURLs"));
    }
    add_own_links(app, &urls);
    set_sorted(summary, "images", &images);
    set_sorted(summary, "externalURLs", &urls);
    return summary;
}

uint64_t tree_own_links_hash(const json_t *app, uint64_t seed)
{
    AUTO(strlist_drop) StrList links = {0};
    add_own_links(app, &links);
    for (size_t i = 0; i < links.len; i++)
        seed = hash_fast(str_of(links.items[i]), seed);
    return seed;
}

Error *tree_build(const TreeSpec *spec, json_t **out)
{
    LiveTreeSpec live = {spec->instance, spec->resources, is_permitted, spec->orphan_ns, is_not_orphan, (void *)spec};
    return live_tree(spec->live, &live, out);
}
