#include "plugin/link.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"

#define STALL_MS MINUTE_MS
#define CHUNK (16 * KIB)

struct LinkIdentity {
    SSL_CTX *context;
    Digest fingerprint;
};

struct Link {
    int fd;
    SSL *tls;
    LinkWait *wait;
};

static Error *tls_error(const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return error_new(ERR_UNAVAILABLE, "%s: %s", what, reason ? reason : "the connection closed");
}

static Digest fingerprint_of(const X509 *certificate)
{
    unsigned char *der = NULL;
    int size = certificate ? i2d_X509(certificate, &der) : 0;
    Digest digest = size > 0 ? sha256_of((Str){(const char *)der, (size_t)size}) : (Digest){"none"};
    OPENSSL_free(der);
    return digest;
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (context) {
        SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
        SSL_CTX_set_num_tickets(context, 0);
    }
    return context;
}

Error *link_identity_new(LinkIdentity **out)
{
    AUTO(link_identity_drop) LinkIdentity *identity = NEW(LinkIdentity);
    identity->context = context_new(TLS_server_method());
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_NAME *name = certificate ? X509_get_subject_name(certificate) : NULL;
    bool made = identity->context && key && name &&
                X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"flotilla", -1, -1, 0) &&
                X509_set_issuer_name(certificate, name) && X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
                X509_time_adj_ex(X509_getm_notAfter(certificate), 3650, 0, NULL) && X509_set_pubkey(certificate, key) &&
                X509_sign(certificate, key, EVP_sha256()) && SSL_CTX_use_certificate(identity->context, certificate) &&
                SSL_CTX_use_PrivateKey(identity->context, key);
    identity->fingerprint = fingerprint_of(made ? certificate : NULL);
    X509_free(certificate);
    EVP_PKEY_free(key);
    if (!made)
        return tls_error("making a certificate for Jobs to call back");
    *out = MOVE(identity);
    return NULL;
}

const char *link_identity_fingerprint(const LinkIdentity *identity)
{
    return identity->fingerprint.hex;
}

void link_identity_drop(LinkIdentity **identity)
{
    if (*identity)
        SSL_CTX_free((*identity)->context);
    mem_drop(identity);
}

/* After a TLS call that did not succeed: waits until it is worth repeating, or fails. */
static Error *await_retry(Link *link, int result, const char *what)
{
    int need = SSL_get_error(link->tls, result);
    if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE)
        return tls_error(what);
    TRY(error_wrap(link->wait(link->fd, need == SSL_ERROR_WANT_WRITE, STALL_MS), "%s", what));
    ERR_clear_error();
    return NULL;
}

static Error *shake_hands(SSL_CTX *context, int (*step)(SSL *), int fd, LinkWait *wait, Link **out)
{
    AUTO(link_drop) Link *link = NEW(Link);
    *link = (Link){fd, context ? SSL_new(context) : NULL, wait};
    if (!link->tls || !SSL_set_fd(link->tls, fd))
        return tls_error("starting TLS");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    ERR_clear_error();
    for (int result; (result = step(link->tls)) != 1;)
        TRY(await_retry(link, result, "TLS handshake"));
    *out = MOVE(link);
    return NULL;
}

Error *link_accept(const LinkIdentity *identity, int fd, LinkWait *wait, Link **out)
{
    return shake_hands(identity->context, SSL_accept, fd, wait, out);
}

Error *link_connect(const char *fingerprint, int fd, LinkWait *wait, Link **out)
{
    SSL_CTX *context = context_new(TLS_client_method());
    AUTO(link_drop) Link *link = NULL;
    Error *err = shake_hands(context, SSL_connect, fd, wait, &link);
    SSL_CTX_free(context);
    if (!link)
        return err;
    if (!text_is(fingerprint_of(SSL_get0_peer_certificate(link->tls)).hex, fingerprint))
        return error_new(ERR_DENIED, "the certificate there is not that of the process that made this Job");
    *out = MOVE(link);
    return NULL;
}

