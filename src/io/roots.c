#include "io/roots.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/hash.h"
#include "base/map.h"

enum { MAX_FILE_BYTES = 16 << 20 };

static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                      "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

/* A system has each root in several files, and decoding is what takes the time, so repeats are passed over first. */
static void add_file(X509_STORE *store, Map *seen, const char *path)
{
    AUTO(buf_drop) Buf text = {0};
    if (error_discard(fs_read(path, MAX_FILE_BYTES, &text)))
        return;
    BIO *source = BIO_new_mem_buf(buf_text(&text), (int)text.len);
    unsigned char *der = NULL;
    for (long size = 0; PEM_bytes_read_bio(&der, &size, NULL, PEM_STRING_X509, source, NULL, ""); OPENSSL_free(der)) {
        const unsigned char *at = der;
        bool is_repeat = map_put(seen, sha256_of((Str){(const char *)der, (size_t)size}).hex, store);
        X509 *certificate = is_repeat ? NULL : d2i_X509(NULL, &at, size);
        if (certificate)
            X509_STORE_add_cert(store, certificate);
        X509_free(certificate);
    }
    BIO_free(source);
    ERR_clear_error();
}

X509_STORE *roots_store(void)
{
    static X509_STORE *store;
    if (store)
        return store;
    store = X509_STORE_new();
    /* As in Go, a certificate that is itself among the roots is trusted. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    AUTO(map_drop) Map seen = {0};
    const char *file = getenv("SSL_CERT_FILE"), *dirs = getenv("SSL_CERT_DIR");
    for (size_t i = 0; text_empty(file) && i < COUNT(bundles); i++)
        file = fs_exists(bundles[i]) ? bundles[i] : NULL;
    if (file)
        add_file(store, &seen, file);
    AUTO(strlist_drop)
    StrList folders = strlist_split(text_empty(dirs) ? STR("/etc/ssl/certs:/etc/pki/tls/certs") : str_of(dirs), ':');
    for (size_t i = 0; i < folders.len; i++) {
        AUTO(strlist_drop) StrList names = {0};
        error_discard(fs_list(folders.items[i], &names));
        for (size_t j = 0; j < names.len; j++) {
            AUTO_FREE char *path = path_join(folders.items[i], names.items[j]);
            add_file(store, &seen, path);
        }
    }
    return store;
}

void roots_write(Buf *out)
{
    STACK_OF(X509) *all = X509_STORE_get1_all_certs(roots_store());
    BIO *sink = BIO_new(BIO_s_mem());
    for (int i = 0; i < sk_X509_num(all); i++)
        PEM_write_bio_X509(sink, sk_X509_value(all, i));
    char *text = NULL;
    long size = BIO_get_mem_data(sink, &text);
    buf_append(out, (Str){text, (size_t)size});
    BIO_free(sink);
    sk_X509_pop_free(all, X509_free);
}
