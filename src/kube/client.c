#include "kube/internal.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/hash.h"
#include "base/metrics.h"
#include "base/version.h"
#include "io/proxy.h"
#include "kube/skim.h"

enum {
    LISTS_AT_ONCE = 4,
    LIST_STALL_MS = 5000, /* of one page; a conversion webhook or an add-on API may hang */
    MAX_BUSY_RETRIES = 10,
    MAX_NETWORK_RETRIES = 3,
    MAX_RETRY_AFTER_S = 60,
    MAX_QUOTED_BYTES = 300,
};

static Metric retries = {"argocd_kubectl_request_retries_total", "Requests to Kubernetes that were sent again.",
                         METRIC_COUNTER, .labels = {"host", "method", "code"}};
static Metric concurrency = {"flotilla_kube_concurrency_limit", "Requests that an API server is given at once.",
                             METRIC_GAUGE, .labels = {"host"}};

static char *host_of(const char *url)
{
    const char *scheme_end = strstr(url, "://"), *host = scheme_end ? scheme_end + strlen("://") : url;
    return str_dup((Str){host, strcspn(host, "/")});
}

static bool is_loopback(const char *host_and_port)
{
    AUTO_FREE char *host = str_dup(
        (Str){host_and_port, *host_and_port == '[' ? strcspn(host_and_port, "]") + 1 : strcspn(host_and_port, ":")});
    return host_is_loopback(host);
}

KubeClient *kube_client_new(const KubeConfig *config, const KubeOptions *options)
{
    KubeClient *client = NEW(KubeClient);
    const char *shard = options && !text_empty(options->shard) ? options->shard : NULL;
    client->references = 1;
    client->config = (KubeConfig){json_deep_copy(config->cluster), json_deep_copy(config->user),
                                  text_dup(config->namespace), config->request_timeout_ms};
    client->user_agent =
        text_printf("User-Agent: flotilla/" FLOTILLA_VERSION "%s%s", shard ? " shard/" : "", shard ? shard : "");
    client->host = host_of(kube_config_server(config));
    client->read_only = options && options->read_only;
    client->compress = !is_loopback(client->host) && !doc_bool(config->cluster, "disable-compression");
    client->requests.client = client->urgent.client = client;
    client->in_flight = (Turns){throttle_limit(&client->throttle), THROTTLE_SLOW_MS};
    client->listing = (Turns){LISTS_AT_ONCE, LIST_STALL_MS};
    client->credentials.gate.limit = client->discovery.gate.limit = 1;
    return client;
}

KubeClient *kube_client_ref(KubeClient *client)
{
    client->references++;
    return client;
}

void kube_client_drop(KubeClient **client)
{
    KubeClient *self = MOVE(*client);
    if (!self || --self->references > 0)
        return;
    for (size_t i = 0; i < MAX_WATCH_CONNECTIONS; i++)
        connection_drop(&self->watching[i]);
    connection_drop(&self->requests);
    connection_drop(&self->urgent);
    turns_drop(&self->in_flight);
    turns_drop(&self->listing);
    discovery_drop(&self->discovery);
    credentials_drop(&self->credentials);
    metric_forget(&concurrency, LABELS(self->host), 1);
    json_decref(self->config.cluster);
    json_decref(self->config.user);
    free(self->config.namespace);
    free(self->user_agent);
    free(self->host);
    free(self);
}

const char *kube_client_server(const KubeClient *client)
{
    return kube_config_server(&client->config);
}

const char *kube_client_namespace(const KubeClient *client)
{
    return client->config.namespace;
}

void kube_reply_drop(KubeReply *reply)
{
    buf_drop(&reply->body);
    reply->code = 0;
}

static ErrorKind kind_of_status(int code)
{
    if (code == 404 || code == 410)
        return ERR_NOT_FOUND;
    if (code == 409)
        return ERR_CONFLICT;
    if (code == 401 || code == 403)
        return ERR_DENIED;
    return code / 100 == 4 && code != 429 && code != 408 ? ERR_INVALID : ERR_UNAVAILABLE;
}

/* The API server passes on the refusals of etcd and of its client as internal errors, which only their text tells
 * apart. */
static bool is_too_large(int code, const char *message)
{
    return code == 413 || (code == 500 && (strstr(message, "etcdserver: request is too large") ||
                                           strstr(message, "message larger than max")));
}

