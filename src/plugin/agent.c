#include "plugin/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "io/web.h"
#include "plugin/link.h"
#include "plugin/order.h"

#define MAX_ORDER (16 * MIB)

enum { CONNECT_ATTEMPTS = 3, CONNECT_TIMEOUT_MS = 4000, GOODBYE_MS = 30000 };

static int exit_status(Error *err)
{
    if (err)
        fprintf(stderr, "%s\n", err->message);
    return error_discard(err) ? 1 : 0;
}

static Error *install(const char *dir)
{
    AUTO_FREE char *path = path_join(dir, AGENT_FILE);
    AUTO(fd_drop) int from = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    AUTO(fd_drop) int to = from < 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    ssize_t count = to < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(to, from, NULL, GIB);
    return count < 0 ? error_errno("copying this program to %s", path) : NULL;
}

int agent_install_main(int argc, char **argv)
{
    if (argc == 2)
        return exit_status(install(argv[1]));
    fprintf(stderr, "usage: " AGENT_INSTALL_COMMAND " DIR\n");
    return 2;
}

static Error *block_on(int fd, bool for_writing, int64_t timeout_ms)
{
    if (poll(&(struct pollfd){fd, for_writing ? POLLOUT : POLLIN}, 1, (int)timeout_ms) == 0)
        return error_new(ERR_TIMEOUT, "no answer in %s", duration_format(timeout_ms).text);
    return NULL;
}

static Error *connect_to(const struct addrinfo *address, int *out)
{
    AUTO(fd_drop) int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS))
        return error_errno("connect");
    TRY(block_on(fd, true, CONNECT_TIMEOUT_MS));
    int failure = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (failure)
        return error_new(ERR_UNAVAILABLE, "%s", strerror(failure));
    *out = fd;
    fd = -1;
    return NULL;
}

static Error *dial(const char *address, int *fd)
{
    AUTO_FREE char *host = NULL;
    int port = 0;
    TRY(address_parse(address, &host, &port));
    AUTO_FREE char *service = text_printf("%d", port);
    struct addrinfo *found = NULL;
    int status = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0)
        return error_new(ERR_UNAVAILABLE, "%s", gai_strerror(status));
    Error *err = NULL;
    for (const struct addrinfo *each = found; each && *fd < 0; each = each->ai_next) {
        error_drop(&err);
        err = connect_to(each, fd);
    }
    freeaddrinfo(found);
    return err;
}

/* A new Pod's network rules can take a moment to arrive. */
static Error *call_back(const char *address, const char *fingerprint, Link **link)
{
    int fd = -1;
    Error *err = dial(address, &fd);
    for (int attempt = 1; err && attempt < CONNECT_ATTEMPTS; attempt++) {
        error_drop(&err);
        sleep(1);
        err = dial(address, &fd);
    }
    if (!err)
        err = link_connect(fingerprint, fd, block_on, link);
    return error_wrap(err, "cannot reach Flotilla at %s (check --job-callback-address and NetworkPolicies)", address);
}

/* Removes the variable too, so that the plugin does not inherit it. */
static char *take_variable(const char *name)
{
    char *value = text_dup(getenv(name));
    unsetenv(name);
    return value;
}

static Error *fetch(const char *dir, Link **link, json_t **answer)
{
    AUTO_FREE char *address = take_variable(AGENT_ADDRESS_VARIABLE), *token = take_variable(AGENT_TOKEN_VARIABLE);
    AUTO_FREE char *fingerprint = take_variable(AGENT_FINGERPRINT_VARIABLE);
    TRY(call_back(address, fingerprint, link));
    json_auto_t *greeting = json_pack("{s:o}", "token", doc_string(str_of(token)));
    TRY(link_send(*link, greeting));
    TRY(link_receive(*link, MAX_ORDER, answer));
    if (doc_get(*answer, "error"))
        return error_new(ERR_DENIED, "Flotilla refused this Pod: %s", doc_str(*answer, "error"));
    AUTO_FREE char *source = path_join(dir, ORDER_SOURCE);
    TRY(link_receive_file(*link, doc_int(*answer, "size"), source));
    AUTO_FREE char *pack_dir = path_join(dir, ORDER_PACKS);
    DOC_EACH(name, doc_get(*answer, "packs")) {
        AUTO_FREE char *path = path_join(pack_dir, path_base(doc_str(name, "")));
        TRY(fs_make_dirs(pack_dir, 0700));
        TRY(link_receive_next_file(*link, INT64_MAX, path));
    }
    return NULL;
}

static bool skip_beats(void *link)
{
    return link_skip_beats(link);
}

static Error *serve(const char *volume)
{
    AUTO(temp_dir_drop) char *dir = NULL;
    TRY(temp_dir_new(volume, "run-", &dir));
    AUTO(link_drop) Link *link = NULL;
    json_auto_t *answer = NULL;
    TRY(fetch(dir, &link, &answer));
    if (!link_skip_beats(link))
        return error_new(ERR_UNAVAILABLE, "Flotilla no longer wants this run");
    json_t *report = order_carry_out(doc_get(answer, "order"), dir, &(Lifeline){link_fd(link), 0, skip_beats, link});
    json_auto_t *result = json_pack("{s:o}", "report", report);
    bool failed = doc_get(report, "error") || doc_get(report, "killedFor") || doc_int(report, "status") != 0;
    AUTO_FREE char *output = failed ? NULL : path_join(dir, ORDER_OUTPUT);
    TRY(error_wrap(link_send_with_file(link, result, output), "returning the result"));
    AUTO_FREE char *reads = path_join(dir, ORDER_READS);
    if (doc_get(report, "trace.listedGit"))
        TRY(error_wrap(link_send_next_file(link, reads), "returning the result"));
    /* Leaving with beats unread would reset the connection, and could cut the output short. */
    while (link_skip_beats(link))
        TRY(block_on(link_fd(link), false, GOODBYE_MS));
    /* The Pod's log is open to more people than the Application is, so the cause goes to Flotilla alone. */
    return failed ? error_new(ERR_FAILED, "the plugin failed; Flotilla has the details") : NULL;
}

int agent_main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2)
        return exit_status(serve(argv[1]));
    fprintf(stderr, "usage: " AGENT_COMMAND " DIR\n");
    return 2;
}
