/* Connections to the API server, and single exchanges on them.
 *
 * Watches are spread over several connections because libcurl visits every stream of a connection whenever one of them
 * has data, as long as descriptors are plentiful. Those for metadata alone are many and mostly quiet, so they are
 * packed closer, apart from the others. A quiet watch looks the same as a connection that a load balancer has
 * forgotten, so a silent connection is asked for /version, and is closed if nothing at all comes back. */
#include "kube/internal.h"

#include "base/clock.h"
#include "base/doc.h"
#include "base/metrics.h"
#include "io/descriptors.h"

enum { WATCHES_PER_CONNECTION = 10, METADATA_WATCHES_PER_CONNECTION = 30 };
enum { BATCH_MS = 100, SILENCE_MS = 30000, PROBE_TIMEOUT_MS = 15000, REQUEST_TIMEOUT_MS = 60000 };

/* With the pair through which libcurl can be woken. */
enum { DESCRIPTORS_PER_CONNECTION = 3 };
static size_t open_connections; /* to all clusters */

static Metric requests = {"argocd_kubectl_requests_total", "Requests to Kubernetes.", METRIC_COUNTER,
                          .labels = {"host", "method", "code"}};
static Metric durations = {"argocd_kubectl_request_duration_seconds", "Time to Kubernetes' reply, watches aside.",
                           METRIC_HISTOGRAM, .labels = {"host", "verb"}, .bounds = {0.005, 0.1, 0.5, 2, 8, 30}};

static void add_impersonation(StrList *headers, const json_t *user)
{
    if (*doc_str(user, "as"))
        strlist_addf(headers, "Impersonate-User: %s", doc_str(user, "as"));
    if (*doc_str(user, "as-uid"))
        strlist_addf(headers, "Impersonate-Uid: %s", doc_str(user, "as-uid"));
    DOC_EACH(group, doc_get(user, "as-groups"))
        strlist_addf(headers, "Impersonate-Group: %s", doc_str(group, ""));
    const char *key;
    json_t *values;
    json_object_foreach(doc_get(user, "as-user-extra"), key, values) {
        AUTO(buf_drop) Buf escaped = {0};
        buf_add_url_escaped(&escaped, str_of(key));
        DOC_EACH(value, values)
            strlist_addf(headers, "Impersonate-Extra-%s: %s", buf_text(&escaped), doc_str(value, ""));
    }
}

static StrList headers_for(const KubeClient *client, const KubeRequest *request, bool secure)
{
    StrList headers = strlist_of(client->user_agent);
    strlist_addf(&headers, "Accept: %s", request->accept ? request->accept : KUBE_JSON);
    if (request->body.len > 0)
        strlist_addf(&headers, "Content-Type: %s", request->content_type ? request->content_type : KUBE_JSON);
    if (secure && client->credentials.token.len > 0)
        strlist_addf(&headers, "Authorization: Bearer %s", buf_text(&client->credentials.token));
    if (!text_empty(request->impersonate))
        strlist_addf(&headers, "Impersonate-User: %s", request->impersonate);
    else
        add_impersonation(&headers, client->config.user);
    return headers;
}

typedef struct {
    Exchange *exchange;
    const KubeRequest *request;
} Hooks;

static Error *on_chunk(void *user, Str chunk)
{
    Exchange *exchange = ((Hooks *)user)->exchange;
    exchange->connection->heard_ms = clock_ms();
    return exchange->sink(exchange->user, chunk);
}

static Error *ask_guard(void *user)
{
    Hooks *hooks = user;
    Error *err = hooks->request->guard(hooks->request->guard_user);
    hooks->exchange->refused = err != NULL;
    return err;
}

static HttpRequest transport_for(const KubeClient *client, bool secure)
{
    const json_t *cluster = client->config.cluster;
    const Credentials *credentials = &client->credentials;
    HttpRequest http = {.tls = {.ca = buf_view(&credentials->ca),
                                .cert = buf_view(&credentials->cert),
                                .key = buf_view(&credentials->key),
                                .server_name = doc_str(cluster, "tls-server-name"),
                                .insecure = doc_bool(cluster, "insecure-skip-tls-verify")},
                        .timeout_ms = client->config.request_timeout_ms};
    if (*doc_str(cluster, "proxy-url")) {
        http.proxy = doc_str(cluster, "proxy-url");
        http.no_proxy = "";
    }
    if (secure && credentials->token.len == 0) {
        http.username = doc_str(client->config.user, "username");
        http.password = doc_str(client->config.user, "password");
    }
    return http;
}

static void count_exchange(const Exchange *exchange, const char *method, int status, int64_t started_ms)
{
    const char *host = exchange->connection->client->host;
    AUTO_FREE char *code = status ? text_printf("%d", status) : text_dup("<error>");
    metric_add(&requests, 1, LABELS(host, method, code));
    if (!exchange->watch)
        metric_observe(&durations, (double)(clock_ms() - started_ms) / 1000, LABELS(host, method));
}

