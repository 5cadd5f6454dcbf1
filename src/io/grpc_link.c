#include "io/grpc_link.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <stdlib.h>

enum {
    PREFIX_SIZE = 5, /* a compression flag and a length */
    STREAM_WINDOW = 256 * 1024,
    CONNECTION_WINDOW = 16 * 1024 * 1024,
    SOCKET_BACKLOG = 256 * 1024,
    MAX_CALLS = 4096,
};

static size_t max_message_size(void)
{
    static size_t limit;
    if (!limit) {
        int64_t mib = 0;
        bool valid = str_to_int(str_of(getenv("ARGOCD_GRPC_MAX_SIZE_MB")), &mib) && mib > 0 && mib < 4096;
        limit = (valid ? (size_t)mib : 100) * MIB;
    }
    return limit;
}

/* A stock server hangs up on a client that pings more often than its minimum. */
static int64_t ping_interval_ms(void)
{
    int64_t minimum = 0;
    bool valid = duration_parse(str_of(getenv("ARGOCD_GRPC_KEEP_ALIVE_MIN")), &minimum) && minimum > 0;
    return 2 * MAX(valid ? minimum : 10 * SECOND_MS, SECOND_MS);
}

const char *grpc_code_name(int code)
{
    static const char *const names[] = {
        "OK",       "Canceled",        "Unknown",          "InvalidArgument",   "DeadlineExceeded",
        "NotFound", "AlreadyExists",   "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
        "Aborted",  "OutOfRange",      "Unimplemented",    "Internal",          "Unavailable",
        "DataLoss", "Unauthenticated",
    };
    return code >= 0 && (size_t)code < COUNT(names) ? names[code] : "Unknown";
}

/* Peers of other releases read these numbers, so none may change or be used again. */
static const struct {
    int number;
    ErrorKind kind;
} wire_kinds[] = {
    {0, ERR_INVALID},     {1, ERR_NOT_FOUND}, {2, ERR_CONFLICT},  {3, ERR_DENIED},
    {4, ERR_UNAVAILABLE}, {5, ERR_TIMEOUT},   {6, ERR_TOO_LARGE}, {8, ERR_FAILED},
};

int grpc_kind_number(ErrorKind kind)
{
    for (size_t i = 0; i < COUNT(wire_kinds); i++)
        if (wire_kinds[i].kind == kind)
            return wire_kinds[i].number;
    return -1;
}

bool grpc_kind_of_number(int64_t number, ErrorKind *out)
{
    for (size_t i = 0; i < COUNT(wire_kinds); i++)
        if (wire_kinds[i].number == number) {
            *out = wire_kinds[i].kind;
            return true;
        }
    return false;
}

nghttp2_nv grpc_header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

static GrpcCall *call_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

void grpc_call_attach(GrpcCall *call, GrpcLink *link, int32_t id)
{
    call->link = link;
    call->id = id;
    call->headers = json_object();
    LIST_INSERT_HEAD(&link->calls, call, siblings);
    nghttp2_session_set_stream_user_data(link->session, id, call);
}

static void call_detach(GrpcCall *call)
{
    if (!call->link)
        return;
    nghttp2_session_set_stream_user_data(call->link->session, call->id, NULL);
    LIST_REMOVE(call, siblings);
    call->link = NULL;
}

static void call_close(GrpcCall *call, const char *reason)
{
    if (!call->input_ended || call->reaper) {
        call->broken = error_new(ERR_UNAVAILABLE, "%s", reason);
        call->broken->code = GRPC_UNAVAILABLE;
    }
    call_detach(call);
    signal_wake_all(&call->changed);
    if (call->reaper)
        timer_start(call->reaper, 0);
}

