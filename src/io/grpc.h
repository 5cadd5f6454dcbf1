/* gRPC servers and clients, for unary and client-streaming methods. Messages are JSON (io/message.h), and addresses
 * are those of io/socket.h. Messages are limited to $ARGOCD_GRPC_MAX_SIZE_MB. */
#pragma once

#include "io/message.h"
#include "io/task.h"
#include "io/tls.h"

typedef enum {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_UNKNOWN = 2,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
} GrpcCode;

typedef struct {
    const char *path; /* "/package.Service/Method" */
    const ProtobufCMessageDescriptor *request, *reply;
    bool streams; /* the client sends any number of messages */
} GrpcMethod;

typedef struct GrpcCall GrpcCall;

/* Answers one call by filling in reply, an empty object. request is NULL if the method streams. It runs in a task,
 * which is cancelled when the caller gives up or its deadline passes. An error reaches the caller with code Unknown,
 * unless it went through grpc_with_code. */
typedef Error *GrpcHandler(void *user, GrpcCall *call, const json_t *request, json_t *reply);

typedef struct {
    const GrpcMethod *method;
    GrpcHandler *handler;
} GrpcRoute;

/* Waits for a streaming call's next message. *out is NULL after the last. A caller is not read from faster than this
 * is called. */
MUST_USE Error *grpc_receive(GrpcCall *call, json_t **out);
/* Returns err, which may be NULL, and makes code its status. */
MUST_USE Error *grpc_with_code(GrpcCall *call, GrpcCode code, Error *err);

typedef struct GrpcServer GrpcServer;
/* tls may be NULL, and is borrowed for the server's life. */
MUST_USE Error *grpc_listen(const char *address, SSL_CTX *tls, GrpcServer **out);
/* routes ends with a zeroed row, and is borrowed for the server's life. */
void grpc_serve(GrpcServer *server, const GrpcRoute *routes, void *user);
/* Serves a connected descriptor, which it takes over, as if it had been accepted. */
void grpc_adopt(GrpcServer *server, int fd);
/* Stops listening, and waits until the calls under way are answered or timeout_ms has passed. */
void grpc_drain(GrpcServer *server, int64_t timeout_ms);
/* Cancels the handlers, and removes a Unix socket. */
void grpc_server_drop(GrpcServer **server);

/* A client shares one connection among its calls, and makes a new one when that is lost.
 *
 * An error's code is the gRPC code. Its kind is the handler's own if the server is Flotilla, else it follows from the
 * code. ERR_TIMEOUT means that the server was reached but had no answer in time; an unreachable or silent server is
 * ERR_UNAVAILABLE with code GRPC_UNAVAILABLE. */
typedef struct GrpcClient GrpcClient;
/* tls may be NULL, and is borrowed for the client's life. */
GrpcClient *grpc_client_new(const char *address, SSL_CTX *tls);
/* Later calls get a new connection. The old one closes when its calls have ended. */
void grpc_client_reconnect(GrpcClient *client);
/* No call may be under way. */
void grpc_client_drop(GrpcClient **client);

/* Waits. timeout_ms may be NO_TIMEOUT. */
MUST_USE Error *grpc_call(GrpcClient *client, const GrpcMethod *method, const json_t *request, int64_t timeout_ms,
                          json_t **reply);

/* The same in steps, for streams. All four wait. timeout_ms covers the whole call. */
MUST_USE Error *grpc_open(GrpcClient *client, const GrpcMethod *method, int64_t timeout_ms, GrpcCall **out);
/* Fails with the server's error if it has answered early. */
MUST_USE Error *grpc_send(GrpcCall *call, const json_t *message);
/* Optional, before grpc_finish: ends the request, and tells the size of the reply, of which little has been read by
 * then. It is 0 if there is none. */
MUST_USE Error *grpc_await_reply(GrpcCall *call, size_t *size);
MUST_USE Error *grpc_finish(GrpcCall *call, json_t **reply);
/* Cancels a call from grpc_open, unless it has finished. */
void grpc_call_drop(GrpcCall **call);
