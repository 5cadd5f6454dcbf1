/* TLS settings for io/socket.h, as OpenSSL contexts. */
#pragma once

#include <openssl/types.h>

#include "base/error.h"
#include "base/str.h"

typedef struct {
    const char *cert_file, *key_file;      /* unless both exist, a self-signed certificate is made in memory */
    const char *min_version, *max_version; /* "1.2" or "1.3"; empty: no bound above 1.2 */
    const char *ciphers;                   /* TLS 1.2 suites by IANA name, joined by colons; empty: OpenSSL's */
    const char *client_ca_file;            /* if it exists, a caller must show a certificate that it vouches for */
} TlsServerOptions;

/* The context offers HTTP/2. */
MUST_USE Error *tls_server_new(const TlsServerOptions *options, SSL_CTX **out);

typedef struct {
    bool verify;                      /* the chain, and the host name that is dialled */
    const StrList *ca_files;          /* the only roots; NULL: the system's */
    const char *cert_file, *key_file; /* a client certificate, unless empty; read again for each connection */
    bool http2;
} TlsClientOptions;

MUST_USE Error *tls_client_new(const TlsClientOptions *options, SSL_CTX **out);

void tls_drop(SSL_CTX **context);
