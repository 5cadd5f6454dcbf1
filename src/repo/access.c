/* Secrets reach git through its environment and through files in memory, never through an argv. Settings for HTTP are
 * scoped to the repository's origin, so a submodule or a remote base elsewhere is offered none of them. */
#include "repo/access.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/fs.h"
#include "io/proxy.h"
#include "io/roots.h"
#include "repo/connections.h"
#include "repo/git.h"
#include "repo/tokens.h"

enum { MAX_CA_SIZE = 4 << 20, MAX_GIT_OUTPUT = 128 << 20, MAX_MESSAGE = 2000 };

static const char CREDENTIAL_HELPER[] =
    "!f() { printf 'username=%s\\npassword=%s\\n' \"$FLOTILLA_GIT_USERNAME\" \"$FLOTILLA_GIT_PASSWORD\"; }; f";

char *repos_ca_file(const Repos *repos, const char *url_text)
{
    AUTO(url_drop) Url url = {0};
    AUTO_FREE char *whole = text_printf("%s%s", strstr(url_text, "://") ? "" : "oci://", url_text);
    if (error_discard(url_parse(whole, &url)))
        return NULL;
    AUTO_FREE char *path = text_printf("%s/%s", repos->options.tls_dir, url.host);
    AUTO(buf_drop) Buf pem = {0};
    if (error_discard(fs_read(path, MAX_CA_SIZE, &pem)) || !strstr(buf_text(&pem), "-----BEGIN CERTIFICATE-----"))
        return NULL;
    return MOVE(path);
}

static bool is_insecure(const json_t *repository)
{
    return doc_bool(repository, "insecure") || doc_bool(repository, "insecureIgnoreHostKey") ||
           doc_bool(repository, "insecureOCIForceHttp");
}

/* Secrets made with `echo` end in a line break, which git would cut off too. */
static char *first_line(Arena *arena, const char *text)
{
    return arena_copy(arena, (Str){text, strcspn(text, "\r\n")});
}

typedef struct {
    Remote *remote;
    GitAccess *access;
    Arena arena;
    size_t config_count;
} Builder;

static void builder_drop(Builder *builder)
{
    arena_drop(&builder->arena);
}

static void add_config(Builder *builder, const char *key, const char *value)
{
    strlist_addf(&builder->access->env, "GIT_CONFIG_KEY_%zu=%s", builder->config_count, key);
    strlist_addf(&builder->access->env, "GIT_CONFIG_VALUE_%zu=%s", builder->config_count++, value);
}

static void add_http_config(Builder *builder, const char *name, const char *value)
{
    add_config(builder, arena_printf(&builder->arena, "http.%s/.%s", builder->remote->url.origin, name), value);
}

static Error *write_key(Builder *builder, const char *field, const char **path)
{
    if (!builder->access->dir) {
        TRY(fs_make_dirs(builder->remote->repos->keys_dir, 0700));
        TRY(temp_dir_new(builder->remote->repos->keys_dir, "git", &builder->access->dir));
    }
    /* ssh refuses a key with carriage returns, or without its last line break. */
    AUTO(buf_drop) Buf key = {0};
    for (const char *c = doc_str(builder->remote->repository, field); *c; c++)
        if (*c != '\r')
            buf_add_char(&key, *c);
    buf_add_char(&key, '\n');
    *path = arena_printf(&builder->arena, "%s/%s", builder->access->dir, field);
    strlist_add(&builder->access->files, *path);
    return fs_write(*path, buf_view(&key), 0600);
}

static Error *find_password(Arena *arena, Remote *remote, const char **user, const char **password)
{
    const json_t *repository = remote->repository;
    *user = first_line(arena, doc_str(repository, "username"));
    *password = first_line(arena, doc_str(repository, "password"));
    if (**password)
        return NULL;
    if (*doc_str(repository, "githubAppPrivateKey") && doc_int(repository, "githubAppID")) {
        AUTO_FREE char *token = NULL;
        TRY(github_app_token(remote, &token));
        *user = "";
        *password = first_line(arena, token);
    } else if (*doc_str(repository, "gcpServiceAccountKey")) {
        AUTO_FREE char *account = NULL;
        AUTO_FREE char *token = NULL;
        TRY(google_login(remote, &account, &token));
        *user = first_line(arena, account);
        *password = first_line(arena, token);
    } else if (*remote->url.user || *remote->url.password) {
        *user = first_line(arena, remote->url.user);
        *password = first_line(arena, remote->url.password);
    }
    return NULL;
}

