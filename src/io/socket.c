#include "io/socket.h"

#include <errno.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "io/address.h"
#include "io/descriptors.h"
#include "io/loop.h"
#include "io/task.h"

#define UNIX_PREFIX "unix:"
#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

static Error *unix_address(const char *address, struct sockaddr_un *out)
{
    const char *path = address + strlen(UNIX_PREFIX);
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof(out->sun_path))
        return error_new(ERR_INVALID, "a socket's path may have %zu bytes at most", sizeof(out->sun_path) - 1);
    memcpy(out->sun_path, path, strlen(path) + 1);
    return NULL;
}

static void set_option(int fd, int level, int name, int value)
{
    /* Fails only where the option has no meaning, as TCP's on a Unix socket. */
    (void)setsockopt(fd, level, name, &value, sizeof(value));
}

static Error *listen_at(const struct sockaddr *address, socklen_t length, int *out)
{
    AUTO(fd_drop) int fd = socket(address->sa_family, SOCKET_TYPE, 0);
    if (fd < 0)
        return error_errno("socket");
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd, address, length) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno("bind");
    *out = fd;
    fd = -1;
    return NULL;
}

static Error *listen_unix(const char *address, int *fd)
{
    struct sockaddr_un local;
    TRY(unix_address(address, &local));
    unlink(local.sun_path);
    return listen_at((struct sockaddr *)&local, sizeof(local), fd);
}

static Error *listen_tcp(const char *address, int *fd)
{
    AUTO_FREE char *host = NULL;
    int port = 0;
    TRY(address_parse(address, &host, &port));
    /* As in Go, the IPv4 wildcard means both families. */
    if (text_empty(host) || text_is(host, "0.0.0.0")) {
        struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
        if (!error_discard(listen_at((struct sockaddr *)&any, sizeof(any), fd)))
            return NULL;
    }
    AUTO_FREE char *service = text_printf("%d", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    int status = getaddrinfo(text_empty(host) ? "0.0.0.0" : host, service, &hints, &found);
    if (status)
        return error_new(ERR_INVALID, "%s", gai_strerror(status));
    Error *err = listen_at(found->ai_addr, found->ai_addrlen, fd);
    freeaddrinfo(found);
    return err;
}

Error *socket_listen(const char *address, int *fd)
{
    Error *err = text_starts(address, UNIX_PREFIX) ? listen_unix(address, fd) : listen_tcp(address, fd);
    return error_wrap(err, "listening on %s", address);
}

static struct bufferevent *wrap(int fd, SSL *ssl, enum bufferevent_ssl_state state)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 15);
    /* Deferred, so that no callback runs inside a write by one of our tasks. */
    int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;
    struct bufferevent *socket = ssl ? bufferevent_openssl_socket_new(loop_base(), fd, ssl, state, options)
                                     : bufferevent_socket_new(loop_base(), fd, options);
    if (!socket)
        abort();
    bufferevent_set_max_single_write(socket, 256 * KIB);
    return socket;
}

struct bufferevent *socket_accept(int fd, SSL_CTX *tls)
{
    return wrap(fd, tls ? SSL_new(tls) : NULL, BUFFEREVENT_SSL_ACCEPTING);
}

/* Shared by the task that asks and the thread that answers; the last to let go frees it. */
typedef struct {
    atomic_int owners;
    atomic_bool done;
    int ready, status;
    char *host, *service;
    struct addrinfo *found;
} Lookup;

static void lookup_drop(Lookup **handle)
{
    Lookup *lookup = MOVE(*handle);
    if (!lookup || atomic_fetch_sub(&lookup->owners, 1) > 1)
        return;
    if (lookup->found)
        freeaddrinfo(lookup->found);
    fd_drop(&lookup->ready);
    free(lookup->host);
    free(lookup->service);
    free(lookup);
}

static void *lookup_run(void *user)
{
    Lookup *lookup = user;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    lookup->status = getaddrinfo(lookup->host, lookup->service, &hints, &lookup->found);
    lookup->done = true;
    eventfd_write(lookup->ready, 1);
    lookup_drop(&lookup);
    return NULL;
}

static Error *lookup_wait(Lookup *lookup, int64_t deadline)
{
    struct addrinfo numeric = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    if (getaddrinfo(lookup->host, lookup->service, &numeric, &lookup->found) == 0)
        return NULL;
    lookup->ready = eventfd(0, EFD_CLOEXEC);
    if (lookup->ready < 0)
        return error_errno("eventfd");

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    lookup->owners++;
    int failure = pthread_create(&thread, NULL, lookup_run, lookup);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        lookup->owners--;
        errno = failure;
        return error_errno("starting a thread");
    }
    pthread_detach(thread);
    while (!lookup->done)
        TRY(error_wrap(task_wait_fd(lookup->ready, false, MAX(deadline - clock_ms(), 0)), "looking up the name"));
    return lookup->status ? error_new(ERR_UNAVAILABLE, "%s", gai_strerror(lookup->status)) : NULL;
}

