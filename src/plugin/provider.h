/* Where rendering finds its plugins: in this process (plugin/host.h) or behind sidecar sockets. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/hash.h"

/* The priority of a source whose own directory has changed, which is above any that a caller gives. */
enum { PRIORITY_DIRECTORY_CHANGED = 100 };

/* Where a checkout has its Git packs. */
#define PLUGIN_PACK_DIR ".git/objects/pack"
/* For PluginCall.max_age_ms. */
enum { PLUGIN_ANY_AGE = -1 };

/* What a call to generate tells besides its manifests. Valid when zeroed. */
typedef struct {
    bool reused;    /* the plugin did not run, as nothing that it reads had changed */
    int64_t age_ms; /* of a reused result */
    char *reason;   /* for people: why it ran, or did not; may be NULL. Released with free(). */
    Digest files;   /* of those that a traced run read; empty for any other */
} PluginOutcome;

/* One call to a plugin. Everything is borrowed until the call returns, and the source is never modified. */
typedef struct {
    /* The source: exactly one of these. A provider that is not a PluginHost takes only dir. */
    const char *dir;     /* the root of a checkout */
    const char *archive; /* a tar file, gzipped or not, best placed under plugin_host_work_dir */

    const char *source_id; /* optional: equal ids, such as commits, promise equal content, which saves reading it */
    const char *app_path;  /* relative to the root; "" or "." is the root itself */
    const json_t *env;     /* Argo CD's variables for this call, as an object of strings; may be NULL */
    const json_t *git_env; /* more of them, for a generate whose plugin has provideGitCreds only; may be NULL */
    bool fresh;            /* a hard refresh: no earlier run may answer it */
    int priority;          /* among waiting runs a higher one starts first */

    /* For generate only, and all optional. */
    const StrList *packs;   /* files of the source's .git: in a dir's PLUGIN_PACK_DIR, or sent ahead of an archive */
    int64_t max_age_ms;     /* of a result that is reused; 0 from a stock repo-server, which does not say */
    bool is_trial;          /* with fresh: no later call may be answered by it */
    PluginOutcome *outcome; /* filled in on success */
} PluginCall;

/* It bounds its own runs. */
typedef struct {
    void *self; /* the first argument of each function */

    /* The plugins' names, sorted, as an array of strings. Waits. */
    Error *(*list)(void *self, json_t **names);

    /* With a name: whether that plugin exists and its discovery, if any, accepts the source. With NULL or "": the first
     * plugin in name order whose discovery does. Sets *found to the name (free it), or to NULL for "none". An error
     * means "unknown", never "none". Waits. */
    Error *(*detect)(void *self, const char *name, const PluginCall *call, char **found);

    /* Appends the manifests to out, one compact JSON object a line; lists are not flattened. Cancelling the task leaves
     * the run going, and the next equal call joins it or takes its result. ERR_CONFLICT: a later call for the same
     * Application and source took this one's place in the queue. Waits. */
    Error *(*generate)(void *self, const char *name, const PluginCall *call, Buf *out);

    /* An array of announcements, with Argo CD's JSON keys (name, title, tooltip, required, itemType, collectionType,
     * string, array, map). Waits. */
    Error *(*parameters)(void *self, const char *name, const PluginCall *call, json_t **announcements);

    /* Text that changes when the plugin may have, for a cache key. Free it. The member may be NULL. */
    char *(*fingerprint)(void *self, const char *name);

    /* For people: an array with an item for each process that runs plugins, as plugin_host_snapshot has it. The member
     * may be NULL. Waits. */
    json_t *(*queues)(void *self);
} PluginProvider;