Error *kube_status_error(int code, Str body)
{
    AUTO(buf_drop) Buf message = {0};
    skim_decode(skim_get(body, "message"), &message);
    if (message.len == 0) {
        Str line, rest;
        str_cut(str_trim(body), '\n', &line, &rest);
        buf_printf(&message, "the server answered HTTP %d%s", code, line.len ? ": " : "");
        buf_add_utf8(&message, (Str){line.ptr, MIN(line.len, (size_t)MAX_QUOTED_BYTES)});
    }
    Error *err = error_new(is_too_large(code, buf_text(&message)) ? ERR_TOO_LARGE : kind_of_status(code), "%s",
                           buf_text(&message));
    err->code = code;
    return err;
}

static bool is_read(const KubeRequest *request)
{
    return !request->method || text_is(request->method, "GET");
}

static bool changes_nothing(const KubeRequest *request)
{
    Str path, query;
    str_cut(str_of(request->path), '?', &path, &query);
    if (is_read(request) || str_is(path, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"))
        return true;
    /* The server reads a DELETE's options from its body if it has one, and then ignores the query. */
    if (text_is(request->method, "DELETE") && request->body.len > 0) {
        json_auto_t *options = doc_load(request->body);
        return doc_array_has(doc_get(options, "dryRun"), "All");
    }
    for (Str parameter; str_next(&query, '&', &parameter);)
        if (str_is(parameter, "dryRun=All"))
            return true;
    return false;
}

static int64_t retry_after_ms(const HttpResponse *response)
{
    int64_t seconds;
    if (!str_to_int(http_header(response, "Retry-After"), &seconds) || seconds < 0)
        return 0;
    return MIN(seconds, (int64_t)MAX_RETRY_AFTER_S) * SECOND_MS;
}

/* One exchange, and one more if it failed on credentials that have been replaced since. */
static Error *exchange_authenticated(Exchange *exchange, const KubeRequest *request, HttpResponse *response)
{
    KubeClient *client = exchange->connection->client;
    Credentials *credentials = &client->credentials;
    TRY(credentials_refresh(credentials, &client->config));
    uint64_t used = credentials->generation;
    AUTO(error_drop) Error *err = kube_exchange(exchange, request, response);
    if (exchange->refused || error_is(err, ERR_CANCELLED))
        return MOVE(err);
    if (err ? !response->sent : response->status == 401) {
        if (used == credentials->generation)
            credentials_doubt(credentials, !err);
        TRY(credentials_refresh(credentials, &client->config));
        if (used != credentials->generation) {
            error_drop(&err);
            http_response_drop(response);
            err = kube_exchange(exchange, request, response);
        }
    }
    if (err && !exchange->refused && !(exchange->sink && response->status / 100 == 2))
        err = error_wrap(err, "%s", kube_client_server(client));
    return MOVE(err);
}

static Error *exchange_in_turn(Exchange *exchange, const KubeRequest *request, HttpResponse *response)
{
    KubeClient *client = exchange->connection->client;
    AUTO(turn_drop) Turn *turn = NULL;
    TRY(turn_take(&client->in_flight, &turn));
    int64_t sent_ms = clock_ms();
    Error *err = exchange_authenticated(exchange, request, response);
    if (err && !error_is(err, ERR_TIMEOUT))
        return err;
    throttle_observe(&client->throttle,
                     (ThrottleSample){sent_ms, clock_ms(), response->status == 429, client->in_flight.waiting > 0});
    turns_set_limit(&client->in_flight, throttle_limit(&client->throttle));
    metric_set(&concurrency, (double)client->in_flight.limit, LABELS(client->host));
    return err;
}

/* How long to wait before sending again, or -1 not to. */
static int64_t retry_delay(const KubeRequest *request, const HttpResponse *response, const Error *err, unsigned tries)
{
    if (err) {
        bool again = error_is(err, ERR_UNAVAILABLE) && (is_read(request) || !response->sent);
        return again && tries < MAX_NETWORK_RETRIES ? backoff_ms(tries, 200, 2 * SECOND_MS) : -1;
    }
    /* A write that timed out inside the server may have happened, though it is answered with Retry-After. */
    int64_t asked = retry_after_ms(response);
    bool busy = response->status == 429 || (response->status >= 500 && asked > 0 && is_read(request));
    if (!busy || tries >= MAX_BUSY_RETRIES)
        return -1;
    return asked + backoff_ms(tries, 100, 5 * SECOND_MS);
}

static Error *send_with_retries(KubeClient *client, const KubeRequest *request, HttpResponse *response)
{
    for (unsigned tries = 0;; tries++) {
        Exchange exchange = {.connection = request->urgent ? &client->urgent : &client->requests};
        if (request->urgent)
            return exchange_authenticated(&exchange, request, response);
        Error *err = exchange_in_turn(&exchange, request, response);
        int64_t delay = exchange.refused ? -1 : retry_delay(request, response, err, tries);
        if (delay < 0)
            return err;
        AUTO_FREE char *code = error_discard(err) ? text_dup("<error>") : text_printf("%d", response->status);
        metric_add(&retries, 1, LABELS(client->host, is_read(request) ? "GET" : request->method, code));
        http_response_drop(response);
        TRY(task_sleep(delay));
    }
}

Error *kube_send(KubeClient *client, const KubeRequest *request, KubeReply *reply)
{
    AUTO(kube_client_drop) KubeClient *held = kube_client_ref(client);
    AUTO_FREE char *written = request->json ? doc_dump(request->json) : NULL;
    KubeRequest plain = *request;
    if (written)
        plain.body = str_of(written);
    if (client->read_only && !changes_nothing(&plain))
        return error_new(ERR_DENIED, "%s %s was not sent: this process is read-only", request->method, request->path);

    AUTO(http_response_drop) HttpResponse response = {0};
    TRY(send_with_retries(client, &plain, &response));
    Error *err = response.status / 100 == 2 ? NULL : kube_status_error(response.status, buf_view(&response.body));
    if (reply) {
        kube_reply_drop(reply);
        *reply = (KubeReply){response.status, response.body};
        response.body = (Buf){0};
    }
    return err;
}

Error *kube_stream(KubeClient *client, const KubeRequest *request, StreamKind kind, HttpSink *sink, void *user,
                   int64_t *retry_after)
{
    AUTO(kube_client_drop) KubeClient *held = kube_client_ref(client);
    *retry_after = 0;
    bool watch = kind != STREAM_LIST;
    AUTO(turn_drop) Turn *turn = NULL;
    if (!watch)
        TRY(turn_take(&client->listing, &turn));
    AUTO(connection_end_watch)
    Connection *connection = watch ? connection_for_watch(client, kind) : NULL;
    AUTO(http_response_drop) HttpResponse response = {0};
    Exchange exchange = {connection ? connection : &client->requests, sink, user, watch};
    Error *err = exchange_authenticated(&exchange, request, &response);
    if (err && connection && response.status / 100 == 2)
        connection_probe_now(connection);
    TRY(err);
    if (response.status / 100 == 2)
        return NULL;
    *retry_after = retry_after_ms(&response);
    return kube_status_error(response.status, buf_view(&response.body));
}

Error *kube_call(KubeClient *client, const KubeRequest *request, json_t **out)
{
    AUTO(kube_reply_drop) KubeReply reply = {0};
    TRY(kube_send(client, request, &reply));
    return out ? error_wrap(doc_parse(buf_view(&reply.body), out), "the reply to %s", request->path) : NULL;
}

Error *kube_get(KubeClient *client, const char *path, json_t **out)
{
    return kube_call(client, &(KubeRequest){.path = path}, out);
}

/* "." and ".." are escaped too: a client or proxy would resolve them, and a DELETE would then hit the collection. */
static void add_segment(Buf *path, const char *text)
{
    buf_add_char(path, '/');
    if (text_is(text, ".") || text_is(text, ".."))
        buf_add(path, text[1] ? "%252E%252E" : "%252E");
    else
        buf_add_url_escaped(path, str_of(text));
}

void kube_path(Buf *path, const char *api_version, const char *plural, const char *ns, const char *name)
{
    buf_printf(path, "%s/%s", strchr(api_version, '/') ? "/apis" : "/api", api_version);
    if (!text_empty(ns)) {
        buf_add(path, "/namespaces");
        add_segment(path, ns);
    }
    buf_printf(path, "/%s", plural);
    if (!text_empty(name))
        add_segment(path, name);
}

void kube_query(Buf *path, const char *name, const char *value)
{
    if (text_empty(value))
        return;
    buf_printf(path, "%c%s=", strchr(buf_text(path), '?') ? '&' : '?', name);
    buf_add_url_escaped(path, str_of(value));
}
