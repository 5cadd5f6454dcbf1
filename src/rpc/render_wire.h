/* Between render/source.h's structs and the messages of RepoServerService. The requests of its methods share their
 * field names, so one conversion serves them all. Pure, but for the clock. */
#pragma once

#include "render/source.h"

json_t *render_request_to_wire(const RenderRequest *request);
/* The result borrows from message. */
RenderRequest render_request_from_wire(const json_t *message);
/* When, on our clock, the sender asked for refs to be resolved anew: now, unless it is Flotilla. */
int64_t wire_fresh_since(const json_t *message);

void render_result_to_wire(const RenderResult *result, json_t *message);
MUST_USE Error *render_result_from_wire(const json_t *message, RenderResult **out);
