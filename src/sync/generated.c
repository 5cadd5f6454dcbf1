#include "sync/generated.h"

#include <stdlib.h>

#include "base/hash.h"

/* A shorter value may be equal in two places by chance. */
enum { SHORTEST_SHARED_VALUE = 8 };

typedef VEC(Str) Lines;

static Lines lines_of(Str text)
{
    Lines lines = {0};
    for (Str line; str_next(&text, '\n', &line);)
        if (line.len > 0)
            vec_push(&lines, line);
    return lines;
}

typedef struct {
    json_t *fields, *path;
    size_t place;
    const json_t *object, *twin;
} Walk;

static void add_field(const Walk *w)
{
    const char *name = doc_str(w->object, "metadata.name"), *other = doc_str(w->twin, "metadata.name");
    json_t *field = json_pack("{s:I,s:s,s:s,s:o}", "object", (json_int_t)w->place, "kind", doc_str(w->object, "kind"),
                              "name", name, "path", json_copy(w->path));
    doc_set_nonempty(field, "otherName", text_is(name, other) ? NULL : other);
    json_array_append_new(w->fields, field);
}

static bool have_same_keys(json_t *a, const json_t *b)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(a, key, value)
        if (!json_object_get(b, key))
            return false;
    return json_is_object(a) && json_is_object(b) && json_object_size(a) == json_object_size(b);
}

static void walk(Walk *w, json_t *a, json_t *b);

static void walk_into(Walk *w, json_t *step_take, json_t *a, json_t *b)
{
    json_array_append_new(w->path, step_take);
    walk(w, a, b);
    json_array_remove(w->path, json_array_size(w->path) - 1);
}

static void walk(Walk *w, json_t *a, json_t *b)
{
    const char *key = NULL;
    json_t *value = NULL;
    if (json_equal(a, b))
        return;
    if (have_same_keys(a, b)) {
        json_object_foreach(a, key, value)
            walk_into(w, json_string(key), value, json_object_get(b, key));
    } else if (json_is_array(a) && json_is_array(b) && json_array_size(a) == json_array_size(b)) {
        DOC_EACH(item, a)
            walk_into(w, json_integer((json_int_t)item_index), item, json_array_get(b, item_index));
    } else {
        add_field(w);
    }
}

static char *identity_of(Str line, bool with_name)
{
    json_auto_t *object = doc_load(line);
    return text_printf("%s/%s/%s", doc_str(object, "kind"), doc_str(object, "metadata.namespace"),
                       with_name ? doc_str(object, "metadata.name") : "");
}

/* Gives each line of first that has no twin yet the next free line of second with the same identity. */
static void pair_up(const Lines *first, Lines *second, bool with_name, Str *twins)
{
    json_auto_t *free_lines = json_object();
    for (size_t i = second->len; i-- > 0;) {
        AUTO_FREE char *identity = identity_of(second->items[i], with_name);
        if (!json_object_get(free_lines, identity))
            json_object_set_new(free_lines, identity, json_array());
        if (second->items[i].len > 0)
            json_array_append_new(json_object_get(free_lines, identity), json_integer((json_int_t)i));
    }
    for (size_t i = 0; i < first->len; i++) {
        AUTO_FREE char *identity = twins[i].len == 0 ? identity_of(first->items[i], with_name) : NULL;
        json_t *places = identity ? json_object_get(free_lines, identity) : NULL;
        size_t left = json_array_size(places);
        if (left == 0 || !second->items)
            continue;
        Str *line = &second->items[json_integer_value(json_array_get(places, left - 1))];
        twins[i] = *line;
        *line = (Str){0};
        json_array_remove(places, left - 1);
    }
}

