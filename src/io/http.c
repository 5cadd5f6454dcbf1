/* Each client is one curl multi handle, whose sockets and timer live on the event loop.
 *
 * A waiting task adds its transfer and sleeps until it is done. Hooks run inside curl, which forbids changing its
 * handles there, yet a hook may drop any task or client. So while curl runs, whatever is abandoned is only put on a
 * list, and is removed when curl returns. */
#include "io/http.h"

#include <curl/curl.h>
#include <event2/event.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "io/http_options.h"
#include "io/loop.h"
#include "io/task.h"

enum { MAX_HEADER_BYTES = 256 << 10, MAX_ERROR_BODY_BYTES = 4 << 20, UNACKNOWLEDGED_MS = 45000, MAX_REDIRECTS = 10 };

typedef struct Transfer {
    LIST_ENTRY(Transfer) link;
    HttpClient *client; /* NULL once curl has let go of it */
    HttpHandle handle;
    HttpResponse *response; /* NULL once the task has stopped waiting */
    HttpSink *sink;
    void *user;
    HttpGuard *guard;
    void *guard_user;
    size_t received, max_bytes;
    bool streaming;
    Error *error;
    Signal finished;
    char detail[CURL_ERROR_SIZE];
} Transfer;

struct HttpClient {
    CURLM *multi; /* created at first use */
    Timer *timer;
    LIST_HEAD(, Transfer) transfers;
    char *reset_reason; /* a reset that was asked for while curl ran */
    int64_t rest_ms, rested_at_ms;
    bool in_curl, dropped, has_abandoned;
};

static void transfer_free(Transfer *transfer)
{
    http_handle_drop(&transfer->handle);
    error_drop(&transfer->error);
    free(transfer);
}

/* Takes the transfer from curl, then hands it to its task, or frees it if none waits. */
static void transfer_end(Transfer *transfer, Error *err)
{
    curl_multi_remove_handle(transfer->client->multi, transfer->handle.curl);
    LIST_REMOVE(transfer, link);
    transfer->client = NULL;
    if (transfer->error)
        error_drop(&err);
    else
        transfer->error = err;
    if (transfer->response)
        signal_wake_all(&transfer->finished);
    else
        transfer_free(transfer);
}

static Error *failure_of(const Transfer *transfer, CURLcode code)
{
    const char *text = transfer->detail[0] ? transfer->detail : curl_easy_strerror(code);
    switch (code) {
    case CURLE_OK:
        return NULL;
    case CURLE_OPERATION_TIMEDOUT:
        return error_new(ERR_TIMEOUT, "%s", text);
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
        return error_new(ERR_INVALID, "%s", text);
    default:
        return error_new(ERR_UNAVAILABLE, "%s", text);
    }
}

static void close_connections(HttpClient *client, const char *reason)
{
    for (Transfer *transfer = LIST_FIRST(&client->transfers), *next; transfer; transfer = next) {
        next = LIST_NEXT(transfer, link);
        transfer_end(transfer, error_new(ERR_UNAVAILABLE, "%s", reason));
    }
    if (client->multi)
        curl_multi_cleanup(MOVE(client->multi));
    timer_stop(client->timer);
}

static void client_free(HttpClient *client)
{
    close_connections(client, "the client was closed");
    timer_drop(&client->timer);
    free(client->reset_reason);
    free(client);
}

static void collect_finished(HttpClient *client)
{
    int left;
    for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &left));) {
        char *owner = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        Transfer *transfer = (Transfer *)owner;
        transfer_end(transfer, failure_of(transfer, message->data.result));
    }
    if (!client->has_abandoned)
        return;
    client->has_abandoned = false;
    for (Transfer *transfer = LIST_FIRST(&client->transfers), *next; transfer; transfer = next) {
        next = LIST_NEXT(transfer, link);
        if (!transfer->response)
            transfer_end(transfer, NULL);
    }
}

static void run_curl(HttpClient *client, curl_socket_t fd, int ready)
{
    int running;
    client->in_curl = true;
    curl_multi_socket_action(client->multi, fd, ready, &running);
    client->in_curl = false;
    int unread;
    if (client->rest_ms > 0 && ready == CURL_CSELECT_IN && ioctl(fd, FIONREAD, &unread) == 0 && unread == 0)
        client->rested_at_ms = clock_ms() + client->rest_ms;
    collect_finished(client);
    AUTO_FREE char *reason = MOVE(client->reset_reason);
    if (client->dropped)
        client_free(client);
    else if (reason)
        close_connections(client, reason);
}

static void on_timer(void *user)
{
    run_curl(user, CURL_SOCKET_TIMEOUT, 0);
}

static void on_socket_ready(evutil_socket_t fd, short what, void *user);

static void rearm(struct event *event, short what, const struct timeval *timeout)
{
    event_del(event);
    event_assign(event, loop_base(), event_get_fd(event), what, on_socket_ready, event_get_callback_arg(event));
    event_add(event, timeout);
}

