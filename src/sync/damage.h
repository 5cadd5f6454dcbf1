/* Tells an object that was taken out of Git from one whose file has been damaged. Pure; any thread.
 *
 * A directory may hold YAML that is no manifest, which a render passes over. So a manifest with a slip in it looks like
 * a deleted one, and only the file's past shows the difference. */
#pragma once

#include "base/doc.h"

typedef struct {
    const char *kind, *name;
} LostObject;

typedef struct {
    const json_t *before, *after; /* the source's files, as {path: text}; before is NULL if it cannot be had */
    bool are_templates;           /* a tool reads them, and has its own view of what is well formed */
    const LostObject *lost;       /* live objects that the files no longer give */
    size_t lost_count;
} DamageSearch;

/* An ERR_INVALID that names the file, the cause and the object; NULL if no file is to blame. */
MUST_USE Error *damage_find(const DamageSearch *search);
