#include "fleet/dependencies.h"

enum { LONGEST_NAME = 320, MOST_LINKS_SHOWN = 8 };

static Str namespace_of(const App *app)
{
    return (Str){app->key, strcspn(app->key, "/")};
}

StrList dependencies_of(const App *app)
{
    StrList keys = {0};
    Str rest = str_of(app->depends_on);
    for (Str field; keys.len <= MOST_DEPENDENCIES && str_next(&rest, ',', &field);) {
        Str name = str_trim(field);
        name.len = MIN(name.len, (size_t)LONGEST_NAME);
        if (name.len > 0 && memchr(name.ptr, '/', name.len))
            strlist_add_take(&keys, str_dup(name));
        else if (name.len > 0)
            strlist_addf(&keys, STR_FMT "/" STR_FMT, STR_ARG(namespace_of(app)), STR_ARG(name));
    }
    return keys;
}

/* As the Application would write it. */
static const char *short_name(const App *app, const char *key)
{
    size_t length = namespace_of(app).len + 1;
    return strncmp(key, app->key, length) == 0 ? key + length : key;
}

/* A walk in depth, without recursion: a chain may be longer than a task's stack allows. */
typedef struct {
    const App *app;
    StrList dependencies;
    size_t next;
} Link;
typedef VEC(Link) Path;

static void path_drop(Path *path)
{
    while (path->len > 0)
        strlist_drop(&path->items[--path->len].dependencies);
    vec_drop(path);
}

/* "b, which depends on a", without the Application that the path starts at. */
static void write_path(Buf *out, const Path *path)
{
    for (size_t i = 1; i < path->len; i++) {
        bool follows_gap = i > MOST_LINKS_SHOWN;
        if (!follows_gap || i == path->len - 1)
            buf_printf(out, "%s%s",
                       i == 1                     ? ""
                       : i > MOST_LINKS_SHOWN + 1 ? ", which depends through others on "
                                                  : ", which depends on ",
                       short_name(path->items[0].app, path->items[i].app->key));
    }
}

/* Completes "which", or is NULL if the dependency is ready. */
static char *what_it_lacks(const App *app, MissingCommit *missing_commit, void *user)
{
    if (app->deleted)
        return text_dup("is being deleted");
    if (app->operating)
        return text_dup("is syncing");
    if (app->sync_follows)
        return text_dup("has yet to finish a sync");
    for (const AppSource *source = app->sources; source < app->sources + app->source_count; source++) {
        if (!source->revision)
            return text_dup(app->failing ? "cannot be compared" : "has not been compared yet");
        const char *commit = missing_commit(user, source);
        if (commit)
            return text_printf("has not reached commit %.7s", commit);
    }
    if (app->sync_failed)
        return text_dup("failed to sync");
    if (app->sync != SYNC_SYNCED)
        return text_dup(app->sync == SYNC_UNKNOWN ? "cannot be compared" : "is OutOfSync");
    return app->health == HEALTH_HEALTHY ? NULL : text_printf("is %s", health_name(app->health));
}

static void note_fault(Readiness *out, char *fault_take, char *chain_take)
{
    AUTO_FREE char *fault = fault_take;
    AUTO_FREE char *chain = chain_take;
    if (out->fault)
        return;
    out->fault = text_printf(DEPENDENCY_FAULT "%s", fault);
    text_set(&out->chain, chain);
    out->obstacle = NULL;
}

static void note_cycle(Readiness *out, const Path *path)
{
    const char *own = short_name(path->items[0].app, path->items[0].app->key);
    AUTO(buf_drop) Buf links = {0};
    write_path(&links, path);
    buf_printf(&links, "%s%s", path->len > 1 ? ", which depends on " : "", own);
    note_fault(out, text_printf("makes a cycle: %s depends on %s", own, buf_text(&links)),
               text_printf("%s, in a cycle", buf_text(&links)));
}

/* Each is judged after all that it depends on, so the first obstacle is one that waits for no other. */
static void judge_last(Readiness *out, const Path *path, MissingCommit *missing_commit, void *user)
{
    const App *last = path->items[path->len - 1].app;
    AUTO_FREE char *lack = path->len > 1 && !out->chain ? what_it_lacks(last, missing_commit, user) : NULL;
    if (!lack)
        return;
    Buf chain = {0};
    write_path(&chain, path);
    buf_printf(&chain, ", which %s", lack);
    out->chain = buf_take(&chain);
    out->obstacle = last;
}

