/* A plan arranged for people, which the text and the Markdown both print. Pure. */
#pragma once

#include "base/doc.h"

/* A new object:
 *   "headline": one sentence
 *   "rows":     [[Application, action, created, changed, deleted]], as texts
 *   "sections": [{"title", "grave": bool, "lines": [texts]}], the gravest first
 *   "diffs":    [{"title", "objects": [texts], "diff"}], equal diffs once */
json_t *summary_of(const json_t *plan);