static Error *connect_to(const struct sockaddr *address, socklen_t length, int64_t deadline, int *out)
{
    AUTO(fd_drop) int fd = socket(address->sa_family, SOCKET_TYPE, 0);
    if (fd < 0)
        return error_errno("socket");
    if (connect(fd, address, length) < 0) {
        if (errno != EINPROGRESS)
            return error_errno("connect");
        TRY(task_wait_fd(fd, true, MAX(deadline - clock_ms(), 0)));
        int failure = 0;
        socklen_t size = sizeof(failure);
        if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size) < 0 || failure) {
            errno = failure ? failure : errno;
            return error_errno("connect");
        }
    }
    *out = fd;
    fd = -1;
    return NULL;
}

static Error *connect_tcp(const char *host, int port, int64_t deadline, int *fd)
{
    AUTO(lookup_drop) Lookup *lookup = NEW(Lookup);
    lookup->owners = 1;
    lookup->ready = -1;
    lookup->host = text_dup(text_empty(host) ? "localhost" : host);
    lookup->service = text_printf("%d", port);
    TRY(lookup_wait(lookup, deadline));
    Error *err = NULL;
    for (const struct addrinfo *at = lookup->found; at; at = at->ai_next) {
        error_drop(&err);
        /* A silent address leaves time for the next. */
        int64_t own_deadline = at->ai_next ? (clock_ms() + deadline) / 2 : deadline;
        err = connect_to(at->ai_addr, at->ai_addrlen, own_deadline, fd);
        if (!err || error_is(err, ERR_CANCELLED))
            break;
    }
    return err;
}

typedef struct {
    Signal done;
    bool failed;
    const char *failure;
} Handshake;

static void on_handshake(struct bufferevent *socket, short events, void *user)
{
    Handshake *handshake = user;
    handshake->failed |= events != BEV_EVENT_CONNECTED;
    handshake->failure = socket_failure(socket, events);
    signal_wake_all(&handshake->done);
}

static Error *shake_hands(int fd, SSL_CTX *tls, const char *host, int64_t deadline, struct bufferevent **out)
{
    SSL *ssl = SSL_new(tls);
    if (!ssl)
        abort();
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host)) {
        SSL_set_tlsext_host_name(ssl, host);
        SSL_set1_host(ssl, host);
    }
    ERR_clear_error();
    Handshake handshake = {0};
    AUTO(socket_drop) struct bufferevent *socket = wrap(fd, ssl, BUFFEREVENT_SSL_CONNECTING);
    bufferevent_setcb(socket, NULL, NULL, on_handshake, &handshake);
    TRY(error_wrap(signal_wait(&handshake.done, MAX(deadline - clock_ms(), 0)), "TLS handshake"));
    if (handshake.failed)
        return error_new(ERR_UNAVAILABLE, "TLS handshake: %s", handshake.failure);
    bufferevent_setcb(socket, NULL, NULL, NULL, NULL);
    *out = MOVE(socket);
    return NULL;
}

static Error *dial(const char *address, SSL_CTX *tls, int64_t deadline, struct bufferevent **out)
{
    AUTO_FREE char *host = NULL;
    int fd = -1, port = 0;
    if (text_starts(address, UNIX_PREFIX)) {
        struct sockaddr_un local;
        TRY(unix_address(address, &local));
        TRY(connect_to((struct sockaddr *)&local, sizeof(local), deadline, &fd));
    } else {
        TRY(address_parse(address, &host, &port));
        TRY(connect_tcp(host, port, deadline, &fd));
    }
    if (tls)
        return shake_hands(fd, tls, text_empty(host) ? "localhost" : host, deadline, out);
    *out = wrap(fd, NULL, BUFFEREVENT_SSL_OPEN);
    return NULL;
}

Error *socket_connect(const char *address, SSL_CTX *tls, int64_t timeout_ms, struct bufferevent **out)
{
    Error *err = dial(address, tls, clock_ms() + timeout_ms, out);
    if (err && err->kind != ERR_CANCELLED)
        err->kind = ERR_UNAVAILABLE;
    return error_wrap(descriptors_explain(err), "connecting to %s", address);
}

const char *socket_failure(struct bufferevent *socket, short events)
{
    int failure = errno;
    if (events & BEV_EVENT_TIMEOUT)
        return "the peer has stalled";
    SSL *ssl = bufferevent_openssl_get_ssl(socket);
    if (ssl && (SSL_get_verify_mode(ssl) & SSL_VERIFY_PEER) && SSL_get_verify_result(ssl) != X509_V_OK)
        return X509_verify_cert_error_string(SSL_get_verify_result(ssl));
    for (unsigned long code; ssl && (code = bufferevent_get_openssl_error(socket));)
        if (ERR_reason_error_string(code))
            return ERR_reason_error_string(code);
    return (events & BEV_EVENT_ERROR) && failure ? strerrordesc_np(failure) : "the peer closed the connection";
}

void socket_drop(struct bufferevent **socket)
{
    if (*socket)
        bufferevent_free(MOVE(*socket));
}
