#include "plan/pairs.h"

#include "diff/diff.h"
#include "io/jq.h"
#include "io/task.h"
#include "kube/discovery.h"
#include "model/app_view.h"
#include "plan/family.h"
#include "plan/generated.h"
#include "sync/plan.h"

/* Without a cluster to ask. */
#define CLUSTER_SCOPED                                                                                           \
    "APIService,CSIDriver,CSINode,CertificateSigningRequest,ClusterRole,ClusterRoleBinding,ClusterTrustBundle,"  \
    "CustomResourceDefinition,DeviceClass,FlowSchema,IPAddress,IngressClass,MutatingAdmissionPolicy,"            \
    "MutatingAdmissionPolicyBinding,MutatingWebhookConfiguration,Namespace,Node,PersistentVolume,PriorityClass," \
    "PriorityLevelConfiguration,ResourceSlice,RuntimeClass,ServiceCIDR,StorageClass,ValidatingAdmissionPolicy,"  \
    "ValidatingAdmissionPolicyBinding,ValidatingWebhookConfiguration,VolumeAttachment,VolumeAttributesClass,"    \
    "GatewayClass,VolumeSnapshotClass"

typedef struct {
    PlanContext *context;
    ChangeList *changes;
    json_t *scopes; /* by "group/Kind", what the rendered CRDs say */
} Pairing;

static void render_one(void *user, size_t index)
{
    Pairing *p = user;
    const Change *change = &p->changes->items[index / 2];
    PlanMember *member = index % 2 ? change->after : change->before;
    if (member)
        plan_member_render(p->context, member);
}

static void settle_generated(void *user, size_t index)
{
    Pairing *p = user;
    generated_settle(p->context, &p->changes->items[index]);
}

static void note_scopes(Pairing *p, const PlanMember *member)
{
    for (size_t i = 0; member && member->renders && i < json_array_size(member->sources); i++) {
        Str line;
        for (size_t at = 0; render_result_next(member->renders[i], &at, &line);) {
            json_auto_t *crd = str_contains(line, "\"CustomResourceDefinition\"") ? doc_load(line) : NULL;
            AUTO_FREE char *kind = text_printf("%s/%s", doc_str(crd, "spec.group"), doc_str(crd, "spec.names.kind"));
            if (crd && object_is_crd(crd))
                json_object_set(p->scopes, kind, doc_get(crd, "spec.scope"));
        }
    }
}

static bool is_namespaced(const Pairing *p, const json_t *object)
{
    AUTO_FREE char *group = str_dup(object_api_group(object));
    const char *kind = doc_str(object, "kind");
    KubeClient *cluster = p->context->in.cluster;
    const KubeResource *known = cluster ? kube_resource_known(cluster, group, NULL, kind) : NULL;
    AUTO_FREE char *key = text_printf("%s/%s", group, kind);
    if (known || json_object_get(p->scopes, key))
        return known ? known->namespaced : !text_is(doc_key_str(p->scopes, key), "Cluster");
    bool is_built_in = !*group || text_ends(group, ".k8s.io");
    return is_built_in ? !text_list_has(CLUSTER_SCOPED, kind)
                       : !text_starts(kind, "Cluster") || !kind[strlen("Cluster")];
}

static void place_in_namespace(const Pairing *p, const PlanMember *member, json_t *object)
{
    const char *ns = app_destination_namespace(member->app);
    if (is_namespaced(p, object)) {
        if (!*doc_str(object, "metadata.namespace"))
            doc_set_nonempty(object, "metadata.namespace", ns);
    } else if (doc_get(object, "metadata.namespace")) {
        doc_remove(object, "metadata.namespace");
        error_discard(tracking_stamp(&member->side->settings->tracking, object, member->instance, ns));
    }
}

