/* Hashes, encodings and randomness. */
#pragma once

#include "base/str.h"

/* XXH3: quick and stable across releases, but not for input whose author could gain from a collision. */
uint64_t hash_fast(Str data, uint64_t seed);

typedef struct {
    char hex[65];
} Digest;

Digest sha256_of(Str data);
Digest hmac_sha256_of(Str key, Str data);
/* In a time that tells nothing of where they differ. */
bool secret_equals(Str a, Str b);

typedef struct Sha256 Sha256;
Sha256 *sha256_new(void);
void sha256_add(Sha256 *hash, Str data);
/* Adds the length first, so that neighbouring fields cannot run together. */
void sha256_add_field(Sha256 *hash, Str data);
/* Nothing may be added afterwards. */
Digest sha256_finish(Sha256 *hash);
void sha256_drop(Sha256 **hash);

/* The standard alphabet, padded. Decoding skips line breaks, as Go does. */
void base64_encode(Buf *out, Str data);
bool base64_decode(Buf *out, Str text);

/* From the kernel, so fit for tokens. */
void random_fill(void *bytes, size_t count);
char *random_hex(size_t byte_count);
uint64_t random_below(uint64_t bound); /* 0 if bound is 0 */

/* A seeded generator for simulations and property tests:  Rng rng = {seed}; */
typedef struct {
    uint64_t state;
} Rng;
uint64_t rng_next(Rng *rng);
uint64_t rng_below(Rng *rng, uint64_t bound);