json_t *generated_find(Str first, Str second)
{
    json_t *fields = json_array();
    if (str_eq(first, second))
        return fields;
    AUTO(vec_drop) Lines ours = lines_of(first);
    AUTO(vec_drop) Lines theirs = lines_of(second);
    AUTO_FREE Str *twins = mem_new(ours.len + 1, sizeof(Str));
    pair_up(&ours, &theirs, true, twins);
    pair_up(&ours, &theirs, false, twins);
    json_auto_t *path = json_array();
    for (size_t i = 0; i < ours.len; i++) {
        if (str_eq(ours.items[i], twins[i]))
            continue;
        json_auto_t *object = doc_load(ours.items[i]), *twin = doc_load(twins[i]);
        walk(&(Walk){fields, path, i, object, twin}, object, twin);
    }
    for (size_t i = 0; i < theirs.len; i++) {
        json_auto_t *object = doc_load(theirs.items[i]);
        if (object)
            add_field(&(Walk){fields, path, ours.len, object});
    }
    return fields;
}

static bool is_same_field(const json_t *field, const json_t *again)
{
    const char *name = doc_get(field, "otherName") ? doc_str(field, "otherName") : doc_str(field, "name");
    return doc_is(again, "kind", doc_str(field, "kind")) && doc_is(again, "name", name) &&
           json_equal(doc_get(again, "path"), doc_get(field, "path"));
}

void generated_confirm(json_t *fields, const json_t *again)
{
    for (size_t i = json_array_size(fields); i-- > 0;) {
        bool confirmed = false;
        DOC_EACH(other, again)
            confirmed = confirmed || is_same_field(json_array_get(fields, i), other);
        if (!confirmed)
            json_array_remove(fields, i);
    }
}

static bool lies_within(const json_t *outer, const json_t *field)
{
    DOC_EACH(step, doc_get(outer, "path"))
        if (!json_equal(step, json_array_get(doc_get(field, "path"), step_index)))
            return false;
    return doc_int(outer, "object") == doc_int(field, "object");
}

bool generated_covers(const json_t *known, const json_t *fields)
{
    DOC_EACH(field, fields) {
        bool covered = false;
        DOC_EACH(outer, known)
            covered = covered || lies_within(outer, field);
        if (!covered)
            return false;
    }
    return true;
}

static json_t *child_of(const json_t *parent, const json_t *step)
{
    return json_is_string(step) ? json_object_get(parent, json_string_value(step))
                                : json_array_get(parent, (size_t)json_integer_value(step));
}

/* Others may have added items to a live list, so an item's name counts before its place. */
static json_t *matching_child(const json_t *parent, const json_t *step, const json_t *model)
{
    DOC_EACH(item, doc_get(model, "name") ? parent : NULL)
        if (doc_is(item, "name", doc_str(model, "name")))
            return item;
    return child_of(parent, step);
}

/* A new reference to what `earlier` has where the manifest has the field, or NULL. */
static json_t *earlier_value(const json_t *earlier, const json_t *manifest, const json_t *path)
{
    const json_t *value = earlier;
    DOC_EACH(step, path) {
        manifest = child_of(manifest, step);
        value = matching_child(value, step, manifest);
    }
    const char *key = doc_str(json_array_get(path, 1), "");
    AUTO(buf_drop) Buf decoded = {0};
    /* The server keeps a Secret's stringData as data. */
    if (!value && doc_is(json_array_get(path, 0), "", "stringData") && json_object_get(doc_get(earlier, "data"), key) &&
        base64_decode(&decoded, str_of(doc_key_str(doc_get(earlier, "data"), key))))
        return doc_string(buf_view(&decoded));
    return json_incref((json_t *)value);
}

static json_t *parent_of(json_t *manifest, const json_t *path)
{
    for (size_t i = 0; i + 1 < json_array_size(path); i++)
        manifest = child_of(manifest, json_array_get(path, i));
    return manifest;
}

static const json_t *last_step(const json_t *path)
{
    return json_array_get(path, json_array_size(path) - 1);
}

