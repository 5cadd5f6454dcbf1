#include "fleet/holds.h"

#include "fleet/app_lease.h"
#include "shard/lease.h"

#define HOLD_ANNOTATION "flotilla/hold"
#define HOLD_ROLE "hold"

void stored_hold_drop(StoredHold *stored)
{
    json_decref(MOVE(stored->hold));
    mem_drop(&stored->version);
}

json_t *hold_of_lease(const json_t *lease)
{
    int64_t format = 0;
    str_to_int(str_of(doc_annotation(lease, FORMAT_ANNOTATION)), &format);
    json_auto_t *hold = format <= APP_LEASE_FORMAT ? doc_load(str_of(doc_annotation(lease, HOLD_ANNOTATION))) : NULL;
    return json_is_object(hold) ? MOVE(hold) : json_object();
}

static void take_in(StoredHold *stored, const json_t *lease)
{
    stored_hold_drop(stored);
    if (lease)
        *stored = (StoredHold){hold_of_lease(lease), text_dup(doc_str(lease, "metadata.resourceVersion"))};
}

char *hold_lease_name(const json_t *app)
{
    return text_printf(HOLD_PREFIX "%s", doc_str(app, "metadata.uid"));
}

Error *holds_read(KubeClient *client, const char *ns, const json_t *app, StoredHold *out)
{
    AUTO_FREE char *name = hold_lease_name(app);
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, LEASE_API, "leases", ns, name);
    json_auto_t *lease = NULL;
    AUTO(error_drop) Error *err = kube_get(client, buf_text(&path), &lease);
    if (err && err->kind != ERR_NOT_FOUND)
        return error_wrap(MOVE(err), "reading Lease %s", name);
    take_in(out, lease);
    return NULL;
}

Error *holds_list(KubeClient *client, const char *ns, json_t **out)
{
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, LEASE_API, "leases", ns, NULL);
    kube_query(&path, "labelSelector", APP_LEASE_LABEL "=" HOLD_ROLE);
    json_auto_t *list = NULL;
    TRY(error_wrap(kube_get(client, buf_text(&path), &list), "listing the holds in namespace %s", ns));
    *out = json_object();
    DOC_EACH(lease, doc_get(list, "items"))
        if (text_starts(doc_str(lease, "metadata.name"), HOLD_PREFIX))
            json_object_set_new(*out, doc_str(lease, "metadata.name") + strlen(HOLD_PREFIX), hold_of_lease(lease));
    return NULL;
}

Error *holds_replace(KubeClient *client, const char *ns, const json_t *app, StoredHold *stored, const json_t *hold,
                     KubeGuard *guard, void *user)
{
    AUTO_FREE char *name = hold_lease_name(app);
    json_auto_t *lease = hold ? app_lease_new(name, app, HOLD_ROLE, HOLD_ANNOTATION, hold) : NULL, *written = NULL;
    Error *err = app_lease_write(client, &(AppLeaseWrite){ns, name, stored->version, lease, guard, user}, &written);
    if (error_is(err, ERR_NOT_FOUND) && stored->version)
        err->kind = ERR_CONFLICT;
    if (!err)
        take_in(stored, written);
    return err;
}
