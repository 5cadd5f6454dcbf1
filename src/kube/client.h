/* Requests to one Kubernetes API server.
 * Thread:    the loop thread only.
 * Ownership: counted. Whoever waits in a call holds a reference until it returns. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/str.h"
#include "kube/config.h"

#define KUBE_JSON "application/json"
#define KUBE_MERGE_PATCH "application/merge-patch+json"
#define KUBE_JSON_PATCH "application/json-patch+json"
#define KUBE_STRATEGIC_PATCH "application/strategic-merge-patch+json"
#define KUBE_APPLY_PATCH "application/apply-patch+yaml"

typedef struct KubeClient KubeClient;

typedef struct {
    const char *shard; /* for "User-Agent: flotilla/VERSION shard/NAME"; NULL leaves that part out */
    bool read_only;    /* every write that is not a dry run fails with ERR_DENIED, unsent */
} KubeOptions;

/* Copies its arguments and makes no request. options may be NULL. */
KubeClient *kube_client_new(const KubeConfig *config, const KubeOptions *options);
KubeClient *kube_client_ref(KubeClient *client);
void kube_client_drop(KubeClient **client);
const char *kube_client_server(const KubeClient *client);
const char *kube_client_namespace(const KubeClient *client);

/* Returns an error to stop a request from being sent. Must not wait. */
typedef Error *KubeGuard(void *user);

typedef struct {
    const char *method;       /* default GET */
    const char *path;         /* with its query, escaped: see kube_path */
    const char *content_type; /* default KUBE_JSON */
    const char *accept;       /* default KUBE_JSON */
    Str body;
    const json_t *json;      /* the body, if set */
    const char *impersonate; /* a user name */
    KubeGuard *guard;        /* asked after all queueing and connecting, just before each send and resend */
    void *guard_user;
    bool urgent;        /* for Leases: skips the queue, has its own connection, and is tried once */
    int64_t timeout_ms; /* for each attempt; default 60 s */
} KubeRequest;

typedef struct {
    int code; /* the HTTP status; 0 if there was no reply, and then a write may or may not have happened */
    Buf body; /* on failure, the server's Status */
} KubeReply;
void kube_reply_drop(KubeReply *reply);

/* Sends a request, queueing while the server is busy. Tries again after 429, after 401 with fresh credentials, and
 * after a network failure if the request is a read or was never sent. A failure has the server's own message, and
 * the HTTP status as its code:
 *   404, 410 ERR_NOT_FOUND    409 ERR_CONFLICT    401, 403 ERR_DENIED    other 4xx ERR_INVALID
 *   429, 5xx, no connection ERR_UNAVAILABLE    no reply in time ERR_TIMEOUT
 * reply may be NULL; else pass it zeroed and drop it whatever the result. Waits. */
MUST_USE Error *kube_send(KubeClient *client, const KubeRequest *request, KubeReply *reply);

/* As kube_send, with the reply parsed. out may be NULL. Waits. */
MUST_USE Error *kube_call(KubeClient *client, const KubeRequest *request, json_t **out);
MUST_USE Error *kube_get(KubeClient *client, const char *path, json_t **out);

/* Appends "/api/v1/namespaces/NS/PLURAL/NAME" or "/apis/GROUP/VERSION/...", with NS and NAME escaped.
 * Either may be NULL or empty. */
void kube_path(Buf *path, const char *api_version, const char *plural, const char *ns, const char *name);
/* Appends "?name=value" or "&name=value", escaped. Does nothing if value is NULL or empty. */
void kube_query(Buf *path, const char *name, const char *value);
