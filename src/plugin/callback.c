#include "plugin/callback.h"

#include <curl/curl.h>
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/map.h"
#include "io/loop.h"
#include "io/pool.h"
#include "io/web.h"

enum { MAX_STRANGERS = 64, GREETING_MS = 10000, MAX_GREETING = 1024, TOKEN_BYTES = 32 };

struct Callback {
    int fd;
    char *address;
    LinkIdentity *identity;
    Map invitations; /* by the token's digest, so that the time of a lookup tells nothing about tokens */
    Task *acceptor;
    Map strangers; /* connections that have shown no token yet, oldest first */
    uint64_t accepted;
};

typedef struct {
    Callback *callback;
    char *key;
    int fd;
    Task *task;
    Timer *deadline;
} Stranger;

typedef struct {
    const char *api_server;
    char *host;
    int port, fd;
} Binding;

static Error *resolve(const char *host, int port, int type, struct addrinfo **found)
{
    AUTO_FREE char *service = text_printf("%d", port);
    int status = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = type}, found);
    return status ? error_new(ERR_UNAVAILABLE, "%s: %s", host, gai_strerror(status)) : NULL;
}

static void addresses_drop(struct addrinfo **addresses)
{
    if (*addresses)
        freeaddrinfo(MOVE(*addresses));
}

static Error *local_name(int fd, char **host, int *port)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char name[NI_MAXHOST], service[NI_MAXSERV];
    if (getsockname(fd, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, name, sizeof name, service, sizeof service,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_errno("getsockname");
    if (host)
        text_set(host, name);
    if (port)
        *port = (int)strtol(service, NULL, 10);
    return NULL;
}

static char *url_host(const char *url)
{
    CURLU *parsed = curl_url();
    char *part = NULL;
    if (curl_url_set(parsed, CURLUPART_URL, url, CURLU_GUESS_SCHEME) == CURLUE_OK)
        curl_url_get(parsed, CURLUPART_HOST, &part, 0);
    Str host = str_of(part);
    char *copy = str_dup(str_starts(host, "[") ? (Str){host.ptr + 1, host.len - 2} : host);
    curl_free(part);
    curl_url_cleanup(parsed);
    return copy;
}

/* Connecting a datagram socket sends nothing, but makes the kernel choose a source address. */
static Error *find_own_address(Binding *binding)
{
    AUTO_FREE char *server = url_host(binding->api_server);
    AUTO(addresses_drop) struct addrinfo *found = NULL;
    TRY(resolve(server, 443, SOCK_DGRAM, &found));
    AUTO(fd_drop) int fd = socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, found->ai_addr, found->ai_addrlen) != 0)
        return error_errno("finding the route to %s", server);
    return local_name(fd, &binding->host, NULL);
}

static Error *listen_on(const char *host, Binding *binding)
{
    AUTO(addresses_drop) struct addrinfo *found = NULL;
    TRY(resolve(host, binding->port, SOCK_STREAM, &found));
    AUTO(fd_drop) int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0)
        return error_errno("listening on %s port %d", host, binding->port);
    TRY(local_name(fd, NULL, &binding->port));
    binding->fd = fd;
    fd = -1;
    return NULL;
}

static Error *bind_port(void *user)
{
    Binding *binding = user;
    if (text_empty(binding->host))
        TRY(find_own_address(binding));
    Error *err = listen_on(binding->host, binding);
    if (!err || (err->code != EADDRNOTAVAIL && err->code != 0))
        return err;
    /* The address is not ours, or is known only inside the cluster: a Service or a gateway leads here. */
    error_drop(&err);
    return listen_on(strchr(binding->host, ':') ? "::" : "0.0.0.0", binding);
}

static void dismiss(void *user)
{
    Stranger *stranger = user;
    map_remove(&stranger->callback->strangers, stranger->key);
    timer_drop(&stranger->deadline);
    task_drop(&stranger->task);
    fd_drop(&stranger->fd);
    free(stranger->key);
    free(stranger);
}

