/* A small HTTP server, for metrics, probes, the dashboard and the webhook. */
#pragma once

#include "base/error.h"
#include "base/str.h"
#include "io/address.h"

typedef struct {
    int status;               /* 200 unless the handler changes it */
    const char *content_type; /* text/plain unless the handler changes it */
    Buf body;
} WebReply;

/* Answers a GET. Runs outside any task, so it must not wait. query is the raw text after "?", or "". */
typedef void WebHandler(void *user, const char *query, WebReply *reply);

typedef struct WebPost WebPost;
/* Answers a POST, in a task that web_drop cancels. */
typedef void WebPostHandler(void *user, WebPost *post, WebReply *reply);
Str web_post_body(WebPost *post);
/* "" if there is none. */
const char *web_post_header(WebPost *post, const char *name);

typedef struct Web Web;
/* An empty host, like "0.0.0.0", is every IPv4 and IPv6 address. */
MUST_USE Error *web_listen(const char *host, int port, Web **out);
/* The same for a flag's HOST:PORT. */
MUST_USE Error *web_listen_at(const char *address, Web **out);
/* path is borrowed for the server's life. */
void web_route(Web *web, const char *path, WebHandler *handler, void *user);
/* The same for a handler that waits: it runs in a task, which web_drop cancels. */
void web_route_task(Web *web, const char *path, WebHandler *handler, void *user);
/* Makes the server take a POST, and no longer a GET. A larger body is refused. To bound the memory that bodies take,
 * each connection past the 16th closes the oldest. */
void web_route_post(Web *web, const char *path, size_t max_body_bytes, WebPostHandler *handler, void *user);
/* The decoded value of a query's parameter, or "". Released with free(). */
char *web_parameter(const char *query, const char *name);
/* Routes /metrics. */
void web_route_metrics(Web *web);
void web_drop(Web **web);
