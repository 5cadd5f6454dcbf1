/* Stream sockets as libevent bufferevents, with or without TLS. An address is "host:port" or "unix:PATH". */
#pragma once

#include <event2/bufferevent.h>

#include "io/tls.h"

/* A non-blocking listener. An old Unix socket of that name is replaced. An empty host is every address. */
MUST_USE Error *socket_listen(const char *address, int *fd);

/* Takes over an accepted descriptor. tls may be NULL. */
struct bufferevent *socket_accept(int fd, SSL_CTX *tls);

/* Waits until connected and, unless tls is NULL, through the handshake. Every failure but cancellation is
 * ERR_UNAVAILABLE. Names are looked up on a thread of their own, so a dead resolver holds up nobody else. */
MUST_USE Error *socket_connect(const char *address, SSL_CTX *tls, int64_t timeout_ms, struct bufferevent **out);

/* Why a bufferevent reported these events, for people. The text is static. */
const char *socket_failure(struct bufferevent *socket, short events);

void socket_drop(struct bufferevent **socket);
