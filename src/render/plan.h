/* One render, decided but not yet done. Private to this folder.
 *
 * Planning reads the request and writes down a recipe and the paths that the render may read. Running sees only those:
 * the request is gone by then, and a tool's directory holds nothing else. The cache key is a hash of both, so whatever
 * can change the output is in the key by construction. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"
#include "budget/budget.h"
#include "render/manifests.h"
#include "render/renderer.h"

typedef struct Workspace Workspace;

/* The part of one snapshot that a render reads. */
typedef struct {
    const char *name; /* of its directory when written out */
    Snapshot *snapshot;
    StrList paths;
} PlanTree;
#define MAIN_TREE "src"

typedef struct Plan Plan;
struct Plan {
    Arena arena;
    const RendererOptions *options;
    Workspace *workspace;
    json_t *repo;
    Snapshot *snapshot;
    const char *revision;
    const char *path; /* of the source: clean, and "." for the root */
    const char *dir;  /* the same, with links resolved */
    bool fresh;       /* a hard refresh */
    bool is_trial;    /* as RenderRequest.trial */

    /* For planning only. */
    const RenderRequest *request;
    json_t *source;    /* with the repository's overrides */
    json_t *variables; /* with the revision's */

    SourceType type;
    WorkKind work;
    Claim *claim; /* set by whoever calls run */
    /* Waits, and may be called again. commands is an array, for the lines that it ran. */
    Error *(*run)(Plan *plan, Manifests *out, json_t *commands);
    json_t *recipe;
    VEC(PlanTree) trees; /* the source's own is the first */
    bool reads_anything; /* it may read any file of the repository */
    bool wants_git;      /* and .git, if it may read any file */
    bool reads_outside;  /* it reads what is in no repository of ours, so the result ages */
    bool unpinned;       /* and nothing in its files says which version of that */

    PluginOutcome outcome; /* set by a plugin's run */

    /* Set by plan_seal. */
    bool keyed_by_commit;
    Digest recipe_digest, key;
    Digest files; /* of its inputs; empty if they are not known */
};

/* Checks the source's path and applies its override files. The request must last until planning ends. */
MUST_USE Error *plan_new(const RendererOptions *options, Workspace *workspace, const RenderRequest *request,
                         Snapshot *snapshot, const char *revision, Plan **out);
/* Another plan for the same source, with an empty recipe and no inputs. */
Plan *plan_sibling(const Plan *plan);
void plan_drop(Plan **plan);

bool source_type_enabled(const RenderRequest *request, SourceType type);
/* The type that the source names, or SOURCE_NONE. */
MUST_USE Error *plan_explicit_type(const Plan *plan, SourceType *out);
/* The type that a file of this name suggests for its directory, or SOURCE_NONE. */
SourceType source_type_of_file(const RenderRequest *request, const char *name);

/* Whether the source is a directory on disk, which has no ids to go by: its render is never shared or cached. */
bool plan_is_local(const Plan *plan);
/* Whether this is `flotilla render`, whose user reads the log. A server would repeat a warning at every refresh. */
bool plan_is_for_a_person(const Plan *plan);

/* text with the variables replaced. Lives as long as the plan. */
const char *plan_expand(Plan *plan, const char *text);
/* The clean path that a reference leads to from the directory base. ERR_DENIED, with the code RENDER_OUTSIDE_ROOT,
 * if it is absolute or leaves the repository. */
MUST_USE Error *plan_join(Plan *plan, const char *base, const char *reference, const char **out);
/* The first document of a small YAML file, which is all that tools read, or NULL. The caller owns *out. */
MUST_USE Error *plan_read_yaml(const Plan *plan, const char *path, json_t **out);
enum { PLAN_MAX_FILE_BYTES = 4 << 20 };

/* Makes a file or directory of the source's snapshot an input, present or not. On the loop it may wait, so
 * that long planning takes turns with other tasks. */
void plan_add_input(Plan *plan, const char *path);
/* Appends the paths below base that match a pattern, which is relative to it. */
MUST_USE Error *plan_expand_glob(Snapshot *snapshot, const char *base, const char *pattern, bool doublestar,
                                 StrList *out);

/* Ends planning, and computes the key. Waits. */
MUST_USE Error *plan_seal(Plan *plan);
