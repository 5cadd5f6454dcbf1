/* Serves POST /api/webhook. A payload only says which repository to ask again: see docs/webhook.md.
 * Thread: the loop's only. */
#pragma once

#include "kube/client.h"

typedef struct Webhook Webhook;

/* address is HOST:PORT. The client is borrowed. */
MUST_USE Error *webhook_start(KubeClient *client, const char *address, bool allow_unsigned, Webhook **out);
void webhook_drop(Webhook **handle);