static void set_field(json_t *manifest, const json_t *path, json_t *value)
{
    const json_t *step = last_step(path);
    if (json_is_string(step))
        json_object_set(parent_of(manifest, path), json_string_value(step), value);
    else
        json_array_set(parent_of(manifest, path), (size_t)json_integer_value(step), value);
}

static char *fixed_start_of_name(const json_t *field)
{
    const char *name = doc_str(field, "name"), *other = doc_str(field, "otherName");
    size_t length = 0;
    while (name[length] && name[length] == other[length])
        length++;
    /* Two random endings, and above all two times, may begin alike. */
    while (length > 0 && name[length - 1] != '-' && name[length - 1] != '.')
        length--;
    return *other ? str_dup((Str){name, length}) : NULL;
}

typedef struct {
    const Lines *lines;
    json_t **objects;     /* parsed, where they have a generated field */
    json_t *replacements; /* from each new text to the one kept in its place */
    json_t *unkept;       /* the fields for which the cluster had no value */
} Keeping;

static void keep_field(Keeping *k, json_t *manifest, const json_t *earlier, json_t *field)
{
    const json_t *path = doc_get(field, "path");
    json_auto_t *kept = earlier ? earlier_value(earlier, manifest, path) : NULL;
    const json_t *fresh = child_of(parent_of(manifest, path), last_step(path));
    if (!kept) {
        json_array_append(k->unkept, field);
        return;
    }
    if (json_string_length(fresh) >= SHORTEST_SHARED_VALUE)
        json_object_set(k->replacements, json_string_value(fresh), kept);
    set_field(manifest, path, kept);
}

static void keep_fields(Keeping *k, const json_t *fields, GeneratedLookup *lookup, void *user)
{
    json_auto_t *earlier = NULL;
    DOC_EACH(field, fields) {
        size_t place = (size_t)doc_int(field, "object");
        if (place >= k->lines->len || json_array_size(doc_get(field, "path")) == 0)
            continue;
        if (!k->objects[place]) {
            AUTO_FREE char *prefix = fixed_start_of_name(field);
            k->objects[place] = doc_load(k->lines->items[place]);
            json_decref(earlier);
            earlier = lookup(user, k->objects[place], prefix);
        }
        keep_field(k, k->objects[place], earlier, field);
    }
}

void generated_keep(Str manifests, const json_t *fields, GeneratedLookup *lookup, void *user, Buf *out)
{
    AUTO(vec_drop) Lines lines = lines_of(manifests);
    AUTO_FREE json_t **objects = mem_new(lines.len + 1, sizeof(json_t *));
    json_auto_t *replacements = json_object(), *unkept = json_array();
    keep_fields(&(Keeping){&lines, objects, replacements, unkept}, fields, lookup, user);
    /* An object that is missing gets the password that the others share with it. */
    DOC_EACH(field, unkept) {
        json_t *manifest = objects[doc_int(field, "object")];
        const json_t *path = doc_get(field, "path");
        json_t *kept = json_object_get(replacements, doc_str(child_of(parent_of(manifest, path), last_step(path)), ""));
        if (kept)
            set_field(manifest, path, kept);
    }
    for (size_t i = 0; i < lines.len; i++) {
        if (objects[i])
            doc_write(out, objects[i]);
        else
            buf_append(out, lines.items[i]);
        buf_add_char(out, '\n');
        json_decref(objects[i]);
    }
}

StrList generated_describe(const json_t *fields)
{
    StrList texts = {0};
    DOC_EACH(field, fields) {
        AUTO(buf_drop) Buf path = {0};
        DOC_EACH(step, doc_get(field, "path")) {
            if (json_is_string(step))
                buf_printf(&path, "%s%s", path.len > 0 ? "." : "", json_string_value(step));
            else
                buf_printf(&path, "[%lld]", (long long)json_integer_value(step));
        }
        strlist_addf(&texts, "%s %s: %s", doc_str(field, "kind"), doc_str(field, "name"),
                     path.len > 0 ? buf_text(&path) : "the whole object");
    }
    return texts;
}
