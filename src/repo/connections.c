#include "repo/connections.h"

#include <ctype.h>
#include <stdlib.h>

#include "io/loop.h"

/* Of a host, or of one repository on it. Kept while a connection holds or awaits it, or it has a timeout to tell of. */
typedef struct {
    char *key;
    size_t users;
    Gate prompt, slow, tools;
    bool timed_out;
} Limits;

struct Connection {
    Repos *repos;
    Limits *host, *repository;
    Gate *in_repository, *in_tools, *in_group;
    Timer *turns_slow;
};

static Limits *limits_hold(Repos *repos, const char *key, size_t limit)
{
    Limits *limits = map_get(&repos->connection_limits, key);
    if (!limits) {
        limits = NEW(Limits);
        *limits = (Limits){text_dup(key), .prompt.limit = limit, .slow.limit = limit, .tools.limit = TOOLS_PER_HOST};
        map_put(&repos->connection_limits, key, limits);
    }
    limits->users++;
    return limits;
}

static void limits_free(void *value)
{
    free(((Limits *)value)->key);
    free(value);
}

static void limits_release(Repos *repos, Limits *limits)
{
    if (--limits->users == 0 && !limits->timed_out)
        limits_free(map_remove(&repos->connection_limits, limits->key));
}

void connections_forget(Repos *repos)
{
    map_clear(&repos->connection_limits, limits_free);
}

static void move_to_slow_group(void *user)
{
    Connection *connection = user;
    Gate *slow = &connection->host->slow;
    if (slow->inside >= slow->limit) {
        timer_start(connection->turns_slow, SLOW_CONNECTION_MS);
        return;
    }
    slow->inside++;
    gate_leave(connection->in_group);
    connection->in_group = slow;
}

static Error *enter(Gate *gate, Gate **held)
{
    TRY(gate_enter(gate));
    *held = gate;
    return NULL;
}

static char *host_key(const Url *url)
{
    char *key = text_printf("%s:%s", url->host, url_port(url));
    for (char *c = key; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return key;
}

static Error *begin(Repos *repos, const char *host, const char *repository, ConnectionKind kind, Connection **out)
{
    AUTO_FREE char *both = text_printf("%s %s", host, repository);
    AUTO(repos_connection_drop) Connection *self = NEW(Connection);
    *self = (Connection){repos, limits_hold(repos, host, CONNECTIONS_PER_GROUP),
                         limits_hold(repos, both, CONNECTIONS_PER_REPOSITORY)};
    TRY(enter(&self->repository->prompt, &self->in_repository));
    bool is_slow = self->repository->timed_out;
    if (kind == CONNECTION_BY_TOOL)
        TRY(enter(&self->host->tools, &self->in_tools));
    TRY(enter(is_slow ? &self->host->slow : &self->host->prompt, &self->in_group));
    if (!is_slow) {
        self->turns_slow = timer_new(move_to_slow_group, self);
        timer_start(self->turns_slow, SLOW_CONNECTION_MS);
    }
    *out = MOVE(self);
    return NULL;
}

Error *connection_begin(const Remote *remote, const Url *url, ConnectionKind kind, Connection **out)
{
    AUTO_FREE char *host = host_key(url);
    return begin(remote->repos, host, remote->shown, kind, out);
}

/* Several hosts count as one of their own: a turn at each would let one that hangs hold up the others. */
Error *repos_tool_connection(Repos *repos, const StrList *written, Connection **out)
{
    AUTO(strlist_drop) StrList hosts = {0};
    AUTO(strlist_drop) StrList urls = {0};
    for (size_t i = 0; i < written->len; i++) {
        AUTO(url_drop) Url url = {0};
        /* The tool will say what is wrong with it. */
        if (error_discard(url_parse(written->items[i], &url)))
            continue;
        strlist_add_take(&hosts, host_key(&url));
        strlist_add(&urls, url.bare);
    }
    strlist_sort_unique(&urls);
    strlist_sort_unique(&hosts);
    AUTO_FREE char *host = strlist_join(&hosts, ",");
    AUTO_FREE char *repository = strlist_join(&urls, ",");
    return begin(repos, host, repository, CONNECTION_BY_TOOL, out);
}

Error *connection_result(Connection *connection, Error *err)
{
    if (!error_is(err, ERR_CANCELLED))
        connection->repository->timed_out = error_is(err, ERR_TIMEOUT);
    return err;
}

void repos_connection_drop(Connection **handle)
{
    Connection *self = MOVE(*handle);
    if (!self)
        return;
    timer_drop(&self->turns_slow);
    gate_release(&self->in_group);
    gate_release(&self->in_tools);
    gate_release(&self->in_repository);
    limits_release(self->repos, self->repository);
    limits_release(self->repos, self->host);
    free(self);
}
