#include "io/web.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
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
enum { MAX_POSTING_CONNECTIONS = 16 };

typedef struct {
    const char *path;
    WebHandler *handler;
    void *user;
    bool waits;
    WebPostHandler *post_handler; /* in place of handler */
} Route;

struct Web {
    struct evhttp *server;
    VEC(Route) routes;
    TaskGroup tasks;
    LoopDelay *loop_delay;
    struct evconnlistener *listener;
    Timer *resume;
    size_t max_body_bytes;
    VEC(struct bufferevent *) connections; /* oldest first; kept only by a server that takes a POST */
    LIST_ENTRY(Web) link;
};

/* A listener's error callback is given evhttp's pointer and none of ours. */
static LIST_HEAD(, Web) webs;

typedef struct WebPost {
    struct evhttp_request *request; /* ours until it is answered, even if its client has gone */
    Route route;
} Exchange;

Str web_post_body(WebPost *post)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(post->request);
    size_t length = evbuffer_get_length(body);
    return length > 0 ? (Str){(const char *)evbuffer_pullup(body, -1), length} : str_of("");
}

const char *web_post_header(WebPost *post, const char *name)
{
    const char *value = evhttp_find_header(evhttp_request_get_input_headers(post->request), name);
    return value ? value : "";
}

static void answer(void *user)
{
    AUTO_FREE Exchange *exchange = user;
    struct evhttp_request *request = exchange->request;
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    WebReply reply = {.status = 200, .content_type = "text/plain; charset=utf-8"};
    if (exchange->route.post_handler)
        exchange->route.post_handler(exchange->route.user, exchange, &reply);
    else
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

Error *web_listen_at(const char *address, Web **out)
{
    AUTO_FREE char *host = NULL;
    int port = 0;
    Error *err = address_parse(address, &host, &port);
    if (err)
        err->kind = ERR_USAGE;
    return err ? err : web_listen(host, port, out);
}

void web_route(Web *web, const char *path, WebHandler *handler, void *user)
{
    vec_push(&web->routes, (Route){path, handler, user});
}

void web_route_task(Web *web, const char *path, WebHandler *handler, void *user)
{
    vec_push(&web->routes, (Route){path, handler, user, .waits = true});
}

/* evhttp has no limit on a chunk's first line, and would spin on a full buffer that it cannot take anything from. */
static void end_if_full(struct evbuffer *input, const struct evbuffer_cb_info *change, void *connection)
{
    size_t most = 0;
    bufferevent_getwatermark(connection, EV_READ, NULL, &most);
    if (change->n_added > 0 && evbuffer_get_length(input) >= most)
        bufferevent_trigger_event(connection, BEV_EVENT_READING | BEV_EVENT_ERROR, BEV_TRIG_DEFER_CALLBACKS);
}

/* evhttp has no limit on connections and does not tell of their end. But it clears the callbacks of one that it frees.
 */
static struct bufferevent *on_connection(struct event_base *base, void *user)
{
    Web *web = user;
    size_t kept = 0;
    for (size_t i = 0; i < web->connections.len; i++) {
        bufferevent_event_cb on_event = NULL;
        bufferevent_getcb(web->connections.items[i], NULL, NULL, &on_event, NULL);
        if (on_event)
            web->connections.items[kept++] = web->connections.items[i];
        else
            bufferevent_decref(web->connections.items[i]);
    }
    web->connections.len = kept;
    if (kept >= MAX_POSTING_CONNECTIONS)
        shutdown(bufferevent_getfd(web->connections.items[kept - MAX_POSTING_CONNECTIONS]), SHUT_RDWR);
    /* Its events live as long as our reference, so its descriptor must too, and it may go on reading till then. */
    struct bufferevent *connection = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setwatermark(connection, EV_READ, 0, web->max_body_bytes + MAX_HEADER_BYTES);
    evbuffer_add_cb(bufferevent_get_input(connection), end_if_full, connection);
    bufferevent_incref(connection);
    vec_push(&web->connections, connection);
    return connection;
}

void web_route_post(Web *web, const char *path, size_t max_body_bytes, WebPostHandler *handler, void *user)
{
    evhttp_set_allowed_methods(web->server, EVHTTP_REQ_POST);
    evhttp_set_max_body_size(web->server, (ev_ssize_t)max_body_bytes);
    web->max_body_bytes = max_body_bytes;
    evhttp_set_bevcb(web->server, on_connection, web);
    vec_push(&web->routes, (Route){path, .user = user, .waits = true, .post_handler = handler});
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
        for (size_t i = 0; i < (*web)->connections.len; i++)
            bufferevent_decref((*web)->connections.items[i]);
        vec_drop(&(*web)->connections);
        vec_drop(&(*web)->routes);
    }
    mem_drop(web);
}
