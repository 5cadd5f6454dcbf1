#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/metrics.h"
#include "io/descriptors.h"
#include "io/grpc_link.h"

enum { MAX_STATUS_TEXT = 16 * 1024, REAP_AGAIN_MS = 20 };

typedef struct {
    const GrpcRoute *routes;
    void *user;
} Service;

typedef struct ServedCall {
    GrpcCall call; /* first, so that one pointer serves as both */
    GrpcServer *server;
    LIST_ENTRY(ServedCall) siblings;
    Task *task;
    bool answered;
} ServedCall;

struct GrpcServer {
    char *address;
    int fd;
    SSL_CTX *tls;
    Task *acceptor;
    VEC(Service) services;
    GrpcLinks links;
    LIST_HEAD(, ServedCall) calls;
};

static Metric started = {"grpc_server_started_total", "Calls begun.", METRIC_COUNTER,
                         .labels = {"grpc_type", "grpc_service", "grpc_method"}};
static Metric handled = {"grpc_server_handled_total", "Calls ended, by status.", METRIC_COUNTER,
                         .labels = {"grpc_type", "grpc_service", "grpc_method", "grpc_code"}};

/* Only known methods are counted, so that callers cannot invent series. */
static void count_call(Metric *metric, const GrpcMethod *method, GrpcCode code)
{
    if (!method)
        return;
    Str service, name;
    str_cut(str_of(method->path + 1), '/', &service, &name);
    AUTO_FREE char *service_name = str_dup(service);
    metric_add(metric, 1,
               LABELS(method->streams ? "client_stream" : "unary", service_name, name.ptr, grpc_code_name(code)));
}

Error *grpc_with_code(GrpcCall *call, GrpcCode code, Error *err)
{
    if (err)
        call->code = code;
    return err;
}

Error *grpc_receive(GrpcCall *call, json_t **out)
{
    return grpc_call_read(call, call->method->request, GRPC_STALL_MS, out);
}

/* A long text keeps both ends: the start says what failed, and the end of a tool's output says why. */
static char *status_text(const char *message)
{
    Buf text = {0};
    size_t len = strlen(message);
    for (size_t i = 0; i < len; i++) {
        if (i == MAX_STATUS_TEXT / 2 && len > MAX_STATUS_TEXT) {
            buf_add(&text, " ... ");
            i = len - MAX_STATUS_TEXT / 2;
        }
        unsigned char c = (unsigned char)message[i];
        if (c < ' ' || c > '~' || c == '%' || (c == ' ' && (i == 0 || i == len - 1)))
            buf_printf(&text, "%%%02X", c);
        else
            buf_add_char(&text, (char)c);
    }
    return buf_take(&text);
}

static void answer(ServedCall *served, const Error *err)
{
    GrpcCall *call = &served->call;
    GrpcCode code = GRPC_OK;
    nghttp2_nv headers[5] = {grpc_header(":status", "200"), grpc_header("content-type", "application/grpc")};
    if (err) {
        code = call->code ? call->code : GRPC_UNKNOWN;
        AUTO_FREE char *number = text_printf("%d", code);
        AUTO_FREE char *kind = text_printf("%d", grpc_kind_number(err->kind));
        AUTO_FREE char *text = status_text(err->message);
        headers[2] = grpc_header("grpc-status", number);
        headers[3] = grpc_header("grpc-message", text);
        headers[4] = grpc_header(GRPC_KIND_HEADER, kind);
        nghttp2_submit_response(call->link->session, call->id, headers, COUNT(headers), NULL);
    } else {
        call->output_ended = true;
        nghttp2_submit_response(call->link->session, call->id, headers, 2, &grpc_output_provider);
    }
    served->answered = true;
    count_call(&handled, call->method, code);
    grpc_link_flush(call->link);
}

static const GrpcRoute *route_find(const GrpcServer *server, const char *path, void **user)
{
    for (size_t i = 0; i < server->services.len; i++)
        for (const GrpcRoute *route = server->services.items[i].routes; route->method; route++)
            if (text_is(route->method->path, path)) {
                *user = server->services.items[i].user;
                return route;
            }
    return NULL;
}

static Error *dispatch(ServedCall *served)
{
    GrpcCall *call = &served->call;
    if (!text_starts(doc_key_str(call->headers, "content-type"), "application/grpc"))
        return grpc_with_code(call, GRPC_INVALID_ARGUMENT, error_new(ERR_INVALID, "the content type is not gRPC"));
    const char *path = doc_key_str(call->headers, ":path");
    void *user = NULL;
    const GrpcRoute *route = route_find(served->server, path, &user);
    if (!route)
        return grpc_with_code(call, GRPC_UNIMPLEMENTED, error_new(ERR_INVALID, "unknown method %.200s", path));
    call->method = route->method;
    count_call(&started, call->method, GRPC_OK);

    json_auto_t *request = NULL;
    if (!call->method->streams) {
        TRY(grpc_receive(call, &request));
        if (!request)
            return grpc_with_code(call, GRPC_INTERNAL, error_new(ERR_INVALID, "the call has no request message"));
    }
    json_auto_t *reply = json_object();
    TRY(route->handler(user, call, request, reply));
    return grpc_call_write(call, call->method->reply, reply);
}

