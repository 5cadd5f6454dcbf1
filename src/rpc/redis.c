#include "rpc/redis.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "io/socket.h"
#include "io/task.h"

#define PATIENCE_MS (3 * SECOND_MS)
/* No reply that we ask for is longer than a line or two. */
#define MAX_UNREAD (1 * MIB)
#define SENT_IN_PLACE (256 * KIB)

struct Redis {
    struct bufferevent *socket;
    redisReader *reader;
    redisReply *reply;
    const char *failure;
    Signal progress;
};

static void on_traffic(struct bufferevent *socket, void *user)
{
    (void)socket;
    signal_wake_all(&((Redis *)user)->progress);
}

static void on_drained(struct evbuffer *buffer, const struct evbuffer_cb_info *change, void *user)
{
    (void)buffer;
    if (change->n_deleted)
        signal_wake_all(&((Redis *)user)->progress);
}

static void on_event(struct bufferevent *socket, short events, void *user)
{
    Redis *redis = user;
    redis->failure = socket_failure(socket, events);
    signal_wake_all(&redis->progress);
}

void redis_drop(Redis **redis)
{
    Redis *self = MOVE(*redis);
    if (!self)
        return;
    evbuffer_remove_cb(bufferevent_get_output(self->socket), on_drained, self);
    socket_drop(&self->socket);
    redisReaderFree(self->reader);
    freeReplyObject(self->reply);
    free(self);
}

static void release_command(const void *data, size_t size, void *command)
{
    (void)data, (void)size;
    redisFreeCommand(command);
}

void redis_send(Redis *redis, const Str *words, size_t count)
{
    AUTO_FREE const char **texts = mem_new(count, sizeof(*texts));
    AUTO_FREE size_t *lengths = mem_new(count, sizeof(*lengths));
    for (size_t i = 0; i < count; i++) {
        texts[i] = words[i].ptr ? words[i].ptr : "";
        lengths[i] = words[i].len;
    }
    char *command = NULL;
    long long size = redisFormatCommandArgv(&command, (int)count, texts, lengths);
    if (size < 0)
        abort();
    if ((size_t)size >= SENT_IN_PLACE) {
        evbuffer_add_reference(bufferevent_get_output(redis->socket), command, (size_t)size, release_command, command);
        return;
    }
    bufferevent_write(redis->socket, command, (size_t)size);
    redisFreeCommand(command);
}

Error *redis_receive(Redis *redis, const redisReply **out)
{
    freeReplyObject(MOVE(redis->reply));
    struct evbuffer *input = bufferevent_get_input(redis->socket);
    for (size_t unread = 0;;) {
        if (redisReaderGetReply(redis->reader, (void **)&redis->reply) != REDIS_OK)
            return error_new(ERR_UNAVAILABLE, "%s", redis->reader->errstr);
        if (redis->reply)
            break;
        size_t count = evbuffer_get_contiguous_space(input);
        unread += count;
        if (unread > MAX_UNREAD)
            return error_new(ERR_UNAVAILABLE, "the reply is too long");
        if (count) {
            redisReaderFeed(redis->reader, (const char *)evbuffer_pullup(input, (ssize_t)count), count);
            evbuffer_drain(input, count);
        } else if (redis->failure) {
            return error_new(ERR_UNAVAILABLE, "%s", redis->failure);
        } else {
            TRY(error_wrap(signal_wait(&redis->progress, PATIENCE_MS), "waiting for a reply"));
        }
    }
    if (redis->reply->type == REDIS_REPLY_ERROR)
        return error_new(ERR_UNAVAILABLE, "%s", redis->reply->str);
    if (out)
        *out = redis->reply;
    return NULL;
}

static Error *redis_open(const char *address, SSL_CTX *tls, const char *username, const char *password, Redis **out)
{
    struct bufferevent *socket = NULL;
    TRY(socket_connect(address, tls, PATIENCE_MS, &socket));
    AUTO(redis_drop) Redis *redis = NEW(Redis);
    redis->socket = socket;
    redis->reader = redisReaderCreate();
    bufferevent_setcb(socket, on_traffic, NULL, on_event, redis);
    bufferevent_setwatermark(socket, EV_READ, 0, MAX_UNREAD);
    evbuffer_add_cb(bufferevent_get_output(socket), on_drained, redis);
    bufferevent_enable(socket, EV_READ | EV_WRITE);
    if (!text_empty(password)) {
        if (text_empty(username))
            REDIS_SEND(redis, STR("AUTH"), str_of(password));
        else
            REDIS_SEND(redis, STR("AUTH"), str_of(username), str_of(password));
        Error *err = redis_receive(redis, NULL);
        /* go-redis logs in with HELLO, which a server that asks for no password accepts. */
        if (err &&
            (strstr(err->message, "without any password configured") || strstr(err->message, "no password is set")))
            error_drop(&err);
        /* A server that lacks the command quotes its arguments, or as much of them as fits. */
        if (err && (strstr(err->message, "unknown command") || strstr(err->message, password)))
            text_set(&err->message, "refused");
        TRY(error_wrap(err, "logging in to %s", address));
    }
    *out = MOVE(redis);
    return NULL;
}

static Error *ask_sentinel(const RedisOptions *options, const char *sentinel, char **master)
{
    AUTO(redis_drop) Redis *redis = NULL;
    TRY(redis_open(sentinel, options->tls, options->sentinel_username, options->sentinel_password, &redis));
    REDIS_SEND(redis, STR("SENTINEL"), STR("get-master-addr-by-name"), str_of(options->master));
    const redisReply *reply = NULL;
    TRY(error_wrap(redis_receive(redis, &reply), "sentinel %s", sentinel));
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 2 || !reply->element[0]->str || !reply->element[1]->str)
        return error_new(ERR_UNAVAILABLE, "sentinel %s knows no master named %s", sentinel, options->master);
    const char *host = reply->element[0]->str;
    *master = text_printf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, reply->element[1]->str);
    return NULL;
}

Error *redis_connect(const RedisOptions *options, Redis **out)
{
    AUTO_FREE char *master = NULL;
    Error *err = NULL;
    for (size_t i = 0; options->sentinels && i < options->sentinels->len && !master; i++) {
        error_drop(&err);
        err = ask_sentinel(options, options->sentinels->items[i], &master);
    }
    if (err)
        return err;
    const char *address = master ? master : options->address;
    AUTO(redis_drop) Redis *redis = NULL;
    TRY(redis_open(address, options->tls, options->username, options->password, &redis));
    AUTO_FREE char *database = text_printf("%" PRId64, options->database);
    if (options->database)
        REDIS_SEND(redis, STR("SELECT"), str_of(database));
    else
        REDIS_SEND(redis, STR("PING"));
    TRY(error_wrap(redis_receive(redis, NULL), "%s", address));
    *out = MOVE(redis);
    return NULL;
}
