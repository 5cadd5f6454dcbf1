/* The port on which the agents of Jobs call back. Thread: the loop's only. */
#pragma once

#include "io/task.h"
#include "plugin/link.h"

typedef struct Callback Callback;

/* address is HOST:PORT as Pods reach it. An empty host is our own address on the route to api_server, which is a URL,
 * and port 0 is a free one; an empty address is both. Waits. */
MUST_USE Error *callback_listen(const char *address, const char *api_server, Callback **out);
/* Drop the invitations first. */
void callback_drop(Callback **callback);
const char *callback_address(const Callback *callback);
const char *callback_fingerprint(const Callback *callback);

/* Leave for one agent to connect, once. It must not move until it is dropped, which expires the token. */
typedef struct {
    Callback *callback;
    char *token;
    Link *link; /* set when the agent has shown the token; the holder may take it */
    Signal *arrived;
} Invitation;

void callback_invite(Callback *callback, Signal *arrived, Invitation *out);
void invitation_drop(Invitation *invitation);
