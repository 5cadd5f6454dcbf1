#include "io/web.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/log.h"
#include "base/metrics.h"
#include "io/descriptors.h"
#include "io/loop.h"
#include "io/loop_delay.h"
#include "io/socket.h"
#include "io/task.h"

enum { MAX_HEADER_BYTES = 16 * 1024, IDLE_TIMEOUT_S = 30, MAX_TASKS = 64, ACCEPT_PAUSE_MS = 250 };

typedef struct {
    const char *path;
    WebHandler *handler;
    void *user;
    bool waits;
} Route;

struct Web {
    struct evhttp *server;
    VEC(Route) routes;
    TaskGroup tasks;
    LoopDelay *loop_delay;
    struct evconnlistener *listener;
    Timer *resume;
    LIST_ENTRY(Web) link;
};

/* A listener's error callback is given evhttp's pointer and none of ours. */
static LIST_HEAD(, Web) webs;

typedef struct {
    struct evhttp_request *request; /* ours until it is answered, even if its client has gone */
    Route route;
} Exchange;

static void answer(void *user)
{
    AUTO_FREE Exchange *exchange = user;
    struct evhttp_request *request = exchange->request;
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    WebReply reply = {.status = 200, .content_type = "text/plain; charset=utf-8"};
    exchange->route.handler(exchange->route.user, query ? query : "", &reply);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", reply.content_type);
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'");
    evbuffer_add(evhttp_request_get_output_buffer(request), buf_text(&reply.body), reply.body.len);
    buf_drop(&reply.body);
    evhttp_send_reply(request, reply.status, NULL, NULL);
}

static void serve_status(void *status, const char *query, WebReply *reply)
{
    (void)query;
    reply->status = (int)(intptr_t)status;
}

static void on_request(struct evhttp_request *request, void *user)
{
    Web *web = user;
    Exchange *exchange = NEW(Exchange);
    *exchange = (Exchange){request, {.handler = serve_status, .user = (void *)404}};
    for (size_t i = 0; i < web->routes.len; i++)
        if (text_is(evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)), web->routes.items[i].path))
            exchange->route = web->routes.items[i];
    if (exchange->route.waits && web->tasks.count >= MAX_TASKS)
        exchange->route = (Route){.handler = serve_status, .user = (void *)503};
    if (exchange->route.waits)
        task_spawn(&web->tasks, answer, exchange);
    else
        answer(exchange);
}

/* The connection stays in the backlog, so without a pause the loop would spin on it. */
static void on_accept_failed(struct evconnlistener *listener, void *server)
{
    AUTO(error_drop) Error *err = error_errno("accepting an HTTP connection");
    if (!descriptors_ran_out())
        log_debug("%s", err->message);
    evconnlistener_disable(listener);
    for (Web *web = LIST_FIRST(&webs); web; web = LIST_NEXT(web, link))
        if (web->server == server)
            timer_start(web->resume, ACCEPT_PAUSE_MS);
}

static void resume_accepting(void *user)
{
    evconnlistener_enable(((Web *)user)->listener);
}

Error *web_listen(const char *host, int port, Web **out)
{
    if (port < 0 || port > 65535)
        return error_new(ERR_USAGE, "%d is not a port number", port);
    AUTO_FREE char *address = text_printf("%s:%d", host ? host : "", port);
    int fd = -1;
    TRY(socket_listen(address, &fd));
    Web *web = NEW(Web);
    web->server = evhttp_new(loop_base());
    evhttp_set_allowed_methods(web->server, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(web->server, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(web->server, 0);
    evhttp_set_timeout(web->server, IDLE_TIMEOUT_S);
    evhttp_set_gencb(web->server, on_request, web);
    struct evhttp_bound_socket *bound = evhttp_accept_socket_with_handle(web->server, fd);
    if (!bound)
        abort();
    web->listener = evhttp_bound_socket_get_listener(bound);
    web->resume = timer_new(resume_accepting, web);
    evconnlistener_set_error_cb(web->listener, on_accept_failed);
    LIST_INSERT_HEAD(&webs, web, link);
    *out = web;
    return NULL;
}

void web_route(Web *web, const char *path, WebHandler *handler, void *user)
{
    vec_push(&web->routes, (Route){path, handler, user});
}

void web_route_task(Web *web, const char *path, WebHandler *handler, void *user)
{
    vec_push(&web->routes, (Route){path, handler, user, .waits = true});
}

char *web_parameter(const char *query, const char *name)
{
    Str rest = str_of(query), key, value;
    for (Str pair; str_next(&rest, '&', &pair);) {
        if (!str_cut(pair, '=', &key, &value) || !str_is(key, name))
            continue;
        AUTO_FREE char *encoded = str_dup(value);
        AUTO_FREE char *decoded = evhttp_uridecode(encoded, 1, NULL);
        return text_dup(decoded);
    }
    return text_dup("");
}

static void serve_metrics(void *user, const char *query, WebReply *reply)
{
    (void)user, (void)query;
    reply->content_type = "text/plain; version=0.0.4; charset=utf-8";
    if (error_discard(metrics_write(&reply->body, task_share_loop)))
        reply->status = 503;
}

void web_route_metrics(Web *web)
{
    web->loop_delay = loop_delay_start();
    web_route_task(web, "/metrics", serve_metrics, NULL);
}

void web_drop(Web **web)
{
    if (*web) {
        task_group_drop(&(*web)->tasks);
        loop_delay_drop(&(*web)->loop_delay);
        LIST_REMOVE(*web, link);
        timer_drop(&(*web)->resume);
        evhttp_free((*web)->server);
        vec_drop(&(*web)->routes);
    }
    mem_drop(web);
}
