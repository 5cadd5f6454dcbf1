#include "io/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "io/roots.h"

static const unsigned char HTTP2_PROTOCOL[] = {2, 'h', '2'};

static Error *openssl_error(const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return error_new(ERR_INVALID, "%s: %s", what, reason ? reason : "cannot be read");
}

static int choose_http2(SSL *ssl, const unsigned char **out, unsigned char *out_len, const unsigned char *offered,
                        unsigned offered_len, void *user)
{
    (void)ssl, (void)user;
    int result = SSL_select_next_proto((unsigned char **)out, out_len, HTTP2_PROTOCOL, sizeof(HTTP2_PROTOCOL), offered,
                                       offered_len);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static Error *load_identity(SSL_CTX *context, const char *cert_file, const char *key_file)
{
    if (!SSL_CTX_use_certificate_chain_file(context, cert_file))
        return error_wrap(openssl_error(cert_file), "TLS certificate");
    if (!SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) || !SSL_CTX_check_private_key(context))
        return error_wrap(openssl_error(key_file), "TLS key");
    return NULL;
}

/* RSA, because the one TLS 1.2 suite that Argo CD allows by default needs it. */
static Error *make_identity(SSL_CTX *context)
{
    const long year_s = 365L * 24 * 3600;
    EVP_PKEY *key = EVP_RSA_gen(2048);
    X509 *cert = X509_new();
    X509_EXTENSION *names = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, "DNS:localhost,DNS:reposerver");
    bool made = key && cert && names && X509_set_version(cert, X509_VERSION_3) &&
                ASN1_INTEGER_set(X509_get_serialNumber(cert), 1) && X509_gmtime_adj(X509_getm_notBefore(cert), 0) &&
                X509_gmtime_adj(X509_getm_notAfter(cert), year_s) &&
                X509_NAME_add_entry_by_txt(X509_get_subject_name(cert), "O", MBSTRING_ASC,
                                           (const unsigned char *)"Flotilla", -1, -1, 0) &&
                X509_set_issuer_name(cert, X509_get_subject_name(cert)) && X509_add_ext(cert, names, -1) &&
                X509_set_pubkey(cert, key) && X509_sign(cert, key, EVP_sha256()) &&
                SSL_CTX_use_certificate(context, cert) && SSL_CTX_use_PrivateKey(context, key);
    X509_EXTENSION_free(names);
    X509_free(cert);
    EVP_PKEY_free(key);
    return made ? NULL : openssl_error("making a self-signed certificate");
}

static int version_number(const char *name, int fallback)
{
    if (text_is(name, "1.3"))
        return TLS1_3_VERSION;
    return text_is(name, "1.2") ? TLS1_2_VERSION : fallback;
}

static Error *set_ciphers(SSL_CTX *context, const char *ciphers)
{
    AUTO(strlist_drop) StrList names = strlist_split(str_of(ciphers), ':');
    AUTO(strlist_drop) StrList known = {0};
    for (size_t i = 0; i < names.len; i++) {
        const char *name = OPENSSL_cipher_name(names.items[i]);
        if (text_is(name, "(NONE)"))
            return error_new(ERR_USAGE, "unknown TLS cipher suite %s: use IANA names such as %s", names.items[i],
                             "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384");
        /* As in Go, the suites of TLS 1.3 are always on. */
        if (!text_starts(name, "TLS_"))
            strlist_add(&known, name);
    }
    if (known.len == 0)
        return names.len && !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ? openssl_error(ciphers) : NULL;
    AUTO_FREE char *list = strlist_join(&known, ":");
    return SSL_CTX_set_cipher_list(context, list) ? NULL : openssl_error(ciphers);
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        abort();
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    /* As in Go, a certificate that is itself among the roots is trusted. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return context;
}

static Error *trust(SSL_CTX *context, const char *ca_file)
{
    return SSL_CTX_load_verify_file(context, ca_file) ? NULL : error_wrap(openssl_error(ca_file), "CA certificate");
}

/* Only a file that is surely absent turns the check off: one that cannot be reached is an error. */
static Error *require_client_certificates(SSL_CTX *context, const char *ca_file)
{
    if (text_empty(ca_file) || (access(ca_file, F_OK) != 0 && errno == ENOENT))
        return NULL;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    TRY(trust(context, ca_file));
    log_info("mutual TLS is on: callers need a certificate from the CA in %s", ca_file);
    return NULL;
}

Error *tls_server_new(const TlsServerOptions *options, SSL_CTX **out)
{
    int lowest = version_number(options->min_version, TLS1_2_VERSION);
    int highest = version_number(options->max_version, TLS1_3_VERSION);
    if (lowest > highest)
        return error_new(ERR_USAGE, "the lowest TLS version, %s, is above the highest, %s", options->min_version,
                         options->max_version);
    AUTO(tls_drop) SSL_CTX *context = context_new(TLS_server_method());
    SSL_CTX_set_min_proto_version(context, lowest);
    SSL_CTX_set_max_proto_version(context, highest);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_alpn_select_cb(context, choose_http2, NULL);
    TRY(set_ciphers(context, options->ciphers));
    TRY(require_client_certificates(context, options->client_ca_file));
    if (!text_empty(options->cert_file) && fs_exists(options->cert_file) && fs_exists(options->key_file))
        TRY(load_identity(context, options->cert_file, options->key_file));
    else
        TRY(make_identity(context));
    *out = MOVE(context);
    return NULL;
}

static void free_paths(void *context, void *paths, CRYPTO_EX_DATA *data, int index, long number, void *user)
{
    (void)context, (void)data, (void)index, (void)number, (void)user;
    if (paths)
        strlist_drop(paths);
    free(paths);
}

/* Files that are being replaced may not match for a moment; the connection then fails, and the next one works. */
static int reload_identity(SSL *ssl, void *user)
{
    const StrList *paths = user;
    if (!SSL_use_certificate_chain_file(ssl, paths->items[0]) ||
        !SSL_use_PrivateKey_file(ssl, paths->items[1], SSL_FILETYPE_PEM))
        ERR_clear_error();
    return 1;
}

/* A mounted Secret is renewed in place, so each connection reads the files again. */
static Error *follow_identity(SSL_CTX *context, const char *cert_file, const char *key_file)
{
    static int index = -1;
    TRY(load_identity(context, cert_file, key_file));
    if (index < 0)
        index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_paths);
    StrList *paths = NEW(StrList);
    *paths = strlist_of(cert_file, key_file);
    SSL_CTX_set_ex_data(context, index, paths);
    SSL_CTX_set_cert_cb(context, reload_identity, paths);
    return NULL;
}

Error *tls_client_new(const TlsClientOptions *options, SSL_CTX **out)
{
    AUTO(tls_drop) SSL_CTX *context = context_new(TLS_client_method());
    if (options->http2)
        SSL_CTX_set_alpn_protos(context, HTTP2_PROTOCOL, sizeof(HTTP2_PROTOCOL));
    if (!text_empty(options->cert_file))
        TRY(follow_identity(context, options->cert_file, options->key_file));
    if (options->verify) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        if (!options->ca_files)
            SSL_CTX_set1_cert_store(context, roots_store());
        for (size_t i = 0; options->ca_files && i < options->ca_files->len; i++)
            TRY(trust(context, options->ca_files->items[i]));
    }
    *out = MOVE(context);
    return NULL;
}

void tls_drop(SSL_CTX **context)
{
    SSL_CTX_free(MOVE(*context));
}
