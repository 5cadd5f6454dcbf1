/* What a pass asks of the ManifestSource, and the asking. */
#pragma once

#include "controller/pass.h"

/* Everything but the revision and the references. It lives in the pass's arena. */
MUST_USE Error *render_request_describe(Pass *pass, const json_t *source, RenderRequest *out);
/* Once each request of an Application has its revision: lets each use the files of those that have a `ref`. */
MUST_USE Error *render_requests_link(Pass *pass, RenderRequest *requests, size_t count);
/* Equal hashes mean that the same was asked for. */
uint64_t render_requests_hash(const Pass *pass, const RenderRequest *requests, size_t count);

/* Renders, and asks a repo-server again for as long as the render is queued there. The pass may be interrupted in this,
 * so it needs pass->may_render. Waits. */
MUST_USE Error *render_request_send(Pass *pass, const RenderRequest *request, RenderResult **out);
/* The same at that revision, past every cache, and for comparing only. */
MUST_USE Error *render_request_try(Pass *pass, const RenderRequest *request, const char *revision, RenderResult **out);