void grpc_call_release(GrpcCall *call)
{
    call_detach(call);
    json_decref(call->headers);
    buf_drop(&call->input);
    buf_drop(&call->output);
    error_drop(&call->broken);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    (void)session;
    GrpcLink *link = user;
    if (link->hooks && frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        grpc_call_attach(link->hooks->call_new(link->server), link, frame->hd.stream_id);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_len,
                     const uint8_t *value, size_t value_len, uint8_t flags, void *user)
{
    (void)name_len, (void)flags, (void)user;
    static const char wanted[] = ":path,:status,content-type,grpc-timeout,grpc-status,grpc-message," GRPC_KIND_HEADER;
    GrpcCall *call = call_of(session, frame->hd.stream_id);
    if (call && text_list_has(wanted, (const char *)name))
        json_object_set_new(call->headers, (const char *)name, doc_string((Str){(const char *)value, value_len}));
    return 0;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    GrpcLink *link = user;
    link->greeted = true;
    GrpcCall *call = call_of(session, frame->hd.stream_id);
    if (!call || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        call->input_ended = true;
    if (link->hooks && frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        link->hooks->call_ready(call);
    signal_wake_all(&call->changed);
    return 0;
}

/* The connection's window reopens at once, so that one slow call holds up no other. A stream's reopens when its task
 * asks for more. */
static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data, size_t len, void *user)
{
    (void)flags, (void)user;
    nghttp2_session_consume_connection(session, len);
    GrpcCall *call = call_of(session, id);
    if (call) {
        buf_append(&call->input, (Str){(const char *)data, len});
        call->unacknowledged += len;
    }
    return 0;
}

/* A server that has answered tells a caller that is still sending to stop. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    GrpcLink *link = user;
    int32_t id = frame->hd.stream_id;
    if (link->hooks && frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(session, id) == 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *user)
{
    (void)user;
    GrpcCall *call = call_of(session, id);
    if (call) {
        AUTO_FREE char *reason = code ? text_printf("the call was reset (%s)", nghttp2_http2_strerror(code)) : NULL;
        call_close(call, reason ? reason : "the call was closed");
    }
    return 0;
}

static ssize_t provide_output(nghttp2_session *session, int32_t id, uint8_t *into, size_t room, uint32_t *flags,
                              nghttp2_data_source *source, void *user)
{
    (void)source;
    GrpcLink *link = user;
    GrpcCall *call = call_of(session, id);
    if (!call)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    size_t count = MIN(room, call->output.len - call->output_sent);
    if (count == 0 && !call->output_ended)
        return NGHTTP2_ERR_DEFERRED;
    memcpy(into, buf_text(&call->output) + call->output_sent, count);
    call->output_sent += count;
    signal_wake_all(&call->changed);
    if (call->output_sent < call->output.len)
        return (ssize_t)count;
    buf_drop(&call->output);
    call->output_sent = 0;
    if (call->output_ended)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (call->output_ended && link->hooks) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        nghttp2_nv status = grpc_header("grpc-status", "0");
        nghttp2_submit_trailer(session, id, &status, 1);
    }
    return (ssize_t)count;
}

const nghttp2_data_provider grpc_output_provider = {.read_callback = provide_output};

void grpc_link_close(GrpcLink *link, const char *reason)
{
    while (!LIST_EMPTY(&link->calls))
        call_close(LIST_FIRST(&link->calls), reason); // NOLINT(clang-analyzer-core.NullDereference): it is unlinked
    LIST_REMOVE(link, siblings);
    timer_drop(&link->flusher);
    header_trim_drop(&link->trim);
    nghttp2_session_del(link->session);
    socket_drop(&link->socket);
    free(link);
}

void grpc_link_close_all(GrpcLinks *links, const char *reason)
{
    for (GrpcLink *link = LIST_FIRST(links), *next; link; link = next) {
        next = LIST_NEXT(link, siblings);
        grpc_link_close(link, reason);
    }
}

static void send_frames(void *user)
{
    GrpcLink *link = user;
    struct evbuffer *pending = bufferevent_get_output(link->socket);
    while (evbuffer_get_length(pending) < SOCKET_BACKLOG) {
        const uint8_t *data = NULL;
        ssize_t count = nghttp2_session_mem_send(link->session, &data);
        if (count < 0) {
            grpc_link_close(link, nghttp2_strerror((int)count));
            return;
        }
        if (count == 0)
            break;
        evbuffer_add(pending, data, (size_t)count);
    }
    bool finished = !nghttp2_session_want_read(link->session) && !nghttp2_session_want_write(link->session);
    if ((finished || (link->retired && LIST_EMPTY(&link->calls))) && evbuffer_get_length(pending) == 0)
        grpc_link_close(link, "the connection was shut down");
}

static void on_writable(struct bufferevent *socket, void *user)
{
    (void)socket;
    send_frames(user);
}

static Error *receive(GrpcLink *link, Str bytes)
{
    AUTO(buf_drop) Buf trimmed = {0};
    if (!link->hooks) {
        TRY(header_trim_feed(&link->trim, bytes, &trimmed));
        bytes = (Str){buf_text(&trimmed), trimmed.len};
    }
    ssize_t used = nghttp2_session_mem_recv(link->session, (const uint8_t *)bytes.ptr, bytes.len);
    return used < 0 ? error_new(ERR_INVALID, "%s", nghttp2_strerror((int)used)) : NULL;
}

static void on_readable(struct bufferevent *socket, void *user)
{
    GrpcLink *link = user;
    struct evbuffer *input = bufferevent_get_input(socket);
    link->pinged = false;
    for (size_t count; (count = evbuffer_get_contiguous_space(input)) > 0;) {
        AUTO(error_drop) Error *err = receive(link, (Str){(const char *)evbuffer_pullup(input, (ssize_t)count), count});
        if (err) {
            grpc_link_close(link, err->message);
            return;
        }
        evbuffer_drain(input, count);
    }
    send_frames(link);
}

/* Silence is fine on an idle connection. With calls under way it earns a ping, and a second silence ends it. */
static void on_event(struct bufferevent *socket, short events, void *user)
{
    GrpcLink *link = user;
    if (events == BEV_EVENT_CONNECTED)
        return;
    if (events != (BEV_EVENT_TIMEOUT | BEV_EVENT_READING) || !link->greeted || link->pinged) {
        grpc_link_close(link, socket_failure(socket, events));
        return;
    }
    bufferevent_enable(socket, EV_READ);
    if (!LIST_EMPTY(&link->calls)) {
        link->pinged = true;
        nghttp2_submit_ping(link->session, NGHTTP2_FLAG_NONE, NULL);
        send_frames(link);
    }
}

static nghttp2_session *session_new(GrpcLink *link)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&option))
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_option_set_no_auto_window_update(option, 1);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_session *session = NULL;
    if ((link->hooks ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&session, callbacks, link, option))
        abort();
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);

    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_CALLS},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEADER_TRIM_MAX_BLOCK},
    };
    nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, COUNT(settings));
    nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
    return session;
}

