/* A repo-server, Argo CD's or Flotilla's, as a ManifestSource.
 *
 * ERR_TIMEOUT: the server is there but the render is still queued or running. Ask again: Flotilla's repo-server and
 * sidecar go on meanwhile, and the next call joins the same run. ERR_UNAVAILABLE: the server, or the repository behind
 * Flotilla's, cannot be reached. on_wait is called at once for a source that names a plugin, and for any other when the
 * answer is slow to come. */
#pragma once

#include "io/tls.h"
#include "render/source.h"

/* Takes over tls, which is NULL for plain text. A timeout of 0 is none. Connects at first use. */
ManifestSource *repo_client_new(const char *address, SSL_CTX *tls, int64_t timeout_ms);
/* No call may be under way. */
void repo_client_drop(ManifestSource **client);
