#include "shard/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/doc.h"
#include "base/hash.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
static const char HEX[] = "0123456789abcdef";

Word word_of(const char *text)
{
    Word word = {0};
    memcpy(word.text, text ? text : "", text ? strnlen(text, sizeof word.text - 1) : 0);
    return word;
}

bool word_is(const Word *word, const Word *other)
{
    return strcmp(word->text, other->text) == 0;
}

bool shard_name_is_valid(const char *name)
{
    size_t length = strlen(name);
    return length > 0 && length <= SHARD_NAME_MAX &&
           strspn(name, PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._") == length;
}

Word shard_lease_name(const char *name)
{
    AUTO(buf_drop) Buf lease = {0};
    buf_add(&lease, SHARD_LEASE_PREFIX);
    buf_add(&lease, name);
    for (char *c = lease.data; *(c += strspn(c, PLAIN_CHARACTERS));)
        *c = '-';
    /* A plain name has no dot, so a name that Kubernetes would refuse cannot collide with one. */
    if (name[strspn(name, PLAIN_CHARACTERS)] || text_ends(name, "-"))
        buf_printf(&lease, "0.%016" PRIx64, hash_fast(str_of(name), 0));
    return word_of(buf_text(&lease));
}

Table table_new(const char *mode)
{
    return (Table){.mode = word_of(mode), .owners = placement_empty(), .targets = placement_empty()};
}

Table table_copy(const Table *table)
{
    Table copy = *table;
    memset(&copy.shards, 0, sizeof copy.shards);
    for (size_t i = 0; i < table->shards.len; i++)
        vec_push(&copy.shards, table->shards.items[i]);
    return copy;
}

void table_drop(Table *table)
{
    vec_drop(&table->shards);
}

size_t table_find_name(const Table *table, const char *name)
{
    for (size_t i = 0; i < table->shards.len; i++)
        if (text_is(table->shards.items[i].name.text, name))
            return i;
    return NO_SHARD;
}

size_t table_find_term(const Table *table, const char *term)
{
    for (size_t i = 0; i < table->shards.len; i++)
        if (text_is(table->shards.items[i].term.text, term))
            return i;
    return NO_SHARD;
}

static void close_gap(Placement *placement, size_t index)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (placement->of[slot] == index)
            placement->of[slot] = NO_SHARD;
        else if (placement->of[slot] != NO_SHARD && placement->of[slot] > index)
            placement->of[slot]--;
    }
}

void table_remove(Table *table, size_t index)
{
    table->shards.len--;
    memmove(&table->shards.items[index], &table->shards.items[index + 1],
            (table->shards.len - index) * sizeof(TableShard));
    close_gap(&table->owners, index);
    close_gap(&table->targets, index);
}

void table_plan(Table *table, const int64_t weights[SLOT_COUNT])
{
    const char *names[SHARD_MAX];
    for (size_t i = 0; i < table->shards.len; i++)
        names[i] = table->shards.items[i].name.text;
    placement_plan(&table->targets, names, table->shards.len, weights);
}

static void write_word(Buf *out, const char *key, const Word *word)
{
    buf_printf(out, "\"%s\":", key);
    doc_write_string(out, str_of(word->text));
    buf_add_char(out, ',');
}

static void write_placement(Buf *out, const char *key, const Placement *placement)
{
    char digits[2 * SLOT_COUNT + 1] = {0};
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        digits[2 * slot] = HEX[placement->of[slot] / 16];
        digits[2 * slot + 1] = HEX[placement->of[slot] % 16];
    }
    buf_printf(out, "\"%s\":\"%s\",", key, digits);
}

static void write_checksum(Buf *out)
{
    buf_printf(out, "\"checksum\":\"%016" PRIx64 "\"}", hash_fast(buf_view(out), 0));
}

char *table_encode(const Table *table)
{
    Buf out = {0};
    buf_add_char(&out, '{');
    write_word(&out, "epoch", &table->epoch);
    write_word(&out, "shardBy", &table->mode);
    buf_printf(&out, "\"generation\":%" PRId64 ",\"quietMs\":%" PRId64 ",\"shards\":[", table->generation,
               table->quiet_ms);
    for (size_t i = 0; i < table->shards.len; i++) {
        buf_add(&out, i ? ",{" : "{");
        write_word(&out, "name", &table->shards.items[i].name);
        write_word(&out, "term", &table->shards.items[i].term);
        buf_printf(&out, "\"leaseMs\":%" PRId64 "}", table->shards.items[i].lease_ms);
    }
    buf_add(&out, "],");
    write_placement(&out, "owners", &table->owners);
    write_placement(&out, "targets", &table->targets);
    write_checksum(&out);
    return buf_take(&out);
}

static bool read_placement(const char *digits, size_t shard_count, Placement *out)
{
    if (strlen(digits) != 2 * SLOT_COUNT || strspn(digits, HEX) != 2 * SLOT_COUNT)
        return false;
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
        size_t shard = 0;
        for (const char *digit = &digits[2 * slot]; digit < &digits[2 * slot + 2]; digit++)
            shard = shard * 16 + (size_t)(*digit <= '9' ? *digit - '0' : *digit - 'a' + 10);
        if (shard >= shard_count && shard != NO_SHARD)
            return false;
        out->of[slot] = (uint8_t)shard;
    }
    return true;
}

static bool read_shards(const json_t *entries, Table *table)
{
    if (json_array_size(entries) > SHARD_MAX)
        return false;
    DOC_EACH(entry, entries) {
        const char *name = doc_str(entry, "name");
        TableShard shard = {word_of(name), {""}, word_of(doc_str(entry, "term")), doc_int(entry, "leaseMs")};
        if (!shard_name_is_valid(name) || !shard.term.text[0] || shard.lease_ms < LEASE_MIN_MS ||
            shard.lease_ms > LEASE_MAX_MS)
            return false;
        shard.lease = shard_lease_name(name);
        vec_push(&table->shards, shard);
    }
    return true;
}

Error *table_decode(const char *text, Table *out)
{
    json_auto_t *doc = doc_load(str_of(text));
    if (!json_is_object(doc))
        return error_new(ERR_INVALID, "it is not a JSON object");
    AUTO(table_drop) Table table = table_new(doc_str(doc, "shardBy"));
    table.epoch = word_of(doc_str(doc, "epoch"));
    table.generation = doc_int(doc, "generation");
    table.quiet_ms = doc_int(doc, "quietMs");
    if (table.generation < 0 || table.generation == INT64_MAX || table.quiet_ms < 0 || table.quiet_ms > LEASE_MAX_MS ||
        !read_shards(doc_get(doc, "shards"), &table) ||
        !read_placement(doc_str(doc, "owners"), table.shards.len, &table.owners) ||
        !read_placement(doc_str(doc, "targets"), table.shards.len, &table.targets))
        return error_new(ERR_INVALID, "a field is missing or out of range");
    AUTO_FREE char *again = table_encode(&table);
    if (!text_is(again, text))
        return error_new(ERR_INVALID, "its checksum is wrong");
    *out = table_copy(&table);
    return NULL;
}
