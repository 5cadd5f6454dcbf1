/* Offers src/repo to the end-to-end tests: one JSON request and one reply on each connection to a Unix socket.
 * Usage: repos SOCKET CACHE_DIR OPTIONS_JSON */
#include "repo/repos.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "drivers/exported_total.h"
#include "io/child.h"
#include "io/loop.h"
#include "io/task.h"
#include "model/signature.h"

static Repos *repos;

static RepoQuery query_of(const json_t *request)
{
    return (RepoQuery){doc_get(request, "repository"), doc_str(request, "chart"),
                       doc_str(request, "revision"),   doc_bool(request, "fresh") ? clock_ms() : 0,
                       doc_bool(request, "no_cache"),  doc_bool(request, "pass_credentials")};
}

static Error *resolve(const json_t *request, json_t **out)
{
    RepoQuery query = query_of(request);
    AUTO_FREE char *revision = NULL;
    TRY(repos_resolve(repos, &query, &revision));
    *out = json_string(revision);
    return NULL;
}

static Error *open_snapshot(const json_t *request, Snapshot **out)
{
    RepoQuery query = query_of(request);
    TRY(repos_open(repos, &query, out));
    return snapshot_check_links(*out);
}

static Error *files(const json_t *request, json_t **out)
{
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    AUTO(strlist_drop) StrList paths = {0};
    json_auto_t *contents = json_object();
    TRY(open_snapshot(request, &snapshot));
    TRY(snapshot_walk(snapshot, ".", 1U << ENTRY_FILE, &paths));
    for (size_t i = 0; i < paths.len; i++) {
        AUTO(buf_drop) Buf text = {0};
        TRY(snapshot_read(snapshot, paths.items[i], MIB, &text));
        json_object_set_new(contents, paths.items[i], doc_string(buf_view(&text)));
    }
    *out = MOVE(contents);
    return NULL;
}

static Error *materialize(const json_t *request, json_t **out)
{
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    AUTO(strlist_drop) StrList paths = doc_to_strlist(doc_get(request, "paths"));
    Digest digest;
    TRY(open_snapshot(request, &snapshot));
    TRY(snapshot_digest(snapshot, &paths, &digest));
    TRY(snapshot_materialize(snapshot, &paths, doc_str(request, "into")));
    *out = json_string(digest.hex);
    return NULL;
}

static Error *changes(const json_t *request, json_t **out)
{
    AUTO(snapshot_drop) Snapshot *from = NULL;
    AUTO(snapshot_drop) Snapshot *to = NULL;
    AUTO(strlist_drop) StrList paths = {0};
    RepoQuery earlier = {doc_get(request, "repository"), .revision = doc_str(request, "since")};
    TRY(repos_open(repos, &earlier, &from));
    TRY(open_snapshot(request, &to));
    TRY(snapshot_changes(from, to, &paths));
    *out = doc_from_strlist(&paths);
    return NULL;
}

static Error *test(const json_t *request, json_t **out)
{
    *out = json_true();
    return repos_test(repos, doc_get(request, "repository"));
}

static Error *refs(const json_t *request, json_t **out)
{
    AUTO(strlist_drop) StrList branches = {0};
    AUTO(strlist_drop) StrList tags = {0};
    TRY(repos_list_refs(repos, doc_get(request, "repository"), &branches, &tags));
    *out = json_pack("[o,o]", doc_from_strlist(&branches), doc_from_strlist(&tags));
    return NULL;
}

static Error *metadata(const json_t *request, json_t **out)
{
    return repos_commit_metadata(repos, doc_get(request, "repository"), doc_str(request, "revision"),
                                 doc_bool(request, "signature"), out);
}

static Error *verify(const json_t *request, json_t **out)
{
    RepoQuery query = query_of(request);
    AUTO_FREE char *commit = NULL;
    AUTO_FREE char *said = NULL;
    TRY(repos_resolve(repos, &query, &commit));
    TRY(repos_verify_signature(repos, query.repository, query.revision, commit, &said));
    *out = json_true();
    return signature_check(said, doc_get(request, "keys"), commit);
}

static Error *charts(const json_t *request, json_t **out)
{
    return repos_list_charts(repos, doc_get(request, "repository"), out);
}

static Error *chart_details(const json_t *request, json_t **out)
{
    RepoQuery query = query_of(request);
    return repos_chart_details(repos, &query, out);
}

static Error *oci_tags(const json_t *request, json_t **out)
{
    AUTO(strlist_drop) StrList tags = {0};
    TRY(repos_list_oci_tags(repos, doc_get(request, "repository"), &tags));
    *out = doc_from_strlist(&tags);
    return NULL;
}

static Error *oci_metadata(const json_t *request, json_t **out)
{
    RepoQuery query = query_of(request);
    return repos_oci_metadata(repos, &query, out);
}

