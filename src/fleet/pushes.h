/* Tells every shard that a repository was pushed to, with one write.
 *
 * Repositories fall into 256 groups by their address. The Lease flotilla-pushes has an annotation for each group that
 * was ever pushed to, and each push gives it a new random value. So writers never conflict, and a shard whose watch
 * broke still sees what it missed. Thread: the loop's only. */
#pragma once

#include "kube/client.h"

typedef struct Pushes Pushes;

/* The same for every spelling of a URL. */
unsigned push_group_of(const char *url);

/* The client is borrowed. on_push must not wait. */
Pushes *pushes_start(KubeClient *client, void (*on_push)(void *user, unsigned group), void *user);
void pushes_drop(Pushes **handle);

/* Waits. */
MUST_USE Error *pushes_announce(KubeClient *client, const StrList *urls);