static Error *check_token(Callback *callback, int fd)
{
    AUTO(link_drop) Link *link = NULL;
    TRY(link_accept(callback->identity, fd, task_wait_fd, &link));
    json_auto_t *greeting = NULL;
    TRY(link_receive(link, MAX_GREETING, &greeting));
    Invitation *invitation = map_remove(&callback->invitations, sha256_of(str_of(doc_str(greeting, "token"))).hex);
    if (!invitation) {
        log_warn("refused a Job's callback: its token is wrong, used or expired");
        json_auto_t *refusal = json_pack("{s:s}", "error", "the token is wrong, used or expired");
        return link_send(link, refusal);
    }
    invitation->link = MOVE(link);
    signal_wake_all(invitation->arrived);
    return NULL;
}

static void greet(void *user)
{
    Stranger *stranger = user;
    int fd = stranger->fd;
    stranger->fd = -1;
    AUTO(error_drop) Error *err = check_token(stranger->callback, fd);
    if (task_is_cancelled())
        return;
    if (err)
        log_debug("a connection to the callback port failed: %s", err->message);
    timer_start(stranger->deadline, 0);
}

static void receive_stranger(Callback *callback, int fd)
{
    /* An agent needs milliseconds, so the oldest is the least likely to be one. */
    MapIter oldest = map_iter(&callback->strangers);
    if (map_count(&callback->strangers) >= MAX_STRANGERS && map_next(&oldest))
        dismiss(oldest.value);
    Stranger *stranger = NEW(Stranger);
    *stranger = (Stranger){callback, text_printf("%llu", (unsigned long long)callback->accepted++), fd,
                           task_start(greet, stranger), timer_new(dismiss, stranger)};
    timer_start(stranger->deadline, GREETING_MS);
    map_put(&callback->strangers, stranger->key, stranger);
}

static void accept_all(void *user)
{
    Callback *callback = user;
    while (!error_discard(task_wait_fd(callback->fd, false, NO_TIMEOUT))) {
        int fd = accept4(callback->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0)
            receive_stranger(callback, fd);
        else if (errno != EAGAIN)
            error_discard(task_sleep(100));
    }
}

Error *callback_listen(const char *address, const char *api_server, Callback **out)
{
    AUTO(callback_drop) Callback *callback = NEW(Callback);
    Binding binding = {api_server, .fd = -1};
    Error *err = text_empty(address) ? NULL : address_parse(address, &binding.host, &binding.port);
    if (!err)
        err = pool_run(bind_port, &binding);
    AUTO_FREE char *host = binding.host;
    callback->fd = binding.fd;
    TRY(error_wrap(err, "--job-callback-address"));
    TRY(link_identity_new(&callback->identity));
    callback->address = text_printf(host && strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, binding.port);
    callback->acceptor = task_start(accept_all, callback);
    *out = MOVE(callback);
    return NULL;
}

void callback_drop(Callback **callback)
{
    Callback *self = MOVE(*callback);
    if (!self)
        return;
    task_drop(&self->acceptor);
    for (MapIter it = map_iter(&self->strangers); map_next(&it);)
        dismiss(it.value);
    fd_drop(&self->fd);
    link_identity_drop(&self->identity);
    free(self->address);
    free(self);
}

const char *callback_address(const Callback *callback)
{
    return callback->address;
}

const char *callback_fingerprint(const Callback *callback)
{
    return link_identity_fingerprint(callback->identity);
}

void callback_invite(Callback *callback, Signal *arrived, Invitation *out)
{
    *out = (Invitation){callback, random_hex(TOKEN_BYTES), .arrived = arrived};
    map_put(&callback->invitations, sha256_of(str_of(out->token)).hex, out);
}

void invitation_drop(Invitation *invitation)
{
    if (invitation->token)
        map_remove(&invitation->callback->invitations, sha256_of(str_of(invitation->token)).hex);
    link_drop(&invitation->link);
    mem_drop(&invitation->token);
}