static struct timeval timeval_of(int64_t ms)
{
    return (struct timeval){ms / 1000, ms % 1000 * 1000};
}

void grpc_link_open(GrpcLinks *links, struct bufferevent *socket, const GrpcServerHooks *hooks, void *server)
{
    GrpcLink *link = NEW(GrpcLink);
    *link = (GrpcLink){.socket = socket, .hooks = hooks, .server = server, .flusher = timer_new(send_frames, link)};
    link->session = session_new(link);
    LIST_INSERT_HEAD(links, link, siblings);
    struct timeval reading = timeval_of(ping_interval_ms()), writing = timeval_of(GRPC_STALL_MS);
    bufferevent_setcb(socket, on_readable, on_writable, on_event, link);
    bufferevent_set_timeouts(socket, &reading, &writing);
    bufferevent_enable(socket, EV_READ | EV_WRITE);
    /* The peer's greeting may have come with the end of the handshake. */
    bufferevent_trigger(socket, EV_READ, BEV_TRIG_IGNORE_WATERMARKS | BEV_TRIG_DEFER_CALLBACKS);
}

void grpc_link_flush(GrpcLink *link)
{
    timer_start_by(link->flusher, 0);
}

Error *grpc_call_wait(GrpcCall *call, int64_t patience_ms)
{
    int64_t left = call->deadline ? MAX(call->deadline - clock_ms(), 0) : NO_TIMEOUT;
    bool deadline_first = call->deadline && (patience_ms == NO_TIMEOUT || left <= patience_ms);
    Error *err = signal_wait(&call->changed, deadline_first ? left : patience_ms);
    if (!error_is(err, ERR_TIMEOUT))
        return err;
    text_set(&err->message, deadline_first ? "context deadline exceeded" : "the peer has stalled");
    err->code = call->code = GRPC_DEADLINE_EXCEEDED;
    return err;
}

