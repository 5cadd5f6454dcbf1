#include "cli/kube_flags.h"

#define AT(field) offsetof(KubeOverrides, field)

const Flag kube_flags[] = {
    {"kubeconfig", FLAG_TEXT, AT(kubeconfig), NULL,
     "Kubeconfig file (default: $KUBECONFIG, ~/.kube/config, the pod's account)"},
    {"context", FLAG_TEXT, AT(context), NULL, "Kubeconfig context to use"},
    {"namespace", FLAG_TEXT, AT(namespace), NULL, "Namespace to work in (default: the context's)", .letter = 'n'},
    {"cluster", FLAG_TEXT, AT(cluster), NULL, "Kubeconfig cluster to use"},
    {"user", FLAG_TEXT, AT(user), NULL, "Kubeconfig user to use"},
    {"server", FLAG_TEXT, AT(server), NULL, "URL of the API server"},
    {"token", FLAG_TEXT, AT(token), NULL, "Bearer token"},
    {"username", FLAG_TEXT, AT(username), NULL, "User name for basic authentication"},
    {"password", FLAG_TEXT, AT(password), NULL, "Password for basic authentication"},
    {"client-certificate", FLAG_TEXT, AT(client_certificate), NULL, "Client certificate file"},
    {"client-key", FLAG_TEXT, AT(client_key), NULL, "Client key file"},
    {"certificate-authority", FLAG_TEXT, AT(certificate_authority), NULL, "File of the server's certificate authority"},
    {"tls-server-name", FLAG_TEXT, AT(tls_server_name), NULL, "Name to expect in the server's certificate"},
    {"insecure-skip-tls-verify", FLAG_BOOL, AT(insecure_skip_tls_verify), "false", "Accept any server certificate"},
    {"proxy-url", FLAG_TEXT, AT(proxy_url), NULL, "HTTP, HTTPS or SOCKS5 proxy for the API server"},
    {"as", FLAG_TEXT, AT(as), NULL, "User to impersonate"},
    {"as-uid", FLAG_TEXT, AT(as_uid), NULL, "UID to impersonate"},
    {"as-group", FLAG_LIST, AT(as_groups), NULL, "Group to impersonate; repeatable", .separator = '\n'},
    {"request-timeout", FLAG_DURATION, AT(request_timeout_ms), "0", "Time allowed for one request; 0 means 60s"},
    {"disable-compression", FLAG_BOOL, AT(disable_compression), "false", "Do not ask for compressed replies"},
    {0},
};

Error *kube_flags_client(const KubeOverrides *flags, const KubeOptions *options, KubeClient **out)
{
    AUTO(kube_config_drop) KubeConfig *config = NULL;
    TRY(kube_config_load(flags, &config));
    *out = kube_client_new(config, options);
    return NULL;
}

Error *kube_flags_explain(const KubeClient *client, Error *err)
{
    if (!err)
        return NULL;
    AUTO_FREE char *cure = NULL;
    if (err->code == 401)
        cure = text_printf("%s rejects these credentials; log in again, or pick others with --context",
                           kube_client_server(client));
    else if (err->code == 403)
        cure = text_dup("grant that with a Role, or pick another --namespace or --context");
    else if (err->code == 0 && (err->kind == ERR_UNAVAILABLE || err->kind == ERR_TIMEOUT))
        cure = text_dup("check that the cluster is up, and that --kubeconfig and --context select the right one");
    if (!cure)
        return err;
    Error *explained = error_new(err->kind, "%s; %s", err->message, cure);
    explained->code = err->code;
    error_drop(&err);
    return explained;
}
