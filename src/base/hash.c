#include "base/hash.h"

/* The direct SHA-256 calls need no provider, which would cost a small process megabytes. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <errno.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/random.h>
#include <xxhash.h>

struct Sha256 {
    SHA256_CTX state;
};

static void write_hex(char *out, const unsigned char *bytes, size_t count)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < count; i++) {
        out[2 * i] = digits[bytes[i] >> 4];
        out[2 * i + 1] = digits[bytes[i] & 15];
    }
    out[2 * count] = '\0';
}

uint64_t hash_fast(Str data, uint64_t seed)
{
    return XXH3_64bits_withSeed(data.ptr, data.len, seed);
}

Sha256 *sha256_new(void)
{
    Sha256 *hash = NEW(Sha256);
    SHA256_Init(&hash->state);
    return hash;
}

void sha256_add(Sha256 *hash, Str data)
{
    SHA256_Update(&hash->state, data.ptr, data.len);
}

void sha256_add_field(Sha256 *hash, Str data)
{
    unsigned char length[8];
    for (size_t i = 0; i < sizeof length; i++)
        length[i] = (unsigned char)((uint64_t)data.len >> (8 * i));
    SHA256_Update(&hash->state, length, sizeof length);
    sha256_add(hash, data);
}

Digest sha256_finish(Sha256 *hash)
{
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    SHA256_Final(bytes, &hash->state);
    Digest digest;
    write_hex(digest.hex, bytes, sizeof bytes);
    return digest;
}

void sha256_drop(Sha256 **hash)
{
    mem_drop(hash);
}

Digest sha256_of(Str data)
{
    Sha256 hash;
    SHA256_Init(&hash.state);
    sha256_add(&hash, data);
    return sha256_finish(&hash);
}

Digest hmac_sha256_of(Str key, Str data)
{
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    if (!HMAC(EVP_sha256(), key.ptr, (int)key.len, (const unsigned char *)data.ptr, data.len, bytes, NULL))
        abort();
    Digest digest;
    write_hex(digest.hex, bytes, sizeof bytes);
    return digest;
}

bool secret_equals(Str a, Str b)
{
    return CRYPTO_memcmp(sha256_of(a).hex, sha256_of(b).hex, sizeof(Digest)) == 0;
}

void base64_encode(Buf *out, Str data)
{
    enum { CHUNK = 3 << 20 };
    buf_reserve(out, 0);
    for (size_t at = 0; at < data.len; at += CHUNK) {
        size_t len = MIN(data.len - at, CHUNK);
        unsigned char *end = (unsigned char *)buf_reserve(out, (len + 2) / 3 * 4);
        buf_resize(out, out->len + (size_t)EVP_EncodeBlock(end, (const unsigned char *)data.ptr + at, (int)len));
    }
}

bool base64_decode(Buf *out, Str text)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    AUTO(buf_drop) Buf clean = {0};
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] != '\n' && text.ptr[i] != '\r')
            buf_add_char(&clean, text.ptr[i]);
    /* OpenSSL takes padding anywhere, and counts it as data. */
    size_t digits = strspn(buf_text(&clean), alphabet), padding = strspn(buf_text(&clean) + digits, "=");
    if (digits + padding != clean.len || clean.len % 4 != 0 || padding > 2 || clean.len > INT32_MAX)
        return false;
    unsigned char *end = (unsigned char *)buf_reserve(out, clean.len / 4 * 3);
    int len = EVP_DecodeBlock(end, (const unsigned char *)buf_text(&clean), (int)clean.len);
    buf_resize(out, len < 0 ? out->len : out->len + (size_t)len - padding);
    return len >= 0;
}

void random_fill(void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = getrandom((char *)bytes + done, count - done, 0);
        if (got < 0 && errno != EINTR)
            abort();
        done += got > 0 ? (size_t)got : 0;
    }
}

char *random_hex(size_t byte_count)
{
    AUTO_FREE unsigned char *bytes = mem_new(byte_count, 1);
    random_fill(bytes, byte_count);
    char *text = mem_new(byte_count + 1, 2);
    write_hex(text, bytes, byte_count);
    return text;
}

uint64_t random_below(uint64_t bound)
{
    uint64_t value = 0;
    random_fill(&value, sizeof value);
    return bound ? value % bound : 0;
}

uint64_t rng_next(Rng *rng)
{
    rng->state += UINT64_C(0x9E3779B97F4A7C15);
    return XXH64("", 0, rng->state);
}

uint64_t rng_below(Rng *rng, uint64_t bound)
{
    return bound ? rng_next(rng) % bound : 0;
}
