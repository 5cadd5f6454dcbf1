/* Where an API server is and how to authenticate to it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/str.h"

/* kubectl's client flags. NULL or empty means not given. */
typedef struct {
    const char *kubeconfig, *context, *cluster, *user, *namespace;
    const char *server, *tls_server_name, *certificate_authority, *proxy_url;
    const char *token, *client_certificate, *client_key, *username, *password;
    const char *as, *as_uid;
    StrList as_groups;
    int64_t request_timeout_ms;
    bool insecure_skip_tls_verify, disable_compression;
} KubeOverrides;

/* `cluster` and `user` have the shape of a kubeconfig's entries, with absolute paths. Never log them. */
typedef struct {
    json_t *cluster, *user;
    char *namespace;            /* the flag's, else the context's, else the pod's, else "default" */
    int64_t request_timeout_ms; /* 0: the client's default */
} KubeConfig;

/* Reads --kubeconfig, else the files of $KUBECONFIG (the first to define a name wins), else ~/.kube/config; when none
 * names a cluster, the pod's service account. overrides may be NULL. ERR_NOT_FOUND if there is no configuration. */
MUST_USE Error *kube_config_load(const KubeOverrides *overrides, KubeConfig **out);

/* The configuration for a cluster of model/cluster.h. The local cluster is reached as `local` says. */
MUST_USE Error *kube_config_for_cluster(const json_t *cluster, const KubeConfig *local, KubeConfig **out);

/* A kubeconfig's value as text, though YAML reads one such as 123 as a number. Released with free(). */
char *kube_config_text(const json_t *value);

const char *kube_config_server(const KubeConfig *config);
void kube_config_drop(KubeConfig **config);
