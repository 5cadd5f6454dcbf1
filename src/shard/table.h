/* The placement table: the shards, who owns each slot, and who should. Pure. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "shard/placement.h"

#define TABLE_LEASE "flotilla-placement"
#define SHARD_LEASE_PREFIX "flotilla-shard-"
#define LEASE_MIN_MS SECOND_MS
#define LEASE_MAX_MS (10 * MINUTE_MS)
/* Of the table and the Leases alike. */
enum { SHARD_FORMAT = 1 };
enum { SHARD_NAME_MAX = 100 };

/* A name, uid or resourceVersion, by value. Longer text is cut. */
typedef struct {
    char text[136];
} Word;
#define NO_WORD ((Word){""})
Word word_of(const char *text);
bool word_is(const Word *word, const Word *other);

/* Letters, digits, '.', '_' and '-', up to SHARD_NAME_MAX. */
bool shard_name_is_valid(const char *name);
/* The name of that shard's Lease. */
Word shard_lease_name(const char *name);

typedef struct {
    Word name, lease;
    Word term; /* the uid of its Lease: a name that gets a new Lease is a new shard */
    int64_t lease_ms;
} TableShard;

typedef struct {
    Word epoch;         /* new each time that the table is rebuilt */
    int64_t generation; /* counts the writes of an epoch */
    Word mode;
    int64_t quiet_ms;       /* after a rebuild, how long nobody may own anything; 0 once that has passed */
    VEC(TableShard) shards; /* oldest first */
    Placement owners, targets;
} Table;

Table table_new(const char *mode);
Table table_copy(const Table *table);
void table_drop(Table *table);

/* An index into shards, or NO_SHARD. */
size_t table_find_name(const Table *table, const char *name);
size_t table_find_term(const Table *table, const char *term);
/* Leaves its slots without owner and target. */
void table_remove(Table *table, size_t index);
/* Brings targets up to date with shards and weights. */
void table_plan(Table *table, const int64_t weights[SLOT_COUNT]);

char *table_encode(const Table *table);
/* ERR_INVALID unless text is exactly what table_encode gives, checksum included. */
MUST_USE Error *table_decode(const char *text, Table *out);
