#include "render/manifests.h"

#include "base/doc.h"
#include "base/yaml.h"
#include "io/pool.h"
#include "model/tracking.h"

static Error *check_shape(const json_t *document)
{
    if (!json_is_object(document))
        return error_new(ERR_INVALID, "expected a Kubernetes object, found %s",
                         json_is_array(document) ? "a list" : "a single value");
    if (text_empty(doc_str(document, "kind")))
        return error_new(ERR_INVALID, "Object 'Kind' is missing");
    return NULL;
}

static Error *add_object(Manifests *manifests, json_t *object)
{
    const json_t *stamp = manifests->stamp;
    if (text_empty(doc_str(object, "apiVersion")) && doc_get(object, "metadata"))
        return error_new(ERR_INVALID, "%s %s has no apiVersion", doc_str(object, "kind"),
                         doc_str(object, "metadata.name"));
    if (stamp) {
        Tracking tracking = {tracking_method_parse(doc_str(stamp, "method")), doc_str(stamp, "labelKey"),
                             doc_str(stamp, "installationID")};
        Error *err = tracking_stamp(&tracking, object, doc_str(stamp, "instance"), doc_str(stamp, "namespace"));
        if (err)
            return error_wrap(err, "%s %s", doc_str(object, "kind"), doc_str(object, "metadata.name"));
    }
    doc_write(&manifests->text, object);
    buf_add_char(&manifests->text, '\n');
    if (manifests->text.len > RENDER_MAX_BYTES)
        return error_new(ERR_TOO_LARGE, "the manifests exceed the limit of %d MiB", RENDER_MAX_BYTES >> 20);
    return NULL;
}

static Error *add_flattened(Manifests *manifests, json_t *document)
{
    const json_t *items = json_object_get(document, "items");
    if (json_is_null(items) && !json_object_get(document, "spec") && !json_object_get(document, "status"))
        return NULL;
    if (!json_is_array(items))
        return add_object(manifests, document);
    DOC_EACH(item, items) {
        TRY(error_wrap(check_shape(item), "items[%zu]", item_index));
        TRY(error_wrap(add_object(manifests, item), "items[%zu]", item_index));
    }
    return NULL;
}

Error *manifests_add(Manifests *manifests, json_t *document)
{
    TRY(check_shape(document));
    Error *err = add_flattened(manifests, document);
    manifests->rejected = err != NULL;
    manifests->documents += !err;
    return err;
}

static Error *add_document(void *user, json_t *document, size_t line)
{
    return error_wrap(manifests_add(user, document), "line %zu", line);
}

Error *manifests_add_stream(Manifests *manifests, Str text)
{
    return yamldoc_each(text, add_document, manifests);
}

typedef struct {
    Manifests *manifests;
    Str text;
} Parse;

static Error *parse_stream(void *user)
{
    const Parse *parse = user;
    return manifests_add_stream(parse->manifests, parse->text);
}

Error *manifests_add_output(Manifests *manifests, const char *tool, Str text)
{
    Parse parse = {manifests, text};
    return error_wrap(pool_run(parse_stream, &parse), "output of %s", tool);
}