static Error *add_http_credentials(Builder *builder)
{
    Arena *arena = &builder->arena;
    const json_t *repository = builder->remote->repository;
    const char *token = first_line(arena, doc_str(repository, "bearerToken")), *user = "", *password = "";
    bool has_other = *token || *doc_str(repository, "password") || *doc_str(repository, "githubAppPrivateKey") ||
                     *doc_str(repository, "gcpServiceAccountKey");
    if (!has_other && azure_is_configured(repository)) {
        AUTO_FREE char *issued = NULL;
        TRY(azure_devops_token(builder->remote, &issued));
        token = first_line(arena, issued);
    }
    if (*token) {
        add_http_config(builder, "extraHeader", arena_printf(arena, "Authorization: Bearer %s", token));
        return NULL;
    }
    TRY(find_password(arena, builder->remote, &user, &password));
    if (!*user && !*password)
        return NULL;
    user = *user ? user : "x-access-token";
    strlist_addf(&builder->access->env, "FLOTILLA_GIT_ORIGIN=%s", builder->remote->url.origin);
    strlist_addf(&builder->access->env, "FLOTILLA_GIT_USERNAME=%s", user);
    strlist_addf(&builder->access->env, "FLOTILLA_GIT_PASSWORD=%s", password);
    add_config(builder, arena_printf(arena, "credential.%s.helper", builder->remote->url.origin), CREDENTIAL_HELPER);
    if (doc_bool(repository, "forceHttpBasicAuth")) {
        AUTO(buf_drop) Buf header = {0};
        buf_add(&header, "Authorization: Basic ");
        base64_encode(&header, str_of(arena_printf(arena, "%s:%s", user, password)));
        add_http_config(builder, "extraHeader", buf_text(&header));
    }
    return NULL;
}

static Error *add_tls(Builder *builder)
{
    const json_t *repository = builder->remote->repository;
    AUTO_FREE char *ca = repos_ca_file(builder->remote->repos, builder->remote->url.origin);
    if (is_insecure(repository))
        add_http_config(builder, "sslVerify", "false");
    else if (ca)
        add_http_config(builder, "sslCAInfo", ca);
    if (ca)
        strlist_add(&builder->access->files, ca);
    if (!*doc_str(repository, "tlsClientCertData") || !*doc_str(repository, "tlsClientCertKey"))
        return NULL;
    const char *path = NULL;
    TRY(write_key(builder, "tlsClientCertData", &path));
    add_http_config(builder, "sslCert", path);
    TRY(write_key(builder, "tlsClientCertKey", &path));
    add_http_config(builder, "sslKey", path);
    return NULL;
}

/* Git hands GIT_SSH_COMMAND to a shell. */
static void add_ssh_option(Buf *command, const char *option)
{
    buf_add(command, " -o '");
    for (const char *c = option; *c; c++)
        if (*c == '\'')
            buf_add(command, "'\\''");
        else
            buf_add_char(command, *c);
    buf_add_char(command, '\'');
}

/* Plugins' scripts look for `-i FILE` and paste the command into JSON, so a path is quoted only if it must be. */
static void add_ssh_file(Builder *builder, Buf *command, const char *option, const char *flag, const char *path)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    if (path[strspn(path, plain)] == '\0')
        buf_printf(command, " %s%s", flag, path);
    else
        add_ssh_option(command, arena_printf(&builder->arena, "%s=\"%s\"", option, path));
}

static Error *add_ssh_proxy(Builder *builder, Buf *command, const char *proxy_text)
{
    AUTO(url_drop) Url proxy = {0};
    TRY(error_wrap(url_parse(proxy_text, &proxy), "proxy"));
    bool is_http = text_is(proxy.scheme, "http");
    if (!is_http && !text_starts(proxy.scheme, "socks5"))
        return error_new(ERR_INVALID, "proxy: SSH needs a socks5:// or http:// proxy, not %s://", proxy.scheme);
    const char *port = *proxy.port ? proxy.port : is_http ? "80" : "1080";
    add_ssh_option(command, arena_printf(&builder->arena, "ProxyCommand=connect-proxy %s %s:%s %%h %%p",
                                         is_http ? "-H" : "-5 -S", proxy.host, port));
    if (*proxy.user) {
        strlist_addf(&builder->access->env, "%s=%s", is_http ? "HTTP_PROXY_USER" : "SOCKS5_USER", proxy.user);
        strlist_addf(&builder->access->env, "%s=%s", is_http ? "HTTP_PROXY_PASSWORD" : "SOCKS5_PASSWD", proxy.password);
    }
    return NULL;
}

