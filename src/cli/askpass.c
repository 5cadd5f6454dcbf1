#include "cli/askpass.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "rpc/methods.h"

/* Git's prompts read "Username for 'https://host': " and "Password for 'https://user@host': ". A script's may name no
 * host. */
static bool names_other_host(const char *prompt, const char *origin)
{
    const char *open = strchr(prompt, '\''), *close = strrchr(prompt, '\''), *marks = strstr(prompt, "://");
    if (!marks || !open || marks < open || marks > close)
        return marks != NULL;
    const char *start = marks + strlen("://"), *at = memrchr(start, '@', (size_t)(close - start));
    const char *host = at ? at + 1 : start;
    AUTO_FREE char *asked = text_printf("%.*s%.*s", (int)(start - open - 1), open + 1, (int)(close - host), host);
    return !text_is(asked, origin) || memchr(start, '/', (size_t)(close - start));
}

static Error *answer_from_environment(const char *prompt, const char *origin)
{
    if (names_other_host(prompt, origin))
        return error_new(ERR_DENIED, "the credentials are for %s only", origin);
    const char *answer = getenv(text_starts(prompt, "Username") ? "FLOTILLA_GIT_USERNAME" : "FLOTILLA_GIT_PASSWORD");
    puts(answer ? answer : "");
    return NULL;
}

static Error *askpass_run(void *options, const StrList *operands)
{
    (void)options;
    const char *prompt = operands->items[0];
    if (!text_starts(prompt, "Username") && !text_starts(prompt, "Password"))
        return error_new(ERR_USAGE, "the prompt must start with Username or Password");
    const char *origin = getenv("FLOTILLA_GIT_ORIGIN");
    if (origin)
        return answer_from_environment(prompt, origin);
    const char *nonce = getenv("ARGOCD_GIT_ASKPASS_NONCE"), *socket = getenv("ARGOCD_ASK_PASS_SOCK");
    if (text_empty(nonce))
        return error_new(ERR_INVALID, "ARGOCD_GIT_ASKPASS_NONCE is not set");

    AUTO_FREE char *address = text_printf("unix:%s", text_empty(socket) ? "/tmp/reposerver-ask-pass.sock" : socket);
    AUTO(grpc_client_drop) GrpcClient *client = grpc_client_new(address, NULL);
    json_auto_t *request = json_object(), *reply = NULL;
    doc_set_str(request, "nonce", nonce);
    TRY(error_wrap(grpc_call(client, &RPC_ASKPASS, request, 30 * SECOND_MS, &reply), "asking the repo-server"));
    puts(doc_str(reply, text_starts(prompt, "Username") ? "username" : "password"));
    return NULL;
}

const Command askpass_command = {
    .name = "git-ask-pass",
    .operands = "PROMPT",
    .min_operands = 1,
    .max_operands = 1,
    .groups = (const FlagGroup[]){{0}},
    .run = askpass_run,
    .argocd_name = "argocd-git-ask-pass",
};