static Error *call_refuse(GrpcCall *call, GrpcCode code, Error *err)
{
    if (err)
        err->code = call->code = code;
    return err;
}

static Error *check_size(GrpcCall *call, size_t size)
{
    if (size <= max_message_size())
        return NULL;
    return call_refuse(call, GRPC_RESOURCE_EXHAUSTED,
                       error_new(ERR_TOO_LARGE, "a message of %zu bytes is larger than the limit of %zu; %s raises it",
                                 size, max_message_size(), "ARGOCD_GRPC_MAX_SIZE_MB"));
}

/* Waits until count bytes are unread, or the input has ended. */
static Error *call_fill(GrpcCall *call, size_t count, int64_t patience_ms)
{
    while (call->input.len - call->input_read < count && !call->input_ended) {
        if (!call->link)
            return error_copy(call->broken);
        buf_consume(&call->input, call->input_read);
        call->input_read = 0;
        if (call->unacknowledged) {
            nghttp2_session_consume_stream(call->link->session, call->id, call->unacknowledged);
            call->unacknowledged = 0;
            grpc_link_flush(call->link);
        }
        TRY(grpc_call_wait(call, patience_ms));
    }
    return NULL;
}

Error *grpc_call_peek(GrpcCall *call, int64_t patience_ms, size_t *size)
{
    *size = 0;
    TRY(call_fill(call, PREFIX_SIZE, patience_ms));
    if (call->input.len - call->input_read < PREFIX_SIZE)
        return NULL;
    const char *prefix = call->input.data + call->input_read;
    if (prefix[0])
        return call_refuse(call, GRPC_UNIMPLEMENTED, error_new(ERR_INVALID, "compressed messages are not supported"));
    uint32_t length;
    memcpy(&length, prefix + 1, sizeof(length));
    *size = ntohl(length);
    return check_size(call, *size);
}

Error *grpc_call_read(GrpcCall *call, const ProtobufCMessageDescriptor *type, int64_t patience_ms, json_t **out)
{
    *out = NULL;
    size_t size = 0;
    TRY(grpc_call_peek(call, patience_ms, &size));
    if (call->input.len == call->input_read)
        return NULL;
    TRY(call_fill(call, PREFIX_SIZE + size, GRPC_STALL_MS));
    if (call->input.len - call->input_read < PREFIX_SIZE + size)
        return call_refuse(call, GRPC_INTERNAL, error_new(ERR_INVALID, "the stream ends in the middle of a message"));
    Str bytes = {call->input.data + call->input_read + PREFIX_SIZE, size};
    bool is_served = call->reaper != NULL;
    Error *err = is_served ? message_decode_request(type, bytes, out) : message_decode(type, bytes, out);
    call->input_read += PREFIX_SIZE + size;
    if (call->input_read == call->input.len) {
        buf_drop(&call->input);
        call->input_read = 0;
    }
    return call_refuse(call, GRPC_INTERNAL, err);
}

Error *grpc_call_write(GrpcCall *call, const ProtobufCMessageDescriptor *type, const json_t *message)
{
    size_t start = call->output.len;
    buf_append(&call->output, STR("\0\0\0\0\0"));
    message_encode(type, message, &call->output);
    size_t size = call->output.len - start - PREFIX_SIZE;
    Error *err = check_size(call, size);
    if (err) {
        buf_resize(&call->output, start);
        return err;
    }
    uint32_t length = htonl((uint32_t)size);
    memcpy(call->output.data + start + 1, &length, sizeof(length));
    return NULL;
}
