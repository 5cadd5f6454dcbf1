#include "base/names.h"

#include <stdlib.h>

#include "base/hash.h"

/* Users choose names, so the seed is ours. */
static uint64_t hash_name(const void *name)
{
    static uint64_t seed;
    while (!seed)
        random_fill(&seed, sizeof seed);
    return hash_fast(str_of(name), seed);
}

static bool is_name(const void *item, const void *name)
{
    return strcmp(item, name) == 0;
}

char *names_find(const Names *names, const char *name)
{
    return set_find(&names->set, hash_name(name), is_name, name);
}

void names_add(Names *names, char *name)
{
    set_add(&names->set, name, hash_name);
}

void names_remove(Names *names, const char *name)
{
    set_remove(&names->set, name, hash_name);
}

void *names_record(const char *name, size_t offset)
{
    return name ? (char *)name - offset : NULL;
}

typedef struct {
    size_t holders;
    char text[];
} SharedText;

void shared_text_set(const char **slot, const char *text)
{
    static Names texts;
    SharedText *old = NAMES_RECORD(*slot, SharedText, text);
    SharedText *fresh = text ? NAMES_RECORD(names_find(&texts, text), SharedText, text) : NULL;
    if (text && !fresh) {
        size_t size = strlen(text) + 1;
        fresh = mem_new(1, sizeof *fresh + size);
        names_add(&texts, memcpy(fresh->text, text, size));
    }
    if (fresh)
        fresh->holders++;
    *slot = fresh ? fresh->text : NULL;
    if (old && --old->holders == 0) {
        names_remove(&texts, old->text);
        free(old);
    }
}
