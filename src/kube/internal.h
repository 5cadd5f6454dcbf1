/* Private to src/kube: the client's state. */
#pragma once

#include "base/map.h"
#include "io/http.h"
#include "kube/credentials.h"
#include "kube/discovery.h"
#include "kube/throttle.h"
#include "kube/turns.h"

typedef enum { STREAM_LIST, STREAM_WATCH, STREAM_METADATA_WATCH, STREAM_BATCHED_WATCH } StreamKind;

/* One connection, as far as HTTP/2 allows. */
typedef struct {
    KubeClient *client;
    HttpClient *http;
    size_t watches;
    StreamKind kind;  /* of its first watch */
    int64_t heard_ms; /* when the server last sent anything on it */
    Task *prober;
} Connection;

enum { MAX_WATCH_CONNECTIONS = 16 };

typedef struct {
    Map interned;                        /* every KubeResource ever served */
    Map by_name;                         /* "group/version/Kind" and "group//Kind" to those served now */
    VEC(const KubeResource *) resources; /* served now */
    json_t *failures, *api_versions;
    char *server_version;
    uint64_t generation, fingerprint;
    uint64_t begun, ended; /* attempts, so that callers can share one */
    int64_t ended_ms;
    Error *failure; /* of the last attempt */
    Gate gate;
} Discovery;

struct KubeClient {
    size_t references;
    KubeConfig config;
    char *user_agent, *host;
    bool read_only, compress;
    Credentials credentials;
    Connection requests, urgent, watching[MAX_WATCH_CONNECTIONS];
    Throttle throttle;
    Turns in_flight, listing;
    Discovery discovery;
};

/* One attempt, whose 2xx body goes to sink. A watch goes on a connection for watches, and anything else waits for a
 * turn to list. *retry_after_ms is what a refusal asked for, else 0. Waits. */
MUST_USE Error *kube_stream(KubeClient *client, const KubeRequest *request, StreamKind kind, HttpSink *sink, void *user,
                            int64_t *retry_after_ms);

/* The error for an HTTP status and its body. */
ERROR_RESULT Error *kube_status_error(int code, Str body);

/* What one attempt needs besides its request. */
typedef struct {
    Connection *connection;
    HttpSink *sink; /* NULL: the body is buffered */
    void *user;
    bool watch;
    bool refused; /* set if the guard stopped it */
} Exchange;

/* One request with the credentials in force; any HTTP status is a success. Waits. */
MUST_USE Error *kube_exchange(Exchange *exchange, const KubeRequest *request, HttpResponse *response);
/* The connection with room for one more watch. The caller gives it back with connection_end_watch. */
Connection *connection_for_watch(KubeClient *client, StreamKind kind);
void connection_end_watch(Connection **connection);
/* After one of its watches was cut off from our side, and before that is given back. */
void connection_probe_now(Connection *connection);
void connection_drop(Connection *connection);

void discovery_drop(Discovery *discovery);
