/* Follows one collection: a paged list, then a watch that resumes, and lists again when it must. It retries for ever.
 * It keeps only each object's name, uid and resourceVersion.
 * Thread:    the loop thread only.
 * Ownership: spec is copied, and the client is referenced.
 * Callbacks: never from inside kube_informer_start. They borrow their arguments and must not wait.
 * Cancel:    kube_informer_drop, which a callback may call; none is called after it. */
#pragma once

#include "kube/client.h"

typedef struct {
    bool deleted;
    const char *ns, *name, *uid, *resource_version; /* ns is "" for a cluster-scoped object */
    /* The object as JSON, with apiVersion and kind. For a deletion that happened while the watch was down, it has
     * only those and the metadata above. */
    Str text;
} KubeEvent;

typedef struct {
    const char *api_version, *kind, *plural;
    const char *ns; /* NULL or empty: all namespaces */
    const char *label_selector, *field_selector;
    /* An object is new, changed or gone. One that a repeated list shows unchanged is not reported again; one that was
     * replaced meanwhile is reported as deleted, then as new. */
    void (*on_event)(void *user, const KubeEvent *event);
    /* Optional. A list has ended, and all its events have been delivered. */
    void (*on_listed)(void *user);
    /* Optional. An attempt failed; or, with NULL, the watch works again. Without it, failures are logged. */
    void (*on_error)(void *user, const Error *err);
    void *user;
    /* Optional. A list begins. What it delivers is the truth, though after etcd was restored from a backup its
     * resourceVersions are lower than those seen before. */
    void (*on_listing)(void *user);
} KubeInformerSpec;

typedef struct KubeInformer KubeInformer;
KubeInformer *kube_informer_start(KubeClient *client, const KubeInformerSpec *spec);
void kube_informer_drop(KubeInformer **informer);

/* Until the first list has ended, or an attempt at it has failed, which is the error. Waits. */
MUST_USE Error *kube_informer_wait(KubeInformer *informer);

/* One paged list with no watch: on_event is called for each object as it arrives. Waits. */
MUST_USE Error *kube_list(KubeClient *client, const KubeInformerSpec *spec);
