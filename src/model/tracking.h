/* The marks that tie an object to an Application: Argo CD's tracking annotation and instance label. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/str.h"

#define TRACKING_ID_ANNOTATION "argocd.argoproj.io/tracking-id"
#define INSTALLATION_ID_ANNOTATION "argocd.argoproj.io/installation-id"
#define DEFAULT_INSTANCE_LABEL "app.kubernetes.io/instance"

typedef enum { TRACK_ANNOTATION, TRACK_ANNOTATION_AND_LABEL, TRACK_LABEL } TrackingMethod;

/* The strings are borrowed and never NULL. */
typedef struct {
    TrackingMethod method;
    const char *label_key;
    const char *installation_id; /* "" when there is none */
} Tracking;

/* What an object carries; an absent mark is empty. */
typedef struct {
    Str id;              /* TRACKING_ID_ANNOTATION */
    Str installation_id; /* INSTALLATION_ID_ANNOTATION */
    Str label;           /* the label named by Tracking.label_key */
} TrackingMarks;

/* <instance>:<group>/<kind>:<namespace>/<name>, as views into the parsed text. */
typedef struct {
    Str instance, group, kind, namespace, name;
} TrackingId;

/* An empty or unknown name means TRACK_ANNOTATION. */
TrackingMethod tracking_method_parse(const char *name);
const char *tracking_method_name(TrackingMethod method);

/* False for a malformed id. */
bool tracking_id_parse(Str text, TrackingId *out);

/* The instance name of the owning Application, as a view into the marks or the object; empty when untracked. */
Str tracking_owner(const Tracking *tracking, TrackingMarks marks);
Str tracking_object_owner(const Tracking *tracking, const json_t *object);

/* False when a live object's id names another object, as after an operator copied annotations. Such an object is
 * never pruned. */
bool tracking_is_self_reference(const Tracking *tracking, const json_t *live);

/* Marks a target as belonging to instance. default_namespace goes into the id of an object that names none. A CRD is
 * left as it is. Fails when labels or annotations are not maps of strings. */
MUST_USE Error *tracking_stamp(const Tracking *tracking, json_t *object, const char *instance,
                               const char *default_namespace);

/* The group of an object's apiVersion, as a view into it; empty for the core group. */
Str object_api_group(const json_t *object);
bool object_is_kind(const json_t *object, const char *group, const char *kind);
