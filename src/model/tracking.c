#include "model/tracking.h"

#include <ctype.h>

#include "base/doc.h"

enum { MAX_LABEL_LENGTH = 63 };

/* The one label key that Argo CD also writes into Pod templates. */
#define LEGACY_INSTANCE_LABEL "applications.argoproj.io/app-name"

static const char *const method_names[] = {
    [TRACK_ANNOTATION] = "annotation",
    [TRACK_ANNOTATION_AND_LABEL] = "annotation+label",
    [TRACK_LABEL] = "label",
};

TrackingMethod tracking_method_parse(const char *name)
{
    for (size_t i = 0; i < COUNT(method_names); i++)
        if (text_is(name, method_names[i]))
            return (TrackingMethod)i;
    return TRACK_ANNOTATION;
}

const char *tracking_method_name(TrackingMethod method)
{
    return method_names[method];
}

static bool cut_at_only_slash(Str text, Str *before, Str *after)
{
    return str_cut(text, '/', before, after) && !str_contains(*after, "/");
}

bool tracking_id_parse(Str text, TrackingId *out)
{
    TrackingId id = {0};
    Str rest, type, place;
    if (!str_cut(text, ':', &id.instance, &rest) || !str_cut(rest, ':', &type, &place) ||
        !cut_at_only_slash(type, &id.group, &id.kind) || !cut_at_only_slash(place, &id.namespace, &id.name))
        return false;
    *out = id;
    return true;
}

static TrackingMarks tracking_marks(const Tracking *tracking, const json_t *object)
{
    return (TrackingMarks){
        .id = str_of(doc_annotation(object, TRACKING_ID_ANNOTATION)),
        .installation_id = str_of(doc_annotation(object, INSTALLATION_ID_ANNOTATION)),
        .label = str_of(doc_label(object, tracking->label_key)),
    };
}

static bool id_of_this_installation(const Tracking *tracking, TrackingMarks marks, TrackingId *out)
{
    return str_is(marks.installation_id, tracking->installation_id) && tracking_id_parse(marks.id, out);
}

Str tracking_owner(const Tracking *tracking, TrackingMarks marks)
{
    if (tracking->method == TRACK_LABEL)
        return marks.label;
    TrackingId id;
    return id_of_this_installation(tracking, marks, &id) ? id.instance : STR("");
}

Str tracking_object_owner(const Tracking *tracking, const json_t *object)
{
    return tracking_owner(tracking, tracking_marks(tracking, object));
}

Str object_api_group(const json_t *object)
{
    Str group, version;
    return str_cut(str_of(doc_str(object, "apiVersion")), '/', &group, &version) ? group : STR("");
}

bool object_is_kind(const json_t *object, const char *group, const char *kind)
{
    return doc_is(object, "kind", kind) && str_is(object_api_group(object), group);
}

bool tracking_is_self_reference(const Tracking *tracking, const json_t *live)
{
    TrackingId id;
    if (tracking->method == TRACK_LABEL || !id_of_this_installation(tracking, tracking_marks(tracking, live), &id))
        return true;
    const char *namespace = doc_str(live, "metadata.namespace");
    return str_eq(id.group, object_api_group(live)) && str_is(id.kind, doc_str(live, "kind")) &&
           str_is(id.name, doc_str(live, "metadata.name")) && (!*namespace || str_is(id.namespace, namespace));
}

static Error *check_string_map(const json_t *object, const char *path)
{
    json_t *map = doc_get(object, path);
    if (map && !json_is_object(map))
        return error_new(ERR_INVALID, "%s must be a map", path);
    const char *key;
    json_t *value;
    json_object_foreach(map, key, value) {
        if (!json_is_string(value))
            return error_new(ERR_INVALID, "%s: the value of \"%s\" must be a string; put it in quotes", path, key);
    }
    return NULL;
}

static bool has_pod_template(const json_t *object)
{
    static const char *const workloads[] = {"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"};
    for (size_t i = 0; i < COUNT(workloads); i++)
        if (object_is_kind(object, "apps", workloads[i]))
            return true;
    return object_is_kind(object, "batch", "Job");
}

static Error *stamp_label(json_t *object, const char *key, Str value)
{
    TRY(check_string_map(object, "metadata.labels"));
    json_object_set_new(doc_ensure(object, "metadata.labels"), key, doc_string(value));
    if (text_is(key, LEGACY_INSTANCE_LABEL) && has_pod_template(object))
        json_object_set_new(doc_ensure(object, "spec.template.metadata.labels"), key, doc_string(value));
    return NULL;
}

static Error *stamp_id(const Tracking *tracking, json_t *object, const char *instance, const char *default_namespace)
{
    TRY(check_string_map(object, "metadata.annotations"));
    const char *namespace = doc_str(object, "metadata.namespace");
    Str group = object_api_group(object);
    AUTO_FREE char *id = text_printf("%s:" STR_FMT "/%s:%s/%s", instance, STR_ARG(group), doc_str(object, "kind"),
                                     *namespace ? namespace : default_namespace, doc_str(object, "metadata.name"));
    json_t *annotations = doc_ensure(object, "metadata.annotations");
    json_object_set_new(annotations, TRACKING_ID_ANNOTATION, doc_string(str_of(id)));
    if (*tracking->installation_id)
        json_object_set_new(annotations, INSTALLATION_ID_ANNOTATION, doc_string(str_of(tracking->installation_id)));
    else
        json_object_del(annotations, INSTALLATION_ID_ANNOTATION);
    return NULL;
}

Error *tracking_stamp(const Tracking *tracking, json_t *object, const char *instance, const char *default_namespace)
{
    if (object_is_kind(object, "apiextensions.k8s.io", "CustomResourceDefinition"))
        return NULL;
    Str label = str_of(instance);
    if (tracking->method == TRACK_LABEL)
        return stamp_label(object, tracking->label_key, label);
    TRY(stamp_id(tracking, object, instance, default_namespace ? default_namespace : ""));
    if (tracking->method == TRACK_ANNOTATION)
        return NULL;
    if (label.len > MAX_LABEL_LENGTH) {
        label.len = MAX_LABEL_LENGTH;
        while (label.len > 0 && !isalnum((unsigned char)label.ptr[label.len - 1]))
            label.len--;
    }
    return stamp_label(object, tracking->label_key, label);
}