static void connection_open(Connection *connection)
{
    if (connection->http)
        return;
    connection->http = http_client_new();
    open_connections++;
}

Error *kube_exchange(Exchange *exchange, const KubeRequest *request, HttpResponse *response)
{
    Connection *connection = exchange->connection;
    KubeClient *client = connection->client;
    AUTO_FREE char *url = text_printf("%s%s", kube_client_server(client), request->path);
    /* As in kubectl, credentials never travel in the clear. */
    bool secure = text_starts(url, "https://");
    AUTO(strlist_drop) StrList headers = headers_for(client, request, secure);
    Hooks hooks = {exchange, request};
    HttpRequest http = transport_for(client, secure);
    http.method = request->method ? request->method : "GET";
    http.url = url;
    http.headers = (const char *const *)headers.items;
    http.body = request->body;
    http.compress = client->compress && !exchange->watch;
    http.max_bytes = exchange->sink ? SIZE_MAX : 0;
    http.guard = request->guard ? ask_guard : NULL;
    http.guard_user = &hooks;
    if (request->timeout_ms || !http.timeout_ms)
        http.timeout_ms = request->timeout_ms ? request->timeout_ms : REQUEST_TIMEOUT_MS;
    connection_open(connection);

    int64_t started_ms = clock_ms();
    Error *err = http_stream(connection->http, &http, exchange->sink ? on_chunk : NULL, &hooks, response);
    if (error_is(err, ERR_CANCELLED) || exchange->refused)
        return err;
    /* A server that refuses before it has read the request may reset the stream, which cuts off only its explanation.
     */
    if (error_is(err, ERR_UNAVAILABLE) && response->status / 100 == 4)
        error_drop(&err);
    count_exchange(exchange, http.method, response->status, started_ms);
    if (!err)
        connection->heard_ms = clock_ms();
    else if (error_is(err, ERR_TIMEOUT) && connection->heard_ms <= started_ms)
        http_client_reset(connection->http, "the connection stopped answering");
    else if (!response->sent)
        err = descriptors_explain(err);
    return err;
}

static void probe_while_silent(void *user)
{
    Connection *connection = user;
    while (!error_discard(task_sleep(MAX(connection->heard_ms + SILENCE_MS - clock_ms(), 0)))) {
        if (clock_ms() - connection->heard_ms < SILENCE_MS)
            continue;
        AUTO(http_response_drop) HttpResponse response = {0};
        KubeRequest probe = {.path = "/version", .timeout_ms = PROBE_TIMEOUT_MS};
        if (error_discard(kube_exchange(&(Exchange){.connection = connection}, &probe, &response)))
            connection->heard_ms = clock_ms();
    }
}

/* One with room for that sort of watch, else an idle one, else the least busy of those that are open. */
static Connection *choose_connection(KubeClient *client, StreamKind kind)
{
    size_t room = kind == STREAM_METADATA_WATCH ? METADATA_WATCHES_PER_CONNECTION : WATCHES_PER_CONNECTION;
    bool may_open = open_connections * DESCRIPTORS_PER_CONNECTION < descriptors_limit() / 4;
    Connection *least = client->watching;
    for (Connection *next = client->watching; next < client->watching + MAX_WATCH_CONNECTIONS; next++) {
        if (next->watches > 0 && next->watches < room && next->kind == kind)
            return next;
        if (next->watches < least->watches && (may_open || next->http))
            least = next;
    }
    return least;
}

Connection *connection_for_watch(KubeClient *client, StreamKind kind)
{
    Connection *connection = choose_connection(client, kind);
    connection_open(connection);
    if (connection->watches++ == 0) {
        connection->client = client;
        connection->kind = kind;
        http_client_set_rest(connection->http, kind == STREAM_BATCHED_WATCH ? BATCH_MS : 0);
        connection->heard_ms = clock_ms();
        connection->prober = task_start(probe_while_silent, connection);
    }
    return connection;
}

/* libcurl may hold events of the other watches that it read along with that one's, until the socket next has data. */
void connection_probe_now(Connection *connection)
{
    task_drop(&connection->prober);
    connection->heard_ms = clock_ms() - SILENCE_MS;
    connection->prober = task_start(probe_while_silent, connection);
}

void connection_end_watch(Connection **connection)
{
    Connection *self = MOVE(*connection);
    if (self && --self->watches == 0)
        task_drop(&self->prober);
}

void connection_drop(Connection *connection)
{
    task_drop(&connection->prober);
    open_connections -= connection->http != NULL;
    http_client_drop(&connection->http);
}
