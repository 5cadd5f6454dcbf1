/* Bounds the connections that are open to one host, so that a start with hundreds of repositories is no stampede.
 *
 * A host admits CONNECTIONS_PER_GROUP prompt connections and as many slow ones. A connection that stays open for long
 * moves to the slow group, and a repository whose last connection timed out starts there. With the limit for each
 * repository, this keeps repositories that hang from holding up their neighbours. Private to this folder. */
#pragma once

#include "repo/remote.h"

enum {
    CONNECTIONS_PER_GROUP = 20,
    CONNECTIONS_PER_REPOSITORY = 4,
    TOOLS_PER_HOST = 6, /* runs of Helm or Kustomize, each of which takes tens of megabytes */
    SLOW_CONNECTION_MS = 3000,
};

typedef enum { CONNECTION_OWN, CONNECTION_BY_TOOL } ConnectionKind;

/* Waits for the turn of a connection that the remote makes to url's host. While it holds one, a task must not ask for
 * another. */
MUST_USE Error *connection_begin(const Remote *remote, const Url *url, ConnectionKind kind, Connection **out);
/* Notes how the connection went, and passes err on. */
MUST_USE Error *connection_result(Connection *connection, Error *err);