static Error *add_ssh(Builder *builder)
{
    const Remote *remote = builder->remote;
    const char *key = NULL, *proxy = doc_str(remote->repository, "proxy");
    if (*doc_str(remote->repository, "sshPrivateKey"))
        TRY(write_key(builder, "sshPrivateKey", &key));
    AUTO(buf_drop) Buf command = {0};
    buf_add(&command, "ssh -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none -o ControlPath=none"
                      " -o UpdateHostKeys=no -o LogLevel=ERROR");
    if (key)
        add_ssh_file(builder, &command, "IdentityFile", "-i ", key);
    else
        buf_add(&command, " -o IdentityFile=none");
    if (is_insecure(remote->repository)) {
        buf_add(&command, " -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null");
    } else {
        buf_add(&command, " -o StrictHostKeyChecking=yes");
        const char *hosts = arena_printf(&builder->arena, "%s/ssh_known_hosts", remote->repos->options.ssh_dir);
        add_ssh_file(builder, &command, "UserKnownHostsFile", "-o UserKnownHostsFile=", hosts);
        if (key)
            strlist_add(&builder->access->files, hosts);
    }
    if (*proxy && text_is(remote->url.scheme, "ssh"))
        TRY(add_ssh_proxy(builder, &command, proxy));
    strlist_addf(&builder->access->env, "GIT_SSH_COMMAND=%s", buf_text(&command));
    return NULL;
}

void repos_proxy_variables(const json_t *repository, StrList *env)
{
    static const char *const names[] = {"http_proxy",  "https_proxy", "HTTP_PROXY",
                                        "HTTPS_PROXY", "no_proxy",    "NO_PROXY"};
    const char *proxy = doc_str(repository, "proxy");
    for (size_t i = 0; *proxy && i < COUNT(names); i++) {
        bool is_exception = strcasecmp(names[i], "no_proxy") == 0;
        strlist_addf(env, "%s=%s", names[i], is_exception ? doc_str(repository, "noProxy") : proxy);
    }
}

/* git would choose by libcurl's rules. */
static void add_http_proxy(Builder *builder)
{
    const Remote *remote = builder->remote;
    const char *own = *doc_str(remote->repository, "proxy") ? doc_str(remote->repository, "proxy") : NULL;
    AUTO_FREE char *chosen =
        proxy_for_url(remote->url.origin, own, own ? doc_str(remote->repository, "noProxy") : NULL);
    /* Where nothing speaks of a proxy, /etc/gitconfig may. */
    if (*chosen || own || getenv("https_proxy") || getenv("HTTPS_PROXY") || getenv("http_proxy"))
        add_http_config(builder, "proxy", chosen);
}

/* git reads neither variable, and Argo CD lists refs through Go, which reads both. */
static Error *add_roots(Builder *builder)
{
    Repos *repos = builder->remote->repos;
    if (text_empty(getenv("SSL_CERT_FILE")) && text_empty(getenv("SSL_CERT_DIR")))
        return NULL;
    if (!repos->roots_file) {
        AUTO(buf_drop) Buf pem = {0};
        AUTO_FREE char *path = path_join(repos->scratch_dir, "roots.pem");
        roots_write(&pem);
        TRY(fs_write(path, buf_view(&pem), 0644));
        repos->roots_file = MOVE(path);
    }
    add_config(builder, "http.sslCAInfo", repos->roots_file);
    return NULL;
}

Error *access_for_git(Remote *remote, const char *const *config, GitAccess *out)
{
    AUTO(builder_drop) Builder builder = {remote, out};
    /* A helper from the system's configuration could keep one caller's password for the next. */
    add_config(&builder, "credential.helper", "");
    for (; config && *config; config += 2)
        add_config(&builder, config[0], config[1]);
    TRY(add_roots(&builder));
    if (url_is_http(&remote->url)) {
        TRY(add_http_credentials(&builder));
        TRY(add_tls(&builder));
        add_http_proxy(&builder);
    }
    TRY(add_ssh(&builder));
    repos_proxy_variables(remote->repository, &out->env);
    strlist_addf(&out->env, "GIT_CONFIG_COUNT=%zu", builder.config_count);
    strlist_add(&out->env, "GIT_TERMINAL_PROMPT=0");
    return NULL;
}

void repos_git_access_drop(GitAccess *access)
{
    strlist_drop(&access->env);
    strlist_drop(&access->files);
    temp_dir_drop(&access->dir);
}