/* Runs a program as kustomize or a plugin would be run. */
static Error *lend(const json_t *request, json_t **out)
{
    AUTO(repos_git_access_drop) GitAccess access = {0};
    AUTO(strlist_drop) StrList argv = doc_to_strlist(doc_get(request, "argv"));
    AUTO(buf_drop) Buf output = {0};
    TRY(repos_git_access(repos, doc_get(request, "repository"), &access));
    child_env_inherit(&access.env, (const char *const[]){"PATH", NULL});
    TRY(child_output(&(ChildSpec){&argv, .env = &access.env, .timeout_ms = MINUTE_MS}, &output));
    *out = doc_string(buf_view(&output));
    return NULL;
}

typedef struct {
    const json_t *request;
    json_t *results;
} Burst;

static void burst_one(void *user, size_t index)
{
    Burst *burst = user;
    json_t *result = NULL;
    int64_t delay_ms = doc_int(burst->request, "over_ms") * (int64_t)index / doc_int(burst->request, "count");
    AUTO(error_drop) Error *err = task_sleep(delay_ms);
    if (!err)
        err = files(burst->request, &result);
    json_array_append_new(burst->results, err ? doc_string(str_of(err->message)) : result);
}

/* Many requests, evenly spread over a time. */
static Error *burst(const json_t *request, json_t **out)
{
    size_t count = (size_t)doc_int(request, "count");
    *out = json_array();
    return task_each(count, count, burst_one, &(Burst){request, *out});
}

static Error *counters(const json_t *request, json_t **out)
{
    (void)request;
    *out =
        json_pack("{s:f,s:f,s:f}", "listings", exported_total("argocd_git_request_total", "request_type", "ls-remote"),
                  "fetches", exported_total("argocd_git_request_total", "request_type", "fetch"), "pending",
                  exported_total("argocd_repo_pending_request_total", NULL, NULL));
    return NULL;
}

static Error *perform(const json_t *request, json_t **out)
{
#define ROW(name)   \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        Error *(*run)(const json_t *request, json_t **out);
    } operations[] = {ROW(resolve),  ROW(files),        ROW(materialize), ROW(changes), ROW(test),
                      ROW(refs),     ROW(metadata),     ROW(verify),      ROW(charts),  ROW(chart_details),
                      ROW(oci_tags), ROW(oci_metadata), ROW(lend),        ROW(burst),   ROW(counters)};
    for (size_t i = 0; i < COUNT(operations); i++)
        if (doc_is(request, "operation", operations[i].name))
            return operations[i].run(request, out);
    return error_new(ERR_USAGE, "unknown operation");
}

static void serve(void *user)
{
    static const char *const kinds[] = {"invalid", "not_found", "conflict",  "denied", "unavailable",
                                        "timeout", "too_large", "cancelled", "failed", "usage"};
    AUTO(fd_drop) int fd = (int)(intptr_t)user;
    AUTO(buf_drop) Buf text = {0};
    for (ssize_t got; (got = read(fd, buf_reserve(&text, 64 * KIB), 64 * KIB)) > 0;)
        buf_resize(&text, text.len + (size_t)got);
    json_auto_t *request = doc_load(buf_view(&text));
    json_auto_t *result = NULL;
    AUTO(error_drop) Error *err = perform(request, &result);
    json_auto_t *reply =
        err ? json_pack("{s:s,s:o}", "kind", kinds[err->kind], "error", doc_string(str_of(err->message)))
            : json_pack("{s:O}", "result", result);
    AUTO_FREE char *dumped = doc_dump(reply);
    send(fd, dumped, strlen(dumped), MSG_NOSIGNAL);
}

static void accept_all(void *user)
{
    int listener = *(int *)user;
    AUTO(task_group_drop) TaskGroup connections = {0};
    while (!error_discard(task_wait_fd(listener, false, NO_TIMEOUT))) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            task_spawn(&connections, serve, (void *)(intptr_t)fd);
    }
}

static Error *run(void *user)
{
    char **argv = user;
    json_auto_t *settings = doc_load(str_of(argv[3]));
    ReposOptions options = repos_default_options();
    options.cache_dir = argv[2];
    if (doc_get(settings, "ttl_ms"))
        options.revision_ttl_ms = doc_int(settings, "ttl_ms");
    if (doc_get(settings, "max_size"))
        options.max_chart_size = options.max_artifact_size = options.max_index_size =
            (uint64_t)doc_int(settings, "max_size");
    TRY(repos_new(&options, &repos));

    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
    AUTO(fd_drop) int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) != 0 || listen(listener, 64) != 0)
        return error_errno("listening on %s", argv[1]);
    Task *acceptor = task_start(accept_all, &listener);
    loop_catch_stop();
    fputs("ready\n", stderr);
    loop_wait_for_stop();
    task_drop(&acceptor);
    repos_drop(&repos);
    return NULL;
}

int main(int argc, char **argv)
{
    AUTO(error_drop) Error *err = argc == 4 ? loop_main(run, argv) : error_new(ERR_USAGE, "expected three arguments");
    if (err)
        fprintf(stderr, "%s\n", err->message);
    return err != NULL;
}
