#include "shard/lease.h"

#include "base/doc.h"

#define TABLE_ANNOTATION "flotilla/table"

LeaseState lease_state_of(const json_t *object)
{
    LeaseState lease = {
        .exists = true,
        .uid = word_of(doc_str(object, "metadata.uid")),
        .version = word_of(doc_str(object, "metadata.resourceVersion")),
        .holder = word_of(doc_str(object, "spec.holderIdentity")),
        .duration_ms = (int32_t)doc_int(object, "spec.leaseDurationSeconds") * SECOND_MS,
        .table = doc_annotation(object, TABLE_ANNOTATION),
    };
    if (!str_to_int(str_of(doc_annotation(object, FORMAT_ANNOTATION)), &lease.format))
        lease.format = 0;
    return lease;
}

KubeInformerSpec lease_informer_spec(const char *ns)
{
    return (KubeInformerSpec){.api_version = LEASE_API, .kind = "Lease", .plural = "leases", .ns = ns};
}

static json_t *written_fields(const MemberSpec *self, const LeaseRequest *request)
{
    json_t *lease = json_pack("{s:s,s:s}", "apiVersion", LEASE_API, "kind", "Lease");
    doc_set_str(lease, "metadata.name", request->name.text);
    doc_set_nonempty(lease, "metadata.resourceVersion", request->version.text);
    json_object_set_new(doc_ensure(lease, "metadata.labels"), "app.kubernetes.io/managed-by", json_string("flotilla"));
    json_t *annotations = doc_ensure(lease, "metadata.annotations");
    json_object_set_new(annotations, FORMAT_ANNOTATION, json_sprintf("%d", SHARD_FORMAT));
    if (request->table) {
        json_object_set_new(annotations, TABLE_ANNOTATION, json_string(request->table));
        return lease;
    }
    if (self->contact)
        json_object_set_new(annotations, CONTACT_ANNOTATION, json_string(self->contact));
    doc_set_str(lease, "spec.holderIdentity", self->holder.text);
    doc_set_take(lease, "spec.leaseDurationSeconds", json_integer((self->lease_ms + SECOND_MS - 1) / SECOND_MS));
    /* It makes each renewal a change, and tells people how fresh the Lease is. No shard reads it. */
    doc_set_str(lease, "spec.renewTime", time_format_micro(clock_wall_ms()).text);
    return lease;
}

static json_t *body_of(const MemberSpec *self, const LeaseRequest *request)
{
    if (request->verb == LEASE_GET)
        return NULL;
    if (request->verb != LEASE_DELETE)
        return written_fields(self, request);
    json_t *options = json_pack("{s:s,s:s}", "apiVersion", "v1", "kind", "DeleteOptions");
    doc_set_nonempty(options, "preconditions.uid", request->uid.text);
    doc_set_nonempty(options, "preconditions.resourceVersion", request->version.text);
    return options;
}

Error *lease_send(KubeClient *client, const char *ns, const MemberSpec *self, const LeaseRequest *request, json_t **out)
{
    /* Not PUT, which would bring a deleted Lease back whatever its resourceVersion. */
    static const char *const methods[] = {
        [LEASE_GET] = "GET", [LEASE_CREATE] = "POST", [LEASE_UPDATE] = "PATCH", [LEASE_DELETE] = "DELETE"};
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, LEASE_API, "leases", ns, request->verb == LEASE_CREATE ? NULL : request->name.text);
    json_auto_t *body = body_of(self, request);
    KubeRequest call = {
        .method = methods[request->verb],
        .path = buf_text(&path),
        .content_type = request->verb == LEASE_UPDATE ? KUBE_MERGE_PATCH : KUBE_JSON,
        .json = body,
        .urgent = true,
        .timeout_ms = self->lease_ms * 3 / 10, /* leaves time for a second try before the shard must stop */
    };
    TRY(kube_call(client, &call, out));
    /* A finalizer has kept it, so its holder can still renew. */
    if (request->verb == LEASE_DELETE && !doc_is_empty(doc_get(*out, "metadata.finalizers"))) {
        json_decref(MOVE(*out));
        return error_new(ERR_FAILED, "Lease %s/%s cannot be deleted: remove its finalizers", ns, request->name.text);
    }
    return NULL;
}