static StrList base_environment(const char *git_dir)
{
    static const char *const inherited[] = {"PATH",         "TMPDIR",        "http_proxy", "https_proxy",
                                            "HTTP_PROXY",   "HTTPS_PROXY",   "no_proxy",   "NO_PROXY",
                                            "SSL_CERT_DIR", "SSL_CERT_FILE", NULL};
    StrList env = strlist_of("HOME=/dev/null", "LC_ALL=C", "TZ=UTC", "GIT_NO_REPLACE_OBJECTS=1");
    child_env_inherit(&env, inherited);
    strlist_addf(&env, "GIT_DIR=%s", git_dir ? git_dir : "/dev/null");
    return env;
}

void access_redact(char *text, const char *secret)
{
    enum { SHORTEST = 4 }; /* blotting out every "a" would hide the message, and show the secret */
    size_t length = strcspn(secret, "\r\n");
    for (char *at = text; length >= SHORTEST && (at = memmem(at, strlen(at), secret, length)); at += length)
        memset(at, '*', length);
}

/* Git's words on one line. A server can echo what it was sent, so secrets are blotted out. */
static Error *explain_failure(const Remote *remote, const GitAccess *access, const ChildResult *result)
{
    static const struct {
        const char *words;
        ErrorKind kind;
    } causes[] = {
        {"could not read Username", ERR_DENIED}, {"Authentication failed", ERR_DENIED},
        {"Permission denied", ERR_DENIED},       {"returned error: 403", ERR_DENIED},
        {"Host key verification", ERR_DENIED},   {"' not found", ERR_NOT_FOUND},
        {"not exported", ERR_NOT_FOUND},         {"does not appear to be a git repository", ERR_NOT_FOUND},
        {"not our ref", ERR_NOT_FOUND},          {"unadvertised object", ERR_NOT_FOUND},
    };
    AUTO(strlist_drop) StrList lines = strlist_split(buf_view(&result->errors), '\n');
    AUTO_FREE char *text = strlist_join(&lines, " ");
    access_redact(text, doc_str(remote->repository, "bearerToken"));
    for (size_t i = 0; i < access->env.len; i++) {
        const char *entry = access->env.items[i];
        if (text_starts(entry, "FLOTILLA_GIT_PASSWORD=") || strstr(entry, "=Authorization: "))
            access_redact(text, text_starts(entry, "GIT_CONFIG") ? strrchr(entry, ' ') + 1 : strchr(entry, '=') + 1);
    }
    AUTO(url_drop) Url proxy = {0};
    if (!error_discard(url_parse(doc_str(remote->repository, "proxy"), &proxy)))
        access_redact(text, proxy.password);
    else
        access_redact(text, doc_str(remote->repository, "proxy"));
    if (!*remote->url.password && url_is_http(&remote->url))
        access_redact(text, remote->url.user);

    ErrorKind kind = ERR_UNAVAILABLE;
    for (size_t i = 0; i < COUNT(causes) && kind == ERR_UNAVAILABLE; i++)
        kind = strstr(text, causes[i].words) ? causes[i].kind : kind;
    if (!*text)
        return error_new(kind, "git ended with status %d", result->status);
    return error_new(kind, "%s%.*s", kind == ERR_DENIED ? "authentication required: " : "", MAX_MESSAGE, text);
}

static Error *run(const StrList *args, const StrList *env, int64_t timeout_ms, ChildResult *result)
{
    AUTO(strlist_drop) StrList argv = strlist_of("git");
    strlist_extend(&argv, args);
    ChildSpec spec = {.argv = &argv, .env = env, .dir = "/", .timeout_ms = timeout_ms, .max_output = MAX_GIT_OUTPUT};
    Error *err = child_run(&spec, result);
    if (error_is(err, ERR_NOT_FOUND))
        err->kind = ERR_FAILED; /* a missing git is not a missing revision */
    return err;
}

static Error *run_remote_once(Remote *remote, const char *git_dir, const StrList *args, int64_t timeout_ms, Buf *output)
{
    /* With every fetch kept as a pack, its objects appear all at once or not at all. */
    const char *const config[] = {"remote.origin.url",
                                  remote->url.bare,
                                  "fetch.unpackLimit",
                                  "1",
                                  "gc.auto",
                                  "0",
                                  "maintenance.auto",
                                  "false",
                                  NULL};
    AUTO(repos_git_access_drop) GitAccess access = {0};
    TRY(access_for_git(remote, config, &access));
    AUTO(strlist_drop) StrList env = base_environment(git_dir);
    strlist_extend(&env, &access.env);
    strlist_add(&env, "GIT_ALLOW_PROTOCOL=https:http:ssh:git:file");
    AUTO(child_result_drop) ChildResult result = {0};
    AUTO(repos_connection_drop) Connection *connection = NULL;
    TRY(connection_begin(remote, &remote->url, CONNECTION_OWN, &connection));
    TRY(connection_result(connection, run(args, &env, timeout_ms, &result)));
    if (result.status != 0)
        return explain_failure(remote, &access, &result);
    if (output) {
        *output = result.output;
        result.output = (Buf){0};
    }
    return NULL;
}

