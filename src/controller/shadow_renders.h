/* For a shadow that renders by itself: asks Argo CD's repo-server for the same manifests, and notes how they differ. */
#pragma once

#include "controller/manifests.h"

/* After a comparison that succeeded with this request. Sets "renders" and "render_details" of the ShadowDifference,
 * and asks again only when the manifests or their inputs have changed. Waits. */
MUST_USE PassResult shadow_renders_compare(Pass *pass, const ManifestsRequest *request);
