#include <ctype.h>
#include <stdlib.h>

#include "io/grpc_link.h"

#define CONNECT_TIMEOUT_MS (20 * SECOND_MS)

struct GrpcClient {
    char *address;
    SSL_CTX *tls;
    GrpcLinks links; /* the newest first; older ones are finishing their calls */
    Task *connector; /* while connecting; no caller's cancellation stops it */
    Error *connect_error;
    Signal connected;
};

GrpcClient *grpc_client_new(const char *address, SSL_CTX *tls)
{
    GrpcClient *client = NEW(GrpcClient);
    client->address = text_dup(address);
    client->tls = tls;
    return client;
}

void grpc_client_drop(GrpcClient **client)
{
    GrpcClient *self = MOVE(*client);
    if (!self)
        return;
    task_drop(&self->connector);
    grpc_link_close_all(&self->links, "the client is closing");
    error_drop(&self->connect_error);
    free(self->address);
    free(self);
}

static void connect_once(void *user)
{
    GrpcClient *client = user;
    struct bufferevent *socket = NULL;
    Error *err = socket_connect(client->address, client->tls, CONNECT_TIMEOUT_MS, &socket);
    error_drop(&client->connect_error);
    client->connect_error = err;
    if (!err)
        grpc_link_open(&client->links, socket, NULL, NULL);
    signal_wake_all(&client->connected);
}

static GrpcLink *usable_link(const GrpcClient *client)
{
    GrpcLink *link = LIST_FIRST(&client->links);
    return link && !link->retired && nghttp2_session_check_request_allowed(link->session) ? link : NULL;
}

void grpc_client_reconnect(GrpcClient *client)
{
    GrpcLink *link = LIST_FIRST(&client->links);
    if (link) {
        link->retired = true;
        grpc_link_flush(link);
    }
}

static Error *unavailable(Error *err)
{
    if (err->kind != ERR_CANCELLED) {
        err->kind = ERR_UNAVAILABLE;
        err->code = GRPC_UNAVAILABLE;
    }
    return err;
}

static Error *client_connect(GrpcClient *client, int64_t timeout_ms)
{
    if (client->connector && task_is_finished(client->connector))
        task_drop(&client->connector);
    if (!client->connector)
        client->connector = task_start(connect_once, client);
    TRY(error_wrap(signal_wait(&client->connected, timeout_ms), "connecting to %s", client->address));
    if (usable_link(client))
        return NULL;
    return client->connect_error ? error_copy(client->connect_error)
                                 : error_new(ERR_UNAVAILABLE, "%s closed the connection", client->address);
}

Error *grpc_open(GrpcClient *client, const GrpcMethod *method, int64_t timeout_ms, GrpcCall **out)
{
    int64_t deadline = timeout_ms == NO_TIMEOUT ? 0 : clock_ms() + timeout_ms;
    Error *err = usable_link(client) ? NULL : client_connect(client, timeout_ms);
    if (err)
        return unavailable(err);
    GrpcLink *link = usable_link(client);

    const int64_t eight_digits = 99999999;
    int64_t left = MAX(deadline - clock_ms(), 1);
    AUTO_FREE char *timeout = left <= eight_digits ? text_printf("%dm", (int)left)
                                                   : text_printf("%dS", (int)MIN(left / SECOND_MS, eight_digits));
    nghttp2_nv headers[] = {
        grpc_header(":method", "POST"),
        grpc_header(":scheme", client->tls ? "https" : "http"),
        grpc_header(":path", method->path),
        grpc_header(":authority", text_starts(client->address, "unix:") ? "localhost" : client->address),
        grpc_header("content-type", "application/grpc"),
        grpc_header("te", "trailers"),
        grpc_header("grpc-timeout", timeout),
    };
    int32_t id = nghttp2_submit_request(link->session, NULL, headers, COUNT(headers) - (deadline ? 0 : 1),
                                        &grpc_output_provider, NULL);
    if (id < 0)
        return unavailable(error_new(ERR_UNAVAILABLE, "%s", nghttp2_strerror(id)));
    GrpcCall *call = NEW(GrpcCall);
    call->method = method;
    call->deadline = deadline;
    grpc_call_attach(call, link, id);
    grpc_link_flush(link);
    *out = call;
    return NULL;
}

