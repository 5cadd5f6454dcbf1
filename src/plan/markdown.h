/* A plan as a comment on a pull request. Pure. */
#pragma once

#include "base/doc.h"

/* GitHub's limit is in characters, so as many bytes always fit. */
enum { MARKDOWN_MAX_BYTES = 65536 };

/* summary is of plan/summary.h. Whatever does not fit is left out, and counted. Users' text appears only as code. */
void markdown_write(Buf *out, const json_t *summary);
