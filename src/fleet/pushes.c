#include "fleet/pushes.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/hash.h"
#include "base/log.h"
#include "repo/url.h"
#include "shard/lease.h"

#define LEASE_NAME "flotilla-pushes"
#define GROUP_PREFIX "flotilla/push-"
enum { GROUP_COUNT = 256, PUSHES_FORMAT = 1, VALUE_BYTES = 8 };

struct Pushes {
    KubeInformer *informer;
    json_t *annotations;
    void (*on_push)(void *user, unsigned group);
    void *user;
};

unsigned push_group_of(const char *url)
{
    AUTO_FREE char *address = url_address(url);
    return (unsigned)(hash_fast(str_of(address), 0) % GROUP_COUNT);
}

static void on_event(void *user, const KubeEvent *event)
{
    Pushes *pushes = user;
    json_auto_t *lease = event->deleted ? NULL : doc_load(event->text), *before = pushes->annotations;
    pushes->annotations = json_incref(doc_get(lease, "metadata.annotations"));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(pushes->annotations, key, value) {
        int64_t group = 0;
        if (text_starts(key, GROUP_PREFIX) && str_to_int(str_of(key + strlen(GROUP_PREFIX)), &group) &&
            !json_equal(value, json_object_get(before, key)))
            pushes->on_push(pushes->user, (unsigned)group);
    }
}

/* The shard reports it, with the Role that is missing. */
static void on_error(void *user, const Error *err)
{
    (void)user;
    if (err)
        log_debug("watching Lease " LEASE_NAME ": %s", err->message);
}

Pushes *pushes_start(KubeClient *client, void (*on_push)(void *user, unsigned group), void *user)
{
    Pushes *pushes = NEW(Pushes);
    KubeInformerSpec spec = lease_informer_spec(kube_client_namespace(client));
    spec.field_selector = "metadata.name=" LEASE_NAME;
    spec.on_event = on_event;
    spec.on_error = on_error;
    spec.user = pushes;
    *pushes = (Pushes){kube_informer_start(client, &spec), .on_push = on_push, .user = user};
    return pushes;
}

void pushes_drop(Pushes **handle)
{
    if (!*handle)
        return;
    kube_informer_drop(&(*handle)->informer);
    json_decref((*handle)->annotations);
    mem_drop(handle);
}

Error *pushes_announce(KubeClient *client, const StrList *urls)
{
    json_auto_t *lease = json_pack("{s:s,s:s,s:{s:s,s:{s:s},s:{s:o}}}", "apiVersion", LEASE_API, "kind", "Lease",
                                   "metadata", "name", LEASE_NAME, "labels", "app.kubernetes.io/managed-by", "flotilla",
                                   "annotations", FORMAT_ANNOTATION, json_sprintf("%d", PUSHES_FORMAT));
    AUTO_FREE char *value = random_hex(VALUE_BYTES);
    for (size_t i = 0; i < urls->len; i++) {
        AUTO_FREE char *key = text_printf(GROUP_PREFIX "%u", push_group_of(urls->items[i]));
        json_object_set_new(doc_get(lease, "metadata.annotations"), key, json_string(value));
    }
    AUTO(buf_drop) Buf path = {0}, collection = {0};
    kube_path(&path, LEASE_API, "leases", kube_client_namespace(client), LEASE_NAME);
    kube_path(&collection, LEASE_API, "leases", kube_client_namespace(client), NULL);
    KubeRequest patch = {"PATCH", buf_text(&path), KUBE_MERGE_PATCH, .json = lease};
    Error *err = kube_send(client, &patch, NULL);
    if (error_is(err, ERR_NOT_FOUND)) {
        error_drop(&err);
        err = kube_send(client, &(KubeRequest){"POST", buf_text(&collection), .json = lease}, NULL);
    }
    /* Another request has just made it. */
    if (error_is(err, ERR_CONFLICT)) {
        error_drop(&err);
        err = kube_send(client, &patch, NULL);
    }
    return error_wrap(err, "writing Lease " LEASE_NAME);
}