Error *access_run_git(Remote *remote, const char *git_dir, const StrList *args, int64_t timeout_ms, Buf *output)
{
    TRY(gitrepo_check_url(remote));
    const ReposOptions *options = &remote->repos->options;
    int64_t delay_ms = options->first_retry_ms;
    for (int attempt = 1;; attempt++) {
        AUTO(error_drop) Error *err = run_remote_once(remote, git_dir, args, timeout_ms, output);
        if (attempt >= options->attempts || !(error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_TIMEOUT)))
            return MOVE(err);
        TRY(task_sleep(delay_ms));
        delay_ms = MIN(delay_ms * options->retry_factor, options->last_retry_ms);
    }
}

Error *access_run_local_git(const Remote *remote, const char *git_dir, const StrList *args, const char *extra_env,
                            ChildResult *result)
{
    AUTO(strlist_drop) StrList env = base_environment(git_dir);
    strlist_add(&env, "GIT_ALLOW_PROTOCOL=none");
    if (extra_env)
        strlist_add(&env, extra_env);
    return run(args, &env, remote->repos->options.exec_timeout_ms, result);
}

Error *access_http_request(Arena *arena, const Remote *remote, const char *url, bool with_certificate, HttpRequest *out)
{
    const json_t *repository = remote->repository;
    *out = (HttpRequest){.url = arena_text(arena, url), .follow_redirects = true};
    out->timeout_ms = remote->repos->options.exec_timeout_ms;
    out->tls.insecure = doc_bool(repository, "insecure");
    if (*doc_str(repository, "proxy")) {
        out->proxy = doc_str(repository, "proxy");
        out->no_proxy = doc_str(repository, "noProxy");
    }
    AUTO_FREE char *ca_path = repos_ca_file(remote->repos, url);
    if (ca_path) {
        AUTO(buf_drop) Buf ca = {0};
        TRY(fs_read(ca_path, MAX_CA_SIZE, &ca));
        out->tls.ca = str_of(arena_copy(arena, buf_view(&ca)));
    }
    if (!with_certificate)
        return NULL;
    out->tls.cert = str_of(doc_str(repository, "tlsClientCertData"));
    out->tls.key = str_of(doc_str(repository, "tlsClientCertKey"));
    return NULL;
}

Error *access_login(Arena *arena, Remote *remote, const char **user, const char **password)
{
    const json_t *repository = remote->repository;
    bool is_configured = *doc_str(repository, "username") || *doc_str(repository, "password");
    if (doc_bool(repository, "useAzureWorkloadIdentity")) {
        AUTO_FREE char *token = NULL;
        TRY(azure_registry_token(remote, &token));
        *user = AZURE_REGISTRY_USER;
        *password = first_line(arena, token);
        return NULL;
    }
    *user = first_line(arena, is_configured ? doc_str(repository, "username") : remote->url.user);
    *password = first_line(arena, is_configured ? doc_str(repository, "password") : remote->url.password);
    return NULL;
}

Error *access_http_send(const Remote *remote, const HttpRequest *request, const char *file, HttpResponse *out)
{
    AUTO(url_drop) Url url = {0};
    AUTO(repos_connection_drop) Connection *connection = NULL;
    TRY(url_parse(request->url, &url));
    TRY(connection_begin(remote, &url, CONNECTION_OWN, &connection));
    return connection_result(connection,
                             file ? http_download(NULL, request, file, out) : http_send(NULL, request, out));
}

Error *access_http_status(const HttpResponse *response, const char *what)
{
    int status = response->status;
    if (status >= 200 && status < 300)
        return NULL;
    if (status == 401 || status == 403)
        return error_new(ERR_DENIED, "%s: authentication required: HTTP %d", what, status);
    if (status == 404)
        return error_new(ERR_NOT_FOUND, "%s: not found (HTTP 404)", what);
    return error_new(status == 429 || status >= 500 ? ERR_UNAVAILABLE : ERR_FAILED, "%s: HTTP %d", what, status);
}
