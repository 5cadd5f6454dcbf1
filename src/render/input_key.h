/* What a render would read, without running it. */
#pragma once

#include "base/hash.h"
#include "render/renderer.h"

/* *key is the render's cache key, so equal keys mean equal inputs. Appends the files and directories of the source's
 * own repository that it is known to read. Plugins may be asked whether they take the source. Waits. */
MUST_USE Error *renderer_input_key(Renderer *renderer, const RenderRequest *request, Digest *key, StrList *paths);