Readiness dependencies_judge(const Map *all, const App *app, MissingCommit *missing_commit, void *user)
{
    Readiness out = {0};
    AUTO(path_drop) Path path = {0};
    vec_push(&path, (Link){app, dependencies_of(app)});
    if (path.items[0].dependencies.len > MOST_DEPENDENCIES)
        note_fault(&out, text_printf("names more than %d Applications", MOST_DEPENDENCIES),
                   text_printf("names past the limit of %d", MOST_DEPENDENCIES));
    while (path.len > 0) {
        Link *link = &path.items[path.len - 1];
        if (link->next == link->dependencies.len) {
            judge_last(&out, &path, missing_commit, user);
            strlist_drop(&path.items[--path.len].dependencies);
            continue;
        }
        const char *key = link->dependencies.items[link->next++];
        const App *other = map_get(all, key);
        /* A fault in another's annotation is that one's condition. */
        if (other == app)
            note_cycle(&out, &path);
        else if (!other && path.len == 1)
            note_fault(&out, text_printf("names Application %s, which does not exist", short_name(app, key)),
                       text_printf("%s, which does not exist", short_name(app, key)));
        if (other == app || map_has(&out.looked_at, key))
            continue;
        map_put(&out.looked_at, key, NULL);
        if (other)
            vec_push(&path, (Link){other, dependencies_of(other)});
    }
    return out;
}

void readiness_drop(Readiness *readiness)
{
    mem_drop(&readiness->fault);
    mem_drop(&readiness->chain);
    map_drop(&readiness->looked_at);
}

/* For each key, a StrList of the keys that its edges lead to. */
static void add_edge(Map *edges, const char *from, const char *to)
{
    StrList *list = map_get(edges, from);
    if (!list)
        map_put(edges, from, list = NEW(StrList));
    strlist_add(list, to);
}

static void list_free(void *list)
{
    strlist_drop(list);
    mem_drop(&list);
}

static void edges_drop(Map *edges)
{
    map_clear(edges, list_free);
}

/* The keys that can be reached from this one, with itself first. */
static Map reach(const Map *edges, const char *start)
{
    Map reached = {0};
    AUTO(vec_drop) VEC(const char *) open = {0};
    map_put(&reached, start, NULL);
    vec_push(&open, start);
    while (open.len > 0) {
        const StrList *next = map_get(edges, open.items[--open.len]);
        for (size_t i = 0; next && i < next->len; i++)
            if (!map_has(&reached, next->items[i])) {
                map_put(&reached, next->items[i], NULL);
                vec_push(&open, next->items[i]);
            }
    }
    return reached;
}

Dependents dependents_of(const Map *all, const App *app)
{
    AUTO(edges_drop) Map needed_by = {0};
    AUTO(edges_drop) Map outlived_by = {0};
    for (MapIter it = map_iter(all); map_next(&it);) {
        const App *other = it.value;
        AUTO(strlist_drop) StrList keys = dependencies_of(other);
        for (size_t i = 0; i < keys.len; i++) {
            add_edge(&needed_by, keys.items[i], other->key);
            add_edge(&outlived_by, other->key, keys.items[i]);
        }
    }
    if (!map_has(&needed_by, app->key))
        return (Dependents){0};
    for (MapIter it = map_iter(all); map_next(&it);) {
        const App *parent = it.value;
        for (size_t i = 0; parent->deleted && i < parent->children.len; i++)
            add_edge(&outlived_by, parent->children.items[i], parent->key);
    }
    /* To wait for one that waits for us, in a cycle or as our parent, would be for ever. */
    AUTO(map_drop) Map later = reach(&outlived_by, app->key);
    AUTO(map_drop) Map dependents = reach(&needed_by, app->key);
    Dependents found = {0};
    for (MapIter it = map_iter(&dependents); map_next(&it);) {
        const App *other = map_get(all, it.key);
        if (map_has(&later, it.key) || !text_is(other->project, app->project))
            continue;
        const App **place = other->deleted ? &found.going : &found.staying;
        *place = *place ? *place : other;
    }
    return found;
}
