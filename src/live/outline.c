#include "live/outline.h"

#include "base/doc.h"
#include "base/hash.h"
#include "diff/apply.h"
#include "health/health.h"
#include "kube/skim.h"
#include "sync/hook.h"

#define PARTIAL_MARK "$outline"

#define CONTAINERS "\"containers\":{\"image\":true}"
#define TEMPLATE "\"template\":{\"spec\":{" CONTAINERS "}}"

/* A shape is a tree of the members to keep. true keeps a value whole, "*" stands for the members that are not named,
 * and a list is filtered item by item. */
#define SHAPE(metadata)                                                                            \
    "{\"apiVersion\":true,\"kind\":true,\"roleRef\":true,\"subjects\":true,\"metadata\":" metadata \
    ",\"spec\":{\"group\":true,\"names\":{\"kind\":true}," CONTAINERS "," TEMPLATE                 \
    ",\"jobTemplate\":{\"spec\":{" TEMPLATE "}}}}"
#define LIVE_METADATA \
    "{\"*\":true,\"managedFields\":false,\"annotations\":{\"*\":true,\"" LAST_APPLIED_ANNOTATION "\":false}}"

static void write_filtered(Buf *out, Str value, const json_t *shape)
{
    bool is_map = str_starts(value, "{");
    if (!json_is_object(shape) || (!is_map && !str_starts(value, "["))) {
        buf_append(out, value);
        return;
    }
    buf_add_char(out, *value.ptr);
    size_t count = 0;
    Str key, member;
    for (Skim skim = skim_open(value); skim_next(&skim, &key, &member);) {
        const json_t *inner = is_map ? json_object_getn(shape, key.ptr, key.len) : shape;
        inner = inner ? inner : json_object_get(shape, "*");
        if (!inner || json_is_false(inner) || (!is_map && !str_starts(member, "{")))
            continue;
        buf_add(out, count++ ? "," : "");
        if (is_map)
            buf_printf(out, "\"" STR_FMT "\":", STR_ARG(key));
        write_filtered(out, member, inner);
    }
    buf_add_char(out, is_map ? '}' : ']');
}

static Error *outline_of(Str text, const json_t *shape, size_t id, json_t **out)
{
    AUTO(buf_drop) Buf kept = {0};
    write_filtered(&kept, str_trim(text), shape);
    json_auto_t *outline = NULL;
    TRY(doc_parse(buf_view(&kept), &outline));
    if (!json_is_object(outline))
        return json_is_null(outline) ? NULL : error_new(ERR_INVALID, "a manifest is not an object");
    if (hook_is(outline))
        return doc_parse(text, out);
    json_object_set_new(outline, PARTIAL_MARK, json_integer((json_int_t)id));
    *out = MOVE(outline);
    return NULL;
}

Error *outline_of_manifest(Str text, size_t id, json_t **out)
{
    static json_t *shape;
    shape = shape ? shape : doc_load(STR(SHAPE("true")));
    return outline_of(text, shape, id, out);
}

Error *outline_of_live(Str text, json_t **out)
{
    static json_t *shape;
    shape = shape ? shape : doc_load(STR(SHAPE(LIVE_METADATA)));
    TRY(outline_of(text, shape, 0, out));
    if (*out)
        doc_remove(*out, "metadata.managedFields");
    return NULL;
}

Error *outline_for_health(const Settings *settings, Str text, json_t **out)
{
    static const char group[] = "apiextensions.k8s.io", kind[] = "CustomResourceDefinition";
    if (!str_is(skim_plain(skim_get(text, "kind")), kind) ||
        !str_starts(skim_plain(skim_get(text, "apiVersion")), group) || health_has_script(settings, group, kind))
        return doc_parse(text, out);
    json_auto_t *shape = json_pack("{sbs{sbs{sbsb}}}", "*", 1, "spec", "*", 1, "versions", "*", 1, "schema", 0);
    AUTO(buf_drop) Buf kept = {0};
    write_filtered(&kept, str_trim(text), shape);
    return doc_parse(buf_view(&kept), out);
}

static uint64_t hash_managers(Str entries, uint64_t hash)
{
    Str entry;
    for (Skim skim = skim_open(entries); skim_next(&skim, NULL, &entry);)
        if (!str_is(skim_plain(skim_get(entry, "subresource")), "status"))
            hash = hash_fast(entry, hash);
    return hash;
}

static uint64_t hash_members(Str map, bool is_metadata, uint64_t hash)
{
    Str key, value;
    for (Skim skim = skim_open(map); skim_next(&skim, &key, &value);) {
        if (is_metadata && str_is(key, "managedFields"))
            hash = hash_managers(value, hash);
        else if (!is_metadata && str_is(key, "metadata"))
            hash = hash_members(value, true, hash);
        else if (!str_is(key, is_metadata ? "resourceVersion" : "status"))
            hash = hash_fast(value, hash_fast(key, hash));
    }
    return hash;
}

uint64_t outline_hash_without_status(Str text)
{
    return hash_members(str_trim(text), false, 0);
}

bool outline_is_partial(const json_t *object, size_t *id)
{
    const json_t *mark = json_object_get(object, PARTIAL_MARK);
    if (id)
        *id = (size_t)json_integer_value(mark);
    return mark != NULL;
}

Error *outline_expand(const json_t *outline, Str text, json_t **out)
{
    if (!outline_is_partial(outline, NULL)) {
        *out = json_incref((json_t *)outline);
        return NULL;
    }
    if (text.len == 0)
        return error_new(ERR_FAILED, "only the outline of %s %s is at hand", doc_str(outline, "kind"),
                         doc_str(outline, "metadata.name"));
    TRY(doc_parse(text, out));
    doc_set_take(*out, "metadata", json_incref(doc_get(outline, "metadata")));
    return NULL;
}