/* While a client rests, the event of a socket that has data is a timer. */
static void on_socket_ready(evutil_socket_t fd, short what, void *user)
{
    HttpClient *client = user;
    struct event *event = event_base_get_running_event(loop_base());
    int64_t left_ms = client->rested_at_ms - clock_ms();
    if (what == EV_TIMEOUT) {
        client->rested_at_ms = 0;
        rearm(event, EV_PERSIST | EV_READ, NULL);
    } else if (left_ms > 0 && !(event_get_events(event) & EV_WRITE)) {
        rearm(event, 0, &(struct timeval){left_ms / 1000, left_ms % 1000 * 1000});
    } else {
        run_curl(client, fd, (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
    }
}

static int watch_socket(CURL *curl, curl_socket_t fd, int what, void *user, void *previous)
{
    (void)curl;
    HttpClient *client = user;
    if (previous)
        event_free(previous);
    if (what == CURL_POLL_REMOVE)
        return 0;
    int events = EV_PERSIST | (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
    struct event *event = event_new(loop_base(), fd, (short)events, on_socket_ready, client);
    event_add(event, NULL);
    curl_multi_assign(client->multi, fd, event);
    return 0;
}

static int set_timer(CURLM *multi, long delay_ms, void *user)
{
    (void)multi;
    HttpClient *client = user;
    if (delay_ms < 0)
        timer_stop(client->timer);
    else
        timer_start(client->timer, delay_ms);
    return 0;
}

static CURLM *client_multi(HttpClient *client)
{
    if (!client->multi) {
        client->multi = curl_multi_init();
        curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
        curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
        curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
        curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
        curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, 32L);
    }
    return client->multi;
}

HttpClient *http_client_new(void)
{
    static bool initialised;
    if (!initialised)
        initialised = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    HttpClient *client = NEW(HttpClient);
    client->timer = timer_new(on_timer, client);
    return client;
}

void http_client_set_rest(HttpClient *client, int64_t rest_ms)
{
    client->rest_ms = rest_ms;
}

void http_client_reset(HttpClient *client, const char *reason)
{
    if (client->in_curl)
        text_set(&client->reset_reason, reason);
    else
        close_connections(client, reason);
}

void http_client_drop(HttpClient **client)
{
    HttpClient *self = MOVE(*client);
    if (self && self->in_curl)
        self->dropped = true;
    else if (self)
        client_free(self);
}

static bool is_wanted(const Transfer *transfer)
{
    return transfer->response && !transfer->error;
}

static size_t on_header(char *data, size_t size, size_t count, void *user)
{
    Transfer *transfer = user;
    Str line = {data, size * count};
    if (!is_wanted(transfer))
        return 0;
    HttpResponse *response = transfer->response;
    if (str_starts(line, "HTTP/"))
        buf_resize(&response->headers, 0);
    if (response->headers.len + line.len > MAX_HEADER_BYTES) {
        transfer->error = error_new(ERR_TOO_LARGE, "the response's headers are over %d bytes", MAX_HEADER_BYTES);
        return 0;
    }
    buf_append(&response->headers, line);
    if (str_trim(line).len > 0)
        return line.len;

    long status = 0;
    curl_easy_getinfo(transfer->handle.curl, CURLINFO_RESPONSE_CODE, &status);
    response->status = (int)status;
    if (transfer->sink && status / 100 == 2 && !transfer->streaming) {
        transfer->streaming = true;
        transfer->error = transfer->sink(transfer->user, STR(""));
    }
    return transfer->error ? 0 : line.len;
}

static size_t on_body(char *data, size_t size, size_t count, void *user)
{
    Transfer *transfer = user;
    Str chunk = {data, size * count};
    if (!is_wanted(transfer) || chunk.len == 0)
        return 0;
    size_t limit = transfer->response->status / 100 == 2 ? transfer->max_bytes : MAX_ERROR_BODY_BYTES;
    transfer->received += chunk.len;
    if (transfer->received > limit)
        transfer->error = error_new(ERR_TOO_LARGE, "the response is over the limit of %zu bytes", limit);
    else if (transfer->streaming)
        transfer->error = transfer->sink(transfer->user, chunk);
    else
        buf_append(&transfer->response->body, chunk);
    return transfer->error ? 0 : chunk.len;
}

/* curl calls this for its own resends too, as when a pooled connection turns out to be dead. */
static int before_send(void *user, char *peer, char *local, int peer_port, int local_port)
{
    (void)peer, (void)local, (void)peer_port, (void)local_port;
    Transfer *transfer = user;
    if (is_wanted(transfer) && transfer->guard)
        transfer->error = transfer->guard(transfer->guard_user);
    if (!is_wanted(transfer))
        return CURL_PREREQFUNC_ABORT;
    transfer->response->sent = true;
    return CURL_PREREQFUNC_OK;
}

/* Keep-alive probes are not sent while data is unacknowledged, and the kernel would resend that for 15 minutes. */
static int tune_socket(void *user, curl_socket_t fd, curlsocktype purpose)
{
    (void)user, (void)purpose;
    unsigned limit = UNACKNOWLEDGED_MS;
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, sizeof limit);
    return CURL_SOCKOPT_OK;
}

static Error *transfer_begin(Transfer *transfer, HttpClient *client, const HttpRequest *request)
{
    TRY(http_handle_init(&transfer->handle, request));
    CURL *curl = transfer->handle.curl;
    curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, before_send);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, tune_socket);
    CURLMcode code = curl_multi_add_handle(client_multi(client), curl);
    if (code != CURLM_OK)
        return error_new(ERR_FAILED, "starting a request: %s", curl_multi_strerror(code));
    transfer->client = client;
    LIST_INSERT_HEAD(&client->transfers, transfer, link);
    return NULL;
}