static void serve_call(void *user)
{
    ServedCall *served = user;
    GrpcCall *call = &served->call;
    AUTO(error_drop) Error *err = dispatch(served);
    if (task_is_cancelled() || !call->link)
        return;
    if (err)
        log_info("%s: %s", call->method ? path_base(call->method->path) : "gRPC", err->message);
    answer(served, err);
    while (call->link && !error_discard(grpc_call_wait(call, GRPC_STALL_MS))) {
    }
    timer_start(call->reaper, 0);
}

/* Every call ends here: when its stream has closed, at its deadline, or when the caller does not take the reply. */
static void reap_call(void *user)
{
    ServedCall *served = user;
    GrpcCall *call = &served->call;
    if (!task_try_drop(&served->task)) {
        timer_start(call->reaper, REAP_AGAIN_MS);
        return;
    }
    if (call->link && served->answered) {
        nghttp2_submit_rst_stream(call->link->session, NGHTTP2_FLAG_NONE, call->id, NGHTTP2_CANCEL);
        grpc_link_flush(call->link);
    } else if (call->link) {
        AUTO(error_drop) Error *late = error_new(ERR_TIMEOUT, "context deadline exceeded");
        call->code = GRPC_DEADLINE_EXCEEDED;
        answer(served, late);
    } else if (!served->answered) {
        count_call(&handled, call->method, GRPC_CANCELLED);
    }
    timer_drop(&call->reaper);
    grpc_call_release(call);
    LIST_REMOVE(served, siblings);
    free(served);
}

static GrpcCall *on_call_new(void *owner)
{
    GrpcServer *server = owner;
    ServedCall *served = NEW(ServedCall);
    served->server = server;
    served->call.reaper = timer_new(reap_call, served);
    LIST_INSERT_HEAD(&server->calls, served, siblings);
    return &served->call;
}

/* Up to eight digits and a unit. */
static bool timeout_parse(Str text, int64_t *ms)
{
    static const struct {
        char unit;
        int64_t times, divisor;
    } units[] = {{'H', HOUR_MS, 1}, {'M', MINUTE_MS, 1}, {'S', SECOND_MS, 1},
                 {'m', 1, 1},       {'u', 1, 1000},      {'n', 1, 1000000}};
    int64_t count = 0;
    if (text.len < 2 || text.len > 9 || !str_to_int((Str){text.ptr, text.len - 1}, &count) || count < 0)
        return false;
    for (size_t i = 0; i < COUNT(units); i++)
        if (units[i].unit == text.ptr[text.len - 1]) {
            *ms = count * units[i].times / units[i].divisor;
            return true;
        }
    return false;
}

static void on_call_ready(GrpcCall *call)
{
    int64_t timeout_ms = 0;
    if (timeout_parse(str_of(doc_key_str(call->headers, "grpc-timeout")), &timeout_ms))
        timer_start(call->reaper, timeout_ms);
    ((ServedCall *)call)->task = task_start(serve_call, call);
}

void grpc_adopt(GrpcServer *server, int fd)
{
    static const GrpcServerHooks hooks = {on_call_new, on_call_ready};
    grpc_link_open(&server->links, socket_accept(fd, server->tls), &hooks, server);
}

static void accept_all(void *user)
{
    GrpcServer *server = user;
    while (!error_discard(task_wait_fd(server->fd, false, NO_TIMEOUT))) {
        for (int fd; (fd = accept4(server->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;)
            grpc_adopt(server, fd);
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
            AUTO(error_drop) Error *err = error_errno("accepting on %s", server->address);
            if (!descriptors_ran_out())
                log_warn("%s", err->message);
            error_discard(task_sleep(SECOND_MS));
        }
    }
}

Error *grpc_listen(const char *address, SSL_CTX *tls, GrpcServer **out)
{
    int fd = -1;
    TRY(socket_listen(address, &fd));
    GrpcServer *server = NEW(GrpcServer);
    *server = (GrpcServer){.address = text_dup(address), .fd = fd, .tls = tls};
    server->acceptor = task_start(accept_all, server);
    *out = server;
    return NULL;
}

void grpc_serve(GrpcServer *server, const GrpcRoute *routes, void *user)
{
    vec_push(&server->services, (Service){routes, user});
}

static void stop_listening(GrpcServer *server)
{
    task_drop(&server->acceptor);
    if (server->fd >= 0 && text_starts(server->address, "unix:"))
        unlink(server->address + strlen("unix:"));
    fd_drop(&server->fd);
}

void grpc_drain(GrpcServer *server, int64_t timeout_ms)
{
    stop_listening(server);
    for (GrpcLink *link = LIST_FIRST(&server->links); link; link = LIST_NEXT(link, siblings)) {
        nghttp2_submit_goaway(link->session, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(link->session),
                              NGHTTP2_NO_ERROR, NULL, 0);
        grpc_link_flush(link);
    }
    /* A connection closes by itself once its last reply has left. */
    int64_t deadline = clock_ms() + timeout_ms;
    while (!LIST_EMPTY(&server->links) && clock_ms() < deadline && !error_discard(task_sleep(10))) {
    }
}

void grpc_server_drop(GrpcServer **server)
{
    GrpcServer *self = MOVE(*server);
    if (!self)
        return;
    stop_listening(self);
    grpc_link_close_all(&self->links, "the server is stopping");
    for (ServedCall *served = LIST_FIRST(&self->calls), *next; served; served = next) {
        next = LIST_NEXT(served, siblings);
        task_drop(&served->task);
        reap_call(served);
    }
    vec_drop(&self->services);
    free(self->address);
    free(self);
}
