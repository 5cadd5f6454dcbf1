/* Finished renders on disk, by key. An entry that is damaged, or of another format, is a miss.
 * Thread: I/O. Several processes may share the directory. Every function accepts NULL, a cache that keeps nothing. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

typedef struct RenderCache RenderCache;
MUST_USE Error *render_cache_new(const char *dir, uint64_t max_bytes, RenderCache **out);
void render_cache_drop(RenderCache **cache);

/* Fills the empty *payload on a hit. max_age_ms of 0 accepts any age. Waits. */
bool render_cache_get(RenderCache *cache, const Digest *key, int64_t max_age_ms, Buf *payload);
/* age_ms is how old the payload is already. Makes room by removing what was used longest ago. False if it was not kept,
 * which only costs a render. Waits. */
bool render_cache_put(RenderCache *cache, const Digest *key, Str payload, int64_t age_ms);
void render_cache_remove(RenderCache *cache, const Digest *key);
