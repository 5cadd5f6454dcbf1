#include "kube/credentials.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/hash.h"
#include "io/child.h"

enum { FILE_REREAD_MS = 5000, EXEC_TIMEOUT_MS = 60000, EXEC_PAUSE_MS = 1000, EXPIRY_MARGIN_S = 10 };
#define MAX_CREDENTIAL_BYTES (4 * MIB)

static void replace(Credentials *credentials, Buf *place, Str value)
{
    if (str_eq(buf_view(place), value))
        return;
    buf_drop(place);
    buf_append(place, value);
    credentials->generation++;
}

/* A file that is briefly missing or empty while it is replaced leaves the last value in force. */
static Error *load_file(Credentials *credentials, Buf *place, const char *path, const char *field)
{
    AUTO(buf_drop) Buf text = {0};
    AUTO(error_drop) Error *err = fs_read(path, MAX_CREDENTIAL_BYTES, &text);
    Str value = str_trim(buf_view(&text));
    if (!err && value.len == 0)
        err = error_new(ERR_INVALID, "%s is empty", path);
    if (!err)
        replace(credentials, place, value);
    if (!err || place->len > 0)
        return NULL;
    /* Never ERR_NOT_FOUND, which a caller would take for the server's answer. */
    return error_new(ERR_UNAVAILABLE, "%s: %s", field, err->message);
}

static Error *load_pem(Credentials *credentials, Buf *place, const json_t *entry, const char *field)
{
    AUTO_FREE char *inline_field = text_printf("%s-data", field);
    AUTO(buf_drop) Buf pem = {0};
    if (base64_decode(&pem, str_of(doc_str(entry, inline_field))) && pem.len > 0)
        replace(credentials, place, buf_view(&pem));
    else if (*doc_str(entry, field))
        return load_file(credentials, place, doc_str(entry, field), field);
    return NULL;
}

static Error *load_files(Credentials *credentials, const KubeConfig *config)
{
    TRY(load_pem(credentials, &credentials->ca, config->cluster, "certificate-authority"));
    TRY(load_pem(credentials, &credentials->cert, config->user, "client-certificate"));
    TRY(load_pem(credentials, &credentials->key, config->user, "client-key"));
    Str token = str_trim(str_of(doc_str(config->user, "token")));
    if (credentials->token.len == 0)
        replace(credentials, &credentials->token, token);
    if (*doc_str(config->user, "tokenFile"))
        TRY(load_file(credentials, &credentials->token, doc_str(config->user, "tokenFile"), "tokenFile"));
    credentials->files_read_ms = clock_ms();
    return NULL;
}

static char *exec_info(const Credentials *credentials, const KubeConfig *config)
{
    const json_t *exec = doc_get(config->user, "exec");
    json_auto_t *info = json_pack("{ss ss s{sb}}", "kind", "ExecCredential", "apiVersion", doc_str(exec, "apiVersion"),
                                  "spec", "interactive", false);
    if (!doc_bool(exec, "provideClusterInfo"))
        return doc_dump(info);
    json_t *cluster = doc_ensure(info, "spec.cluster");
    static const char *const shown[] = {"server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url"};
    for (size_t i = 0; i < COUNT(shown); i++)
        doc_set_copy(cluster, shown[i], doc_get(config->cluster, shown[i]));
    AUTO(buf_drop) Buf ca = {0};
    base64_encode(&ca, buf_view(&credentials->ca));
    doc_set_nonempty(cluster, "certificate-authority-data", buf_text(&ca));
    doc_set_copy(cluster, "config", doc_get(exec, "config"));
    DOC_EACH(extension, doc_get(config->cluster, "extensions"))
        if (doc_is(extension, "name", "client.authentication.k8s.io/exec"))
            doc_set_copy(cluster, "config", doc_get(extension, "extension"));
    return doc_dump(info);
}

