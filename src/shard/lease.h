/* The shards' Leases and the table's, as Kubernetes objects. */
#pragma once

#include "kube/informer.h"
#include "shard/member.h"

#define LEASE_API "coordination.k8s.io/v1"
/* On a shard's Lease: see shard/contact.h. */
#define FORMAT_ANNOTATION "flotilla/format"
#define CONTACT_ANNOTATION "flotilla/contact"

/* The result borrows from object. */
LeaseState lease_state_of(const json_t *object);

/* For the Leases of a namespace, which is borrowed. */
KubeInformerSpec lease_informer_spec(const char *ns);

/* Sends a Member's request once, ahead of other traffic. *out is the server's reply. Waits. */
MUST_USE Error *lease_send(KubeClient *client, const char *ns, const MemberSpec *self, const LeaseRequest *request,
                           json_t **out);
