#include "cli/probes.h"

/* The loop that answers is the one that does the work, so an answer shows that it is alive. Argo CD's ?full=true has
 * nothing more to check. */
static void serve_liveness(void *user, const char *query, WebReply *reply)
{
    (void)user, (void)query;
    buf_add(&reply->body, "ok\n");
}

Error *probes_listen(const char *address, int64_t port, Web **out)
{
    if (port > UINT16_MAX)
        return error_new(ERR_USAGE, "--metrics-port must be at most %d", UINT16_MAX);
    TRY(error_wrap(web_listen(address, (int)port, out), "--metrics-port"));
    web_route_metrics(*out);
    web_route(*out, "/healthz", serve_liveness, NULL);
    return NULL;
}