/* Cloud tools find their identity in the environment, so the command inherits ours, as it would from kubectl. */
static Error *run_command(const Credentials *credentials, const KubeConfig *config, Buf *output)
{
    const json_t *exec = doc_get(config->user, "exec");
    AUTO(strlist_drop) StrList argv = strlist_of(doc_str(exec, "command"));
    DOC_EACH(arg, doc_get(exec, "args"))
        strlist_add_take(&argv, kube_config_text(arg));
    AUTO(strlist_drop) StrList env = strlist_from((const char *const *)environ);
    DOC_EACH(variable, doc_get(exec, "env")) {
        AUTO_FREE char *value = kube_config_text(doc_get(variable, "value"));
        strlist_addf(&env, "%s=%s", doc_str(variable, "name"), value);
    }
    AUTO_FREE char *info = exec_info(credentials, config);
    strlist_addf(&env, "KUBERNETES_EXEC_INFO=%s", info);
    ChildSpec spec = {.argv = &argv, .env = &env, .timeout_ms = EXEC_TIMEOUT_MS, .max_output = MAX_CREDENTIAL_BYTES};
    return child_output(&spec, output);
}

static Error *accept_output(Credentials *credentials, Str output)
{
    json_auto_t *reply = doc_load(output);
    const char *token = doc_str(reply, "status.token"), *expiry = doc_str(reply, "status.expirationTimestamp");
    const char *cert = doc_str(reply, "status.clientCertificateData"), *key = doc_str(reply, "status.clientKeyData");
    if (!*token && !(*cert && *key))
        return error_new(ERR_INVALID, "it printed no ExecCredential with a token, or with a certificate and key");
    credentials->exec_expires_s = 0;
    if (*expiry && !time_parse(expiry, &credentials->exec_expires_s))
        return error_new(ERR_INVALID, "its expirationTimestamp is not an RFC 3339 time");
    replace(credentials, &credentials->token, str_of(token));
    if (*cert && *key) {
        replace(credentials, &credentials->cert, str_of(cert));
        replace(credentials, &credentials->key, str_of(key));
    }
    credentials->exec_valid = true;
    return NULL;
}

static bool exec_is_due(const Credentials *credentials)
{
    if (credentials->exec_ran_ms && clock_ms() - credentials->exec_ran_ms < EXEC_PAUSE_MS)
        return false;
    return !credentials->exec_valid || credentials->exec_failure ||
           (credentials->exec_expires_s && clock_wall_s() + EXPIRY_MARGIN_S >= credentials->exec_expires_s);
}

static Error *refresh_exec(Credentials *credentials, const KubeConfig *config)
{
    TRY(gate_enter(&credentials->gate));
    AUTO(gate_release) Gate *held = &credentials->gate;
    if (!exec_is_due(credentials))
        return NULL;
    AUTO(buf_drop) Buf output = {0};
    AUTO(error_drop) Error *err = run_command(credentials, config, &output);
    if (error_is(err, ERR_CANCELLED))
        return MOVE(err);
    const char *hint = error_is(err, ERR_NOT_FOUND) ? doc_str(config->user, "exec.installHint") : "";
    if (!err)
        err = accept_output(credentials, buf_view(&output));
    credentials->exec_ran_ms = clock_ms();
    error_drop(&credentials->exec_failure);
    if (err)
        credentials->exec_failure =
            error_new(ERR_UNAVAILABLE, "credential plugin %s: %s%s%s", doc_str(config->user, "exec.command"),
                      err->message, *hint ? ": " : "", hint);
    return NULL;
}

Error *credentials_refresh(Credentials *credentials, const KubeConfig *config)
{
    if (!credentials->files_read_ms || clock_ms() - credentials->files_read_ms >= FILE_REREAD_MS)
        TRY(load_files(credentials, config));
    if (doc_get(config->user, "exec") && exec_is_due(credentials))
        TRY(refresh_exec(credentials, config));
    return error_copy(credentials->exec_failure);
}

void credentials_doubt(Credentials *credentials, bool rejected)
{
    credentials->files_read_ms = 0;
    if (rejected)
        credentials->exec_valid = false;
}

void credentials_drop(Credentials *credentials)
{
    buf_drop(&credentials->token);
    buf_drop(&credentials->ca);
    buf_drop(&credentials->cert);
    buf_drop(&credentials->key);
    error_drop(&credentials->exec_failure);
}
