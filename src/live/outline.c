#include "live/outline.h"

#include "base/doc.h"
#include "diff/apply.h"
#include "kube/skim.h"
#include "sync/hook.h"

#define PARTIAL_MARK "$outline"

/* A tree of the members to keep: true keeps a value whole, and a list is filtered item by item. */
static const char shape_text[] =
    "{\"apiVersion\":true,\"kind\":true,\"metadata\":true,\"spec\":{\"group\":true,\"names\":{\"kind\":true},"
    "\"containers\":{\"image\":true},\"template\":{\"spec\":{\"containers\":{\"image\":true}}},"
    "\"jobTemplate\":{\"spec\":{\"template\":{\"spec\":{\"containers\":{\"image\":true}}}}}}}";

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
        if (!inner || (!is_map && !str_starts(member, "{")))
            continue;
        buf_add(out, count++ ? "," : "");
        if (is_map)
            buf_printf(out, "\"" STR_FMT "\":", STR_ARG(key));
        write_filtered(out, member, inner);
    }
    buf_add_char(out, is_map ? '}' : ']');
}

static Error *outline_of(Str text, size_t id, json_t **out)
{
    static json_t *shape;
    shape = shape ? shape : doc_load(str_of(shape_text));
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
    return outline_of(text, id, out);
}

Error *outline_of_live(Str text, json_t **out, bool *has_last_applied)
{
    AUTO(buf_drop) Buf stripped = {0};
    skim_strip_managed_fields(text, &stripped);
    TRY(outline_of(buf_view(&stripped), 0, out));
    if (has_last_applied)
        *has_last_applied = doc_annotation(*out, LAST_APPLIED_ANNOTATION) != NULL;
    if (outline_is_partial(*out, NULL))
        json_object_del(doc_get(*out, "metadata.annotations"), LAST_APPLIED_ANNOTATION);
    return NULL;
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
