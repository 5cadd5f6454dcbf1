#include "dashboard/briefs.h"

#include <stdlib.h>

#include "base/clock.h"
#include "report/brief.h"

enum { MOST_KEPT = 100, KEEP_MS = 10000, REFETCH_MS = 900, AWAIT_MS = 700 };

typedef struct {
    json_t *brief;
    json_t *identity;      /* as much of the Application as it takes to find its hold */
    TroubleKind trouble;   /* that the brief is about */
    uint64_t uid, version; /* of the summary when it was fetched */
    int64_t wanted_ms, fetched_ms;
    bool is_due;
} Entry;

static void entry_free(void *user)
{
    Entry *entry = user;
    json_decref(entry->brief);
    json_decref(entry->identity);
    free(entry);
}

static Error *load(const Briefs *briefs, const App *app, json_t **out)
{
    if (apps_is_kept(app) && apps_kept_text(app))
        return doc_parse(str_of(apps_kept_text(app)), out);
    AUTO(buf_drop) Buf path = {0};
    app_path(app->key, &path);
    return kube_get(briefs->client, buf_text(&path), out);
}

static void fetch(Briefs *briefs, const char *key)
{
    const App *app = apps_find(briefs->apps, key);
    if (!app)
        return;
    uint64_t uid = app->uid, version = app->version;
    json_auto_t *doc = NULL;
    Entry *entry = error_discard(load(briefs, app, &doc)) ? NULL : map_get(&briefs->entries, key);
    if (!entry)
        return;
    json_decref(entry->brief);
    json_decref(entry->identity);
    json_t *identity = json_pack("{s:{s:s}}", "metadata", "uid", doc_str(doc, "metadata.uid"));
    *entry = (Entry){brief_new(doc), identity, app_trouble(doc).kind, uid, version, entry->wanted_ms, clock_ms()};
}

static char *take_due(Briefs *briefs)
{
    for (MapIter it = map_iter(&briefs->entries); map_next(&it);) {
        Entry *entry = it.value;
        if (!entry->is_due)
            continue;
        entry->is_due = false;
        entry->fetched_ms = clock_ms();
        return text_dup(it.key);
    }
    return NULL;
}

static void fetch_all(void *user)
{
    Briefs *briefs = user;
    while (!error_discard(task_share_loop())) {
        AUTO_FREE char *key = take_due(briefs);
        if (!key)
            break;
        fetch(briefs, key);
    }
    signal_wake_all(&briefs->idle);
}

static bool is_fetching(const Briefs *briefs)
{
    return briefs->fetcher && !task_is_finished(briefs->fetcher);
}

void briefs_want(Briefs *briefs, const App *app)
{
    Entry *entry = map_get(&briefs->entries, app->key);
    if (!entry && map_count(&briefs->entries) >= MOST_KEPT)
        return;
    if (!entry)
        map_put(&briefs->entries, app->key, entry = NEW(Entry));
    entry->wanted_ms = clock_ms();
    bool is_current = entry->uid == app->uid && entry->version == app->version;
    if (is_current || (entry->fetched_ms != 0 && entry->wanted_ms - entry->fetched_ms < REFETCH_MS))
        return;
    entry->is_due = true;
    if (!is_fetching(briefs)) {
        task_drop(&briefs->fetcher);
        briefs->fetcher = task_start(fetch_all, briefs);
    }
}

void briefs_await(Briefs *briefs)
{
    if (is_fetching(briefs))
        error_discard(signal_wait(&briefs->idle, AWAIT_MS));
}

const json_t *briefs_find(const Briefs *briefs, const App *app)
{
    const Entry *entry = map_get(&briefs->entries, app->key);
    return entry && entry->uid == app->uid && entry->trouble == app->trouble.kind ? entry->brief : NULL;
}

bool briefs_is_held(const Briefs *briefs, const App *app)
{
    const Entry *entry = map_get(&briefs->entries, app->key);
    return entry && entry->uid == app->uid && records_has_hold(briefs->records, entry->identity);
}

void briefs_tidy(Briefs *briefs)
{
    for (MapIter it = map_iter(&briefs->entries); map_next(&it);)
        if (clock_ms() - ((const Entry *)it.value)->wanted_ms > KEEP_MS)
            entry_free(map_remove(&briefs->entries, it.key));
}

void briefs_drop(Briefs *briefs)
{
    task_drop(&briefs->fetcher);
    map_clear(&briefs->entries, entry_free);
}
