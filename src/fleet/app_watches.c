#include "fleet/app_watches.h"

#include <stdlib.h>

#include "base/hash.h"

typedef struct {
    AppWatch *watch;
    bool status;
    uint64_t seen;
} Interest;
typedef VEC(Interest) Interests;

struct AppWatches {
    Map by_key; /* of Interests */
};

struct AppWatch {
    AppWatches *watches;
    StrList keys;
    void (*on_change)(void *user);
    void *user;
};

static uint64_t fingerprint(const App *app, bool status)
{
    if (!app)
        return 0;
    uint64_t hash = hash_fast(str_of(app->depends_on), app->uid);
    if (!status)
        return hash;
    int facts[] = {app->sync,    app->health,       app->operating,  app->deleted,
                   app->failing, app->sync_follows, app->sync_failed};
    hash = hash_fast(str_of(app->project), hash_fast((Str){(const char *)facts, sizeof facts}, hash));
    for (const AppSource *source = app->sources; source < app->sources + app->source_count; source++)
        hash = hash_fast(str_of(source->revision), hash_fast(str_of(source->target), hash + source->repo));
    return hash;
}

AppWatches *app_watches_new(void)
{
    return NEW(AppWatches);
}

void app_watches_drop(AppWatches **handle)
{
    mem_drop(handle);
}

void app_watches_note(AppWatches *watches, const App *app, bool gone)
{
    Interests *interests = map_get(&watches->by_key, app->key);
    for (size_t i = 0; interests && i < interests->len; i++) {
        Interest *interest = &interests->items[i];
        uint64_t before = interest->seen;
        interest->seen = fingerprint(gone ? NULL : app, interest->status);
        if (interest->seen != before)
            interest->watch->on_change(interest->watch->user);
    }
}

AppWatch *app_watch_new(AppWatches *watches, void (*on_change)(void *user), void *user)
{
    AppWatch *watch = NEW(AppWatch);
    *watch = (AppWatch){watches, .on_change = on_change, .user = user};
    return watch;
}

void app_watch_add(AppWatch *watch, const char *key, const App *app, bool status)
{
    Interests *interests = map_get(&watch->watches->by_key, key);
    if (!interests)
        map_put(&watch->watches->by_key, key, interests = NEW(Interests));
    vec_push(interests, (Interest){watch, status, fingerprint(app, status)});
    strlist_add(&watch->keys, key);
}

static void remove_one(AppWatch *watch, const char *key)
{
    Interests *interests = map_get(&watch->watches->by_key, key);
    size_t place = 0;
    while (interests->items[place].watch != watch)
        place++;
    interests->items[place] = interests->items[--interests->len];
    if (interests->len == 0) {
        vec_drop(interests);
        free(map_remove(&watch->watches->by_key, key));
    }
}

void app_watch_drop(AppWatch **handle)
{
    AppWatch *watch = *handle;
    if (!watch)
        return;
    for (size_t i = 0; i < watch->keys.len; i++)
        remove_one(watch, watch->keys.items[i]);
    strlist_drop(&watch->keys);
    mem_drop(handle);
}