/* places holds each pair's position, from 1. Of two objects with one name the last counts, as in the controller. */
static void add_side(const Pairing *p, Change *change, const PlanMember *member, json_t *places)
{
    ProjectCluster cluster = plan_destination(p->context, member->app);
    for (size_t i = 0; member->renders && i < json_array_size(member->sources); i++) {
        Str line;
        for (size_t at = 0; render_result_next(member->renders[i], &at, &line);) {
            json_t *object = arena_json_take(p->context->arena, doc_load(line));
            place_in_namespace(p, member, object);
            Pair pair = pair_of(p->context, cluster, object);
            if (hook_is_skipped(object) && member == change->before)
                continue;
            if (settings_excludes(member->side->settings, pair.group, pair.kind, cluster.server))
                continue;
            Pairs *list = hook_is(object) ? &change->hooks : &change->objects;
            AUTO_FREE char *key = text_printf("%d %s", hook_is(object), pair.id);
            if (!json_object_get(places, key) && !hook_is_skipped(object)) {
                vec_push(list, pair);
                json_object_set_new(places, key, json_integer((json_int_t)list->len));
            }
            size_t place = (size_t)json_integer_value(json_object_get(places, key));
            Pair *known = place > 0 && place <= list->len ? &list->items[place - 1] : NULL;
            if (known && member == change->before)
                known->before = object;
            else if (known)
                known->after = hook_is_skipped(object) ? known->before : object;
        }
    }
}

static Error *no_schema(void *user, const char *api_version, Schema **out)
{
    (void)user, (void)api_version;
    *out = NULL;
    return NULL;
}

/* A change to ignored fields alone starts no sync. */
static void find_differences(const PlanMember *member, Pairs *pairs)
{
    AUTO(differ_drop)
    Differ *differ =
        differ_new(member->side->settings, member->app, false, &(DiffLookups){.schema = no_schema, .jq = filter_run});
    for (size_t i = 0; i < pairs->len; i++) {
        Pair *pair = &pairs->items[i];
        if (!pair->before || !pair->after || json_equal(pair->before, pair->after))
            continue;
        json_auto_t *kept = NULL;
        pair->differs = error_discard(diff_keep_ignored(differ, pair->after, pair->before, &kept)) ||
                        !json_equal(kept, pair->before);
    }
}

static void find_empty_source(PlanContext *context, Change *change)
{
    const PlanMember *before = change->before, *after = change->after;
    bool has_any = false;
    for (size_t i = 0; i < change->objects.len; i++)
        has_any |= change->objects.items[i].after != NULL;
    DOC_EACH(source, after->sources) {
        const RenderResult *render = after->renders[source_index];
        bool was_empty = before && before->renders && source_index < json_array_size(before->sources) &&
                         before->renders[source_index]->count == 0;
        if (render->source_type == SOURCE_NONE || (has_any && (render->count > 0 || was_empty)))
            continue;
        SourceView view = source_view(source);
        change->empty_source =
            arena_printf(context->arena, "source %zu (%s)", source_index + 1, *view.chart ? view.chart : view.path);
        change->empty_source_is_plugin |= render->source_type == SOURCE_PLUGIN;
    }
}

static void pair_one(const Pairing *p, Change *change)
{
    const PlanMember *before = change->before, *after = change->after;
    const char *unknown = after && after->unknown ? after->unknown : before ? before->unknown : NULL;
    if (after && after->error) {
        change->error = after->error;
        return;
    }
    if (unknown) {
        plan_not_covered(p->context, change->key, "%s", unknown);
        return;
    }
    if (before && before->error && !p->context->in.cluster)
        plan_not_covered(p->context, change->key, "what it has now is unknown, as the base does not render: %s",
                         before->error);
    json_auto_t *places = json_object();
    if (before)
        add_side(p, change, before, places);
    if (!after)
        return;
    add_side(p, change, after, places);
    find_differences(after, &change->objects);
    find_differences(after, &change->hooks);
    find_empty_source(p->context, change);
}

Error *pairs_make(PlanContext *context, ChangeList *changes)
{
    Pairing p = {context, changes, arena_json_take(context->arena, json_object())};
    TRY(task_each(2 * changes->len, PLAN_TASKS, render_one, &p));
    TRY(task_each(changes->len, PLAN_TASKS, settle_generated, &p));
    for (size_t i = 0; i < changes->len; i++) {
        note_scopes(&p, changes->items[i].before);
        note_scopes(&p, changes->items[i].after);
    }
    for (size_t i = 0; i < changes->len; i++)
        pair_one(&p, &changes->items[i]);
    return NULL;
}