static void transfer_drop(Transfer **handle)
{
    Transfer *transfer = MOVE(*handle);
    transfer->response = NULL;
    if (!transfer->client)
        transfer_free(transfer);
    else if (transfer->client->in_curl)
        transfer->client->has_abandoned = true;
    else
        transfer_end(transfer, NULL);
}

static Error *exchange(HttpClient *client, const HttpRequest *request, HttpSink *sink, void *user, HttpResponse *out,
                       char **redirect)
{
    static HttpClient *shared;
    if (task_is_cancelled())
        return error_new(ERR_CANCELLED, "cancelled");
    if (!client)
        client = shared = shared ? shared : http_client_new();
    AUTO(transfer_drop) Transfer *transfer = NEW(Transfer);
    *transfer = (Transfer){.response = out,
                           .sink = sink,
                           .user = user,
                           .guard = request->guard,
                           .guard_user = request->guard_user,
                           .max_bytes = request->max_bytes ? request->max_bytes : HTTP_DEFAULT_MAX_BYTES};
    TRY(transfer_begin(transfer, client, request));
    while (transfer->client)
        TRY(signal_wait(&transfer->finished, NO_TIMEOUT));
    if (!transfer->error && request->follow_redirects)
        *redirect = http_handle_redirect(&transfer->handle);
    return MOVE(transfer->error);
}

static void leave_out_login(HttpRequest *request, StrList *headers)
{
    StrList kept = {0};
    for (const char *const *line = request->headers; line && *line; line++)
        if (strncasecmp(*line, "Authorization:", strlen("Authorization:")) != 0)
            strlist_add(&kept, *line);
    strlist_drop(headers);
    *headers = kept;
    request->headers = (const char *const *)kept.items;
    request->username = request->password = NULL;
}

/* Redirects are followed here and not by curl, which would keep the first URL's choice of proxy. */
Error *http_stream(HttpClient *client, const HttpRequest *request, HttpSink *sink, void *user, HttpResponse *out)
{
    int64_t deadline_ms = clock_ms() + (request->timeout_ms > 0 ? request->timeout_ms : HTTP_DEFAULT_TIMEOUT_MS);
    HttpRequest next = *request;
    AUTO(strlist_drop) StrList headers = {0};
    AUTO(strlist_drop) StrList visited = {0};
    for (;;) {
        char *target = NULL;
        TRY(exchange(client, &next, sink, user, out, &target));
        if (!target)
            return NULL;
        strlist_add_take(&visited, target);
        if (visited.len > MAX_REDIRECTS)
            return error_new(ERR_INVALID, "more than %d redirects", MAX_REDIRECTS);
        if (strncasecmp(next.url, "https:", strlen("https:")) == 0 &&
            strncasecmp(target, "https:", strlen("https:")) != 0)
            return error_new(ERR_INVALID, "redirected from HTTPS to a URL that is not HTTPS");
        if (!http_redirect_keeps_login(next.url, target))
            leave_out_login(&next, &headers);
        if (out->status != 307 && out->status != 308) {
            next.method = NULL;
            next.body = STR("");
        }
        next.url = target;
        next.timeout_ms = MAX(deadline_ms - clock_ms(), 1);
        http_response_drop(out);
    }
}

Error *http_send(HttpClient *client, const HttpRequest *request, HttpResponse *out)
{
    return http_stream(client, request, NULL, NULL, out);
}

static Error *write_chunk(void *user, Str chunk)
{
    return fd_write_all(*(int *)user, chunk);
}

Error *http_download(HttpClient *client, const HttpRequest *request, const char *path, HttpResponse *out)
{
    AUTO_FREE char *own_path = text_dup(path);
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return error_errno("creating %s", path);
    Error *err = http_stream(client, request, write_chunk, &fd, out);
    if (err || out->status / 100 != 2)
        unlink(own_path);
    return err;
}

Str http_header(const HttpResponse *response, const char *name)
{
    Str rest = buf_view(&response->headers);
    for (Str line, key, value; str_next(&rest, '\n', &line);)
        if (str_cut(line, ':', &key, &value) && key.len == strlen(name) && strncasecmp(key.ptr, name, key.len) == 0)
            return str_trim(value);
    return STR("");
}

void http_response_drop(HttpResponse *response)
{
    buf_drop(&response->headers);
    buf_drop(&response->body);
    *response = (HttpResponse){0};
}
