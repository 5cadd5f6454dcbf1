/* How `flotilla controller` reaches its repo-server and Redis. */
#pragma once

#include "cli/flags.h"
#include "rpc/app_cache.h"
#include "rpc/repo_client.h"

#define DEFAULT_REPO_SERVER "argocd-repo-server:8081"

typedef struct {
    const char *repo_server;
    int64_t repo_server_timeout_s;
    bool repo_server_plaintext, repo_server_strict_tls;
    const char *repo_server_ca, *repo_server_cert, *repo_server_key, *config_root;

    const char *redis, *redis_compress, *sentinel_master;
    StrList sentinels;
    int64_t redis_database, app_lifetime_ms, default_lifetime_ms;
    bool redis_tls, redis_skip_verify;
    const char *redis_ca, *redis_cert, *redis_key;
} PeerOptions;

/* As a group:  {"Repo-server and Redis", peer_flags, offsetof(Options, peers)} */
extern const Flag peer_flags[];

/* Released with repo_client_drop. */
MUST_USE Error *peer_repo_client_new(const PeerOptions *options, ManifestSource **out);

/* *out is NULL if there is no Redis: none is named, and we do not run in Argo CD's pod, where one is implied. */
MUST_USE Error *peer_app_cache_new(const PeerOptions *options, AppCacheLost *on_lost, void *user, AppCache **out);
