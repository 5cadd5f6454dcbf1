/* One repository as one set of credentials sees it, and the answers remembered from it. Private to this folder. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "io/task.h"
#include "repo/repos.h"
#include "repo/url.h"

struct Repos {
    ReposOptions options;
    Arena arena; /* holds the options' texts */
    char *mirrors_dir, *scratch_dir, *keys_dir;
    char *salt; /* makes mirrors' names unguessable, so that no file:// URL can name one */
    int lock_fd;
    Map remotes;           /* by repository_identity */
    Map connection_limits; /* see connections.h */
    char *roots_file;      /* the system's root certificates, once a program has needed them */
    Gate listings;
    Task *sweeper;
};

typedef struct {
    Repos *repos;
    json_t *repository;
    Url url;     /* a Helm registry named without a scheme gets "oci" */
    char *shown; /* the URL for messages */
    Digest name; /* of its mirror */
    Map answers;
    size_t holders;
    int64_t used_ms;
    struct Mirror *mirror;
    char *registry_authorization; /* the header that an OCI registry last asked for */
} Remote;

/* is_helm admits a URL without a scheme. */
MUST_USE Error *remote_hold(Repos *repos, const json_t *repository, bool is_helm, Remote **out);
void remote_release(Remote **handle);

/* Once no connection is left. */
void connections_forget(Repos *repos);

/* A kind of answer that takes a remote call. */
typedef struct {
    const char *name;
    /* Runs in a task of its own, one at a time for each key. */
    Error *(*fetch)(Remote *remote, const char *key, void **out);
    void (*release)(void *value);
    bool expires;                         /* after revision_ttl_ms */
    int64_t keep_ms;                      /* forgotten when unused for so long */
    bool (*is_usable)(const void *value); /* optional */
} Question;

/* Times from clock_ms(), or 0. A value, or a failure, counts only if its call started after that time. */
typedef struct {
    int64_t value_after_ms, failure_after_ms;
} Freshness;
#define FRESH_AFTER(ms) ((Freshness){ms, ms})

/* Gives the remembered answer, or waits for a call that all askers share. *out is borrowed until the next wait. */
MUST_USE Error *remote_ask(Remote *remote, const Question *question, const char *key, Freshness freshness, void **out);
/* Cancels the calls under way. */
void remote_cancel_calls(Remote *remote);
/* Forgets idle answers, or all. */
void remote_forget(Remote *remote, bool all);

/* The time after which a query's list of revisions must have been asked for, or 0. */
int64_t query_fresh_after(const RepoQuery *query);
/* A Question's release for values that are Snapshots. */
void remote_release_snapshot(void *snapshot);

typedef enum {
    REQUEST_LS_REMOTE,
    REQUEST_FETCH,
    REQUEST_OCI_EXTRACT,
    REQUEST_OCI_RESOLVE,
    REQUEST_OCI_METADATA,
    REQUEST_OCI_TAGS,
    REQUEST_OCI_TEST,
} RequestKind;
/* Counts a finished request in the metrics, and passes err on. */
MUST_USE Error *remote_record(const Remote *remote, RequestKind kind, int64_t started_ms, Error *err);
/* Adds to the gauge of requests that wait for the repository. */
void remote_count_pending(const Remote *remote, int change);
