/* How the command line reaches a shard, and shows that it may ask.
 *
 * A shard publishes a contact in its Lease: {"host", "address", "port", "key", and in a Pod "pod", "podNamespace"}.
 * Its metrics port is open to anyone, so a question carries a proof made from that key and the Application's uid.
 * Only somebody whom Kubernetes lets read both objects can make one, and nothing is written to ask. */
#pragma once

#include <jansson.h>

#include "base/hash.h"

#define CONTACT_EXPLAIN_PATH "/inspect/v1/explain"
#define CONTACT_DIFF_PATH "/inspect/v1/diff"
/* A proof names a time by the shard's own clock, the last renewal of its Lease, and is good for this long. */
enum { CONTACT_PROOF_LIFE_S = 15 * 60 };

/* For this process, which listens on that address and port. */
json_t *contact_new(const char *address, int port);
/* Whether it is on this machine, or in this Pod. */
bool contact_is_here(const json_t *contact);
/* "http://HOST:PORT", as seen from this machine. Released with free(). */
char *contact_url(const json_t *contact);
/* uid_hash is hash_fast of the Application's uid, with seed 0. */
Digest contact_proof(const json_t *contact, const char *path, uint64_t uid_hash, const char *time);
