#include "model/wait.h"

#include <stdlib.h>

static const struct {
    const char *name, *category, *before, *after;
} kinds[] = {
    [WAIT_NONE] = {"", "nothing", "nothing"},
    [WAIT_CLUSTER_LIST] = {"clusterList", "cluster", "the first list of cluster "},
    [WAIT_REFS] = {"refs", "render", "the refs of "},
    [WAIT_SOURCE] = {"source", "render", "its source to be fetched and rendered"},
    [WAIT_TOOL] = {"tool", "render", "its manifests to be rendered"},
    [WAIT_PLUGIN] = {"plugin", "render", "its plugin"},
    [WAIT_REPO_SERVER] = {"repoServer", "render", "the repo-server, where its render is still queued or running"},
    [WAIT_MEMORY] = {"memory", "memory", "other Applications to free memory: "},
    [WAIT_OPERATION_OWNER] = {"operationOwner", "handover", "shard ", " to hand over its operation"},
    [WAIT_RETRY] = {"retry", "retry", "another try after: "},
    [WAIT_WINDOW] = {"window", "window", "a sync window"},
    [WAIT_HEALTH] = {"health", "wave", "", " to become healthy"},
    [WAIT_HOOK] = {"hook", "hook", "", " to finish"},
    [WAIT_HOOK_DELETION] = {"hookDeletion", "hook", "", " to be deleted"},
    [WAIT_DELETION] = {"deletion", "wave", "", " to be deleted"},
    [WAIT_SIBLING] = {"sibling", "comparison", "Application ", " to be compared, as it may want what is to be deleted"},
    [WAIT_CONFIRMATION] = {"confirmation", "person", "a person: "},
    [WAIT_MANUAL_SYNC] = {"manualSync", "person", "a manual sync: "},
    [WAIT_PAUSED] = {"paused", "person", "`flotilla resume`: it was "},
    [WAIT_ROLLED_BACK] = {"rolledBack", "person", "a change of its manifests, or `flotilla resume`: it was "},
    [WAIT_DEPENDENCY] = {"dependency", "dependency", "Application "},
    [WAIT_DEPENDENT] = {"dependent", "dependency", "Application ", ", which depends on it, to be deleted first"},
};

const char *wait_category(WaitKind kind)
{
    return kinds[kind].category;
}

char *wait_describe(Wait wait)
{
    return text_printf("%s" STR_FMT STR_FMT, kinds[wait.kind].before, STR_ARG(str_of(wait.subject)),
                       STR_ARG(str_of(kinds[wait.kind].after)));
}

json_t *wait_to_json(Wait wait)
{
    if (wait.kind == WAIT_NONE)
        return NULL;
    return json_pack("{s:s,s:o,s:I}", "kind", kinds[wait.kind].name, "subject", doc_string(str_of(wait.subject)),
                     "others", (json_int_t)wait.others);
}

Wait wait_from_json(const json_t *value)
{
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (doc_is(value, "kind", kinds[i].name))
            return (Wait){(WaitKind)i, doc_str(value, "subject"), (size_t)doc_int(value, "others")};
    return (Wait){0};
}

void kept_wait_set(KeptWait *kept, Wait wait)
{
    char *subject = wait.subject ? text_dup(wait.subject) : NULL;
    free(kept->subject);
    *kept = (KeptWait){{wait.kind, subject, wait.others}, subject};
}

void kept_wait_drop(KeptWait *kept)
{
    kept_wait_set(kept, (Wait){0});
}