void link_drop(Link **link)
{
    if (*link) {
        SSL_free((*link)->tls);
        close((*link)->fd);
    }
    mem_drop(link);
}

int link_fd(const Link *link)
{
    return link->fd;
}

static Error *write_all(Link *link, Str data)
{
    size_t written = 0;
    ERR_clear_error();
    while (!SSL_write_ex(link->tls, data.ptr, data.len, &written))
        TRY(await_retry(link, 0, "sending"));
    return NULL;
}

static Error *read_all(Link *link, void *into, size_t size)
{
    ERR_clear_error();
    for (size_t have = 0, count = 0; have < size; have += count) {
        while (!SSL_read_ex(link->tls, (char *)into + have, size - have, &count))
            TRY(await_retry(link, 0, "receiving"));
    }
    return NULL;
}

Error *link_send(Link *link, const json_t *message)
{
    AUTO_FREE char *text = doc_dump(message);
    uint32_t length = htonl((uint32_t)strlen(text));
    TRY(write_all(link, (Str){(const char *)&length, sizeof length}));
    return write_all(link, str_of(text));
}

Error *link_receive(Link *link, size_t max_size, json_t **message)
{
    uint32_t length = 0;
    TRY(read_all(link, &length, sizeof length));
    length = ntohl(length);
    if (length > max_size)
        return error_new(ERR_TOO_LARGE, "a message of %u bytes is past the limit of %zu", length, max_size);
    AUTO_FREE char *text = mem_new(length + 1, 1);
    TRY(read_all(link, text, length));
    return doc_parse((Str){text, length}, message);
}

Error *link_send_with_file(Link *link, json_t *message, const char *path)
{
    AUTO(fd_drop) int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct stat info = {0};
    if (path && (fd < 0 || fstat(fd, &info) != 0))
        return error_errno("%s", path);
    doc_set_take(message, "size", json_integer(info.st_size));
    TRY(link_send(link, message));
    char chunk[CHUNK];
    for (int64_t left = info.st_size; left > 0;) {
        ssize_t count = read(fd, chunk, MIN(sizeof chunk, (size_t)left));
        if (count <= 0)
            return error_errno("reading %s", path);
        /* Also lets other tasks run while a fast peer keeps the socket writable. */
        TRY(link->wait(link->fd, true, STALL_MS));
        TRY(write_all(link, (Str){chunk, (size_t)count}));
        left -= count;
    }
    return NULL;
}

Error *link_receive_file(Link *link, int64_t size, const char *path)
{
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno("%s", path);
    char chunk[CHUNK];
    for (int64_t left = size; left > 0; left -= (int64_t)sizeof chunk) {
        size_t count = MIN(sizeof chunk, (size_t)left);
        TRY(read_all(link, chunk, count));
        TRY(error_wrap(fd_write_all(fd, (Str){chunk, count}), "%s", path));
    }
    return NULL;
}

Error *link_send_next_file(Link *link, const char *path)
{
    json_auto_t *message = json_object();
    return link_send_with_file(link, message, path);
}

Error *link_receive_next_file(Link *link, int64_t max_size, const char *path)
{
    json_auto_t *message = NULL;
    TRY(link_receive(link, KIB, &message));
    if (doc_int(message, "size") > max_size)
        return error_new(ERR_TOO_LARGE, "%s is past its limit of size", path_base(path));
    return link_receive_file(link, doc_int(message, "size"), path);
}

Error *link_send_beat(Link *link)
{
    return write_all(link, STR("."));
}

bool link_skip_beats(Link *link)
{
    char beats[64];
    size_t count = 0;
    ERR_clear_error();
    while (SSL_read_ex(link->tls, beats, sizeof beats, &count))
        continue;
    return SSL_get_error(link->tls, 0) == SSL_ERROR_WANT_READ;
}

bool link_has_input(Link *link)
{
    char byte = 0;
    size_t count = 0;
    ERR_clear_error();
    return SSL_peek_ex(link->tls, &byte, 1, &count) || SSL_get_error(link->tls, 0) != SSL_ERROR_WANT_READ;
}