void grpc_call_drop(GrpcCall **call)
{
    GrpcCall *self = MOVE(*call);
    if (!self)
        return;
    if (self->link) {
        nghttp2_submit_rst_stream(self->link->session, NGHTTP2_FLAG_NONE, self->id, NGHTTP2_CANCEL);
        grpc_link_flush(self->link);
    }
    grpc_call_release(self);
    free(self);
}

static ErrorKind kind_of(const GrpcCall *call, int64_t code)
{
    int64_t number = 0;
    ErrorKind kind;
    if (str_to_int(str_of(doc_key_str(call->headers, GRPC_KIND_HEADER)), &number) && grpc_kind_of_number(number, &kind))
        return kind;
    switch (code) {
    case GRPC_INVALID_ARGUMENT:
        return ERR_INVALID;
    case GRPC_DEADLINE_EXCEEDED:
        return ERR_TIMEOUT;
    case GRPC_NOT_FOUND:
        return ERR_NOT_FOUND;
    case GRPC_PERMISSION_DENIED:
    case GRPC_UNAUTHENTICATED:
        return ERR_DENIED;
    case GRPC_RESOURCE_EXHAUSTED:
        return ERR_TOO_LARGE;
    case GRPC_CANCELLED:
    case GRPC_UNAVAILABLE:
        return ERR_UNAVAILABLE;
    default:
        return ERR_FAILED;
    }
}

static void add_unescaped(Buf *out, const char *text)
{
    for (; *text; text++) {
        if (text[0] == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            long byte = strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            buf_add_char(out, (char)(byte ? byte : ' '));
            text += 2;
        } else {
            buf_add_char(out, *text);
        }
    }
}

/* Of a call whose input has ended. */
static Error *call_status(const GrpcCall *call)
{
    int64_t code = 0;
    if (!str_to_int(str_of(doc_key_str(call->headers, "grpc-status")), &code))
        return unavailable(error_new(ERR_UNAVAILABLE, "the reply (HTTP %.3s) has no gRPC status",
                                     doc_key_str(call->headers, ":status")));
    if (code == GRPC_OK)
        return NULL;
    AUTO(buf_drop) Buf text = {0};
    add_unescaped(&text, doc_key_str(call->headers, "grpc-message"));
    Error *err = error_new(kind_of(call, code), "%s", text.len ? text.data : grpc_code_name((int)code));
    err->code = (int)code;
    return err;
}

/* A server that has never spoken is not slow but absent. */
static Error *blame_silence(const GrpcCall *call, Error *err)
{
    if (error_is(err, ERR_TIMEOUT) && call->link && !call->link->greeted)
        return unavailable(error_wrap(err, "the server does not answer"));
    return err;
}

static void call_resume(GrpcCall *call)
{
    if (call->link) {
        nghttp2_session_resume_data(call->link->session, call->id);
        grpc_link_flush(call->link);
    }
}

Error *grpc_send(GrpcCall *call, const json_t *message)
{
    while (call->link && !call->input_ended && call->output.len > 64 * KIB)
        TRY(blame_silence(call, grpc_call_wait(call, NO_TIMEOUT)));
    if (call->input_ended)
        return call_status(call);
    if (!call->link)
        return error_copy(call->broken);
    TRY(grpc_call_write(call, call->method->request, message));
    call_resume(call);
    return NULL;
}

Error *grpc_await_reply(GrpcCall *call, size_t *size)
{
    call->output_ended = true;
    call_resume(call);
    return blame_silence(call, grpc_call_peek(call, NO_TIMEOUT, size));
}

Error *grpc_finish(GrpcCall *call, json_t **reply)
{
    TRY(grpc_await_reply(call, &(size_t){0}));
    json_auto_t *first = NULL, *second = NULL;
    TRY(grpc_call_read(call, call->method->reply, NO_TIMEOUT, &first));
    TRY(grpc_call_read(call, call->method->reply, GRPC_STALL_MS, &second));
    if (second)
        return error_new(ERR_FAILED, "the server sent more than one reply");
    TRY(call_status(call));
    if (!first)
        return error_new(ERR_FAILED, "the server sent no reply");
    *reply = MOVE(first);
    return NULL;
}

Error *grpc_call(GrpcClient *client, const GrpcMethod *method, const json_t *request, int64_t timeout_ms,
                 json_t **reply)
{
    AUTO(grpc_call_drop) GrpcCall *call = NULL;
    TRY(grpc_open(client, method, timeout_ms, &call));
    TRY(grpc_send(call, request));
    return grpc_finish(call, reply);
}
