/* What gRPC's server and client have in common: an HTTP/2 connection, and messages framed on its streams.
 *
 * nghttp2 runs only from the loop's callbacks. They record what happened in a call and wake its task; a task queues
 * frames and asks for a flush. So no handler ever runs, or unwinds, inside nghttp2. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "io/grpc.h"
#include "io/header_trim.h"
#include "io/loop.h"
#include "io/socket.h"

#define GRPC_STALL_MS MINUTE_MS
/* A trailer with the number of the handler's ErrorKind, which other implementations ignore. */
#define GRPC_KIND_HEADER "flotilla-error-kind"

typedef struct GrpcLink GrpcLink;

struct GrpcCall {
    GrpcLink *link; /* NULL once the stream is closed */
    LIST_ENTRY(GrpcCall) siblings;
    int32_t id;
    const GrpcMethod *method;
    int64_t deadline; /* on the monotonic clock; 0: none */
    Signal changed;

    json_t *headers; /* those of the peer's that matter */
    Buf input;
    size_t input_read, unacknowledged;
    bool input_ended;
    Buf output;
    size_t output_sent;
    bool output_ended;

    Error *broken; /* why the stream closed early */
    GrpcCode code; /* a server's status, if not Unknown */
    Timer *reaper; /* a server's; fired when the stream closes */
};

typedef struct {
    GrpcCall *(*call_new)(void *server); /* a request has begun */
    void (*call_ready)(GrpcCall *call);  /* its headers are complete */
} GrpcServerHooks;

typedef LIST_HEAD(GrpcLinks, GrpcLink) GrpcLinks;

struct GrpcLink {
    struct bufferevent *socket;
    nghttp2_session *session;
    const GrpcServerHooks *hooks; /* NULL for a client */
    void *server;
    LIST_HEAD(, GrpcCall) calls;
    LIST_ENTRY(GrpcLink) siblings; /* the owner's */
    Timer *flusher;
    HeaderTrim trim; /* a client's */
    bool greeted, pinged;
    bool retired; /* takes no more calls, and closes after its last */
};

/* Puts a new link at the head of links. A client has no hooks and no server. */
void grpc_link_open(GrpcLinks *links, struct bufferevent *socket, const GrpcServerHooks *hooks, void *server);
/* Breaks its calls, takes it off its list, and frees it. */
void grpc_link_close(GrpcLink *link, const char *reason);
void grpc_link_close_all(GrpcLinks *links, const char *reason);
/* Sends what was submitted, on the loop's next turn. */
void grpc_link_flush(GrpcLink *link);

nghttp2_nv grpc_header(const char *name, const char *value);
/* Feeds a stream from its call's output; a server's ends with status OK. */
extern const nghttp2_data_provider grpc_output_provider;

void grpc_call_attach(GrpcCall *call, GrpcLink *link, int32_t id);
/* Leaves the stream to its fate, and frees what the call holds. */
void grpc_call_release(GrpcCall *call);
/* Waits for the call to change. ERR_TIMEOUT at its deadline, or after patience_ms unless that is NO_TIMEOUT. */
MUST_USE Error *grpc_call_wait(GrpcCall *call, int64_t patience_ms);
/* Waits for the length of the next message, and leaves it unread; *size is 0 if there is none. */
MUST_USE Error *grpc_call_peek(GrpcCall *call, int64_t patience_ms, size_t *size);
/* Waits for the next message; *out is NULL after the last. */
MUST_USE Error *grpc_call_read(GrpcCall *call, const ProtobufCMessageDescriptor *type, int64_t patience_ms,
                               json_t **out);
/* Queues a message. */
MUST_USE Error *grpc_call_write(GrpcCall *call, const ProtobufCMessageDescriptor *type, const json_t *message);

const char *grpc_code_name(int code);
/* The number by which a kind crosses the wire, or -1 if it does not; and back. */
int grpc_kind_number(ErrorKind kind);
bool grpc_kind_of_number(int64_t number, ErrorKind *out);
