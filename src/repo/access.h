/* Reaching a remote with its credentials, proxy and trust: through git, or over HTTP. Private to this folder. */
#pragma once

#include "base/arena.h"
#include "io/child.h"
#include "io/http.h"
#include "repo/remote.h"

/* Fills *out, which starts zeroed and is dropped whatever the result. config is more of git's configuration, as a
 * NULL-terminated list of keys and values; NULL for none. Waits. */
MUST_USE Error *access_for_git(Remote *remote, const char *const *config, GitAccess *out);

/* Runs git with these arguments on the repository git_dir, or on none if that is NULL. "origin" is the remote.
 * A failure is ERR_DENIED, ERR_NOT_FOUND or ERR_UNAVAILABLE with git's words, less any secret. Waits. */
MUST_USE Error *access_run_git(Remote *remote, const char *git_dir, const StrList *args, int64_t timeout_ms,
                               Buf *output);
/* Runs git without credentials or network. Any exit status is success. extra_env may be NULL. Waits. */
MUST_USE Error *access_run_local_git(const Remote *remote, const char *git_dir, const StrList *args,
                                     const char *extra_env, ChildResult *result);

/* A request to url with the remote's proxy and trust. Its client certificate is added on request. */
MUST_USE Error *access_http_request(Arena *arena, const Remote *remote, const char *url, bool with_certificate,
                                    HttpRequest *out);
/* Sends it when its host has room. The body goes to file, if that is set. Waits. */
MUST_USE Error *access_http_send(const Remote *remote, const HttpRequest *request, const char *file, HttpResponse *out);
/* NULL for 2xx, else an error of the matching kind that names `what`. */
MUST_USE Error *access_http_status(const HttpResponse *response, const char *what);

/* The login for a Helm repository or a registry; "" where there is none. Waits. */
MUST_USE Error *access_login(Arena *arena, Remote *remote, const char **user, const char **password);
/* Blots out the secret wherever the text has it. */
void access_redact(char *text, const char *secret);
