#include "fleet/app_lease.h"

#include "model/app_view.h"
#include "shard/lease.h"

json_t *app_lease_new(const char *name, const json_t *app, const char *role, const char *annotation,
                      const json_t *content)
{
    AUTO_FREE char *text = doc_dump(content);
    return json_pack("{s:s,s:s,s:{s:s,s:{s:s,s:s},s:{s:o,s:o,s:s}}}", "apiVersion", LEASE_API, "kind", "Lease",
                     "metadata", "name", name, "labels", "app.kubernetes.io/managed-by", "flotilla", APP_LEASE_LABEL,
                     role, "annotations", FORMAT_ANNOTATION, json_sprintf("%d", APP_LEASE_FORMAT),
                     APP_LEASE_APPLICATION, json_sprintf("%s/%s", app_namespace(app), app_name(app)), annotation, text);
}

Error *app_lease_write(KubeClient *client, const AppLeaseWrite *write, json_t **out)
{
    json_t *lease = write->lease;
    if (!write->version && !lease)
        return NULL;
    json_auto_t *options = json_object();
    if (write->version)
        doc_set_str(lease ? lease : options, lease ? "metadata.resourceVersion" : "preconditions.resourceVersion",
                    write->version);
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, LEASE_API, "leases", write->ns, write->version ? write->name : NULL);
    KubeRequest request = {!lease           ? "DELETE"
                           : write->version ? "PATCH"
                                            : "POST",
                           buf_text(&path),
                           lease && write->version ? KUBE_MERGE_PATCH : KUBE_JSON,
                           .json = lease ? lease : options,
                           .guard = write->guard,
                           .guard_user = write->guard_user};
    Error *err = kube_call(client, &request, lease ? out : NULL);
    if (error_is(err, ERR_NOT_FOUND) && !lease)
        error_drop(&err);
    return error_wrap(err, "writing Lease %s", write->name);
}
