/* One connection to Redis, used by one task at a time. hiredis speaks the protocol; the socket is ours, for TLS. */
#pragma once

#include <hiredis/hiredis.h>

#include "io/tls.h"

typedef struct {
    const char *address;
    const StrList *sentinels; /* if there are any, they name the server in place of address */
    const char *master;       /* the sentinels' name for it */
    const char *username, *password, *sentinel_username, *sentinel_password;
    int64_t database;
    SSL_CTX *tls; /* NULL for plain text */
} RedisOptions;

typedef struct Redis Redis;

/* Waits until connected, logged in and answered. */
MUST_USE Error *redis_connect(const RedisOptions *options, Redis **out);
void redis_drop(Redis **redis);

/* Queues a command. Several may be sent before their replies are read. */
void redis_send(Redis *redis, const Str *words, size_t count);
#define REDIS_SEND(redis, ...) redis_send(redis, (Str[]){__VA_ARGS__}, sizeof((Str[]){__VA_ARGS__}) / sizeof(Str))

/* Waits for the next reply, which is valid until the next call; out may be NULL. An error reply is an error, and so
 * are three seconds without progress. */
MUST_USE Error *redis_receive(Redis *redis, const redisReply **out);
