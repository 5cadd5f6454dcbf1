#include "render/history.h"

#include <stdlib.h>

#include "io/task.h"
#include "model/repository.h"

enum { MAX_ENTRIES = 50000, KEY_LENGTH = 24 };

typedef struct {
    uint64_t recipe;
    char revision[];
} Entry;

void history_drop(RenderHistory *history)
{
    map_clear(&history->by_owner, free);
}

static const Entry *find(const RenderHistory *history, const Digest *owner)
{
    return map_get_str(&history->by_owner, (Str){owner->hex, KEY_LENGTH});
}

RenderMemo memo_of_plan(const Plan *plan)
{
    RenderMemo memo = {.recipe = hash_fast(str_of(plan->recipe_digest.hex), 0),
                       .revision = text_dup(plan->revision),
                       .snapshot = snapshot_ref(plan->snapshot),
                       .keyed_by_commit = plan->keyed_by_commit};
    strlist_extend(&memo.inputs, &plan->trees.items[0].paths);
    return memo;
}

void memo_drop(RenderMemo *memo)
{
    free(MOVE(memo->revision));
    snapshot_drop(&memo->snapshot);
    strlist_drop(&memo->inputs);
}

/* The first input that differs from the earlier commit's, or NULL. */
static char *find_changed_input(const RenderMemo *memo, Snapshot *earlier)
{
    AUTO(strlist_drop) StrList inputs = {0};
    if (error_discard(snapshot_closure(memo->snapshot, &memo->inputs, &inputs)))
        return NULL;
    for (size_t i = 0; i < inputs.len; i++) {
        ContentId before, now;
        if (error_discard(task_share_loop()) || error_discard(snapshot_content_id(earlier, inputs.items[i], &before)) ||
            error_discard(snapshot_content_id(memo->snapshot, inputs.items[i], &now)))
            return NULL;
        if (!text_is(before.text, now.text))
            return text_printf("%s changed", text_is(inputs.items[i], ".") ? "the repository" : inputs.items[i]);
    }
    return NULL;
}

char *history_explain(const RenderHistory *history, const Digest *owner, const RenderMemo *memo, Repos *repos,
                      const json_t *repo)
{
    const Entry *last = find(history, owner);
    if (!last)
        return text_dup("not in the cache");
    bool same_recipe = last->recipe == memo->recipe, same_revision = text_is(last->revision, memo->revision);
    if (!same_revision && memo->keyed_by_commit)
        return text_dup("new revision, and its inputs are not known (manifest-generate-paths can declare them)");
    if (!same_revision && !revision_is_commit(last->revision))
        return text_dup("new revision");
    if (!same_revision) {
        AUTO_FREE char *revision = text_dup(last->revision);
        AUTO(snapshot_drop) Snapshot *earlier = NULL;
        RepoQuery query = {.repository = repo, .revision = revision};
        char *reason = error_discard(repos_open(repos, &query, &earlier)) ? NULL : find_changed_input(memo, earlier);
        if (reason)
            return reason;
    }
    return text_dup(same_recipe ? "a referenced source changed, or the cached render expired"
                                : "its parameters, its list of files, its tool or the cluster's APIs changed");
}

void history_record(RenderHistory *history, const Digest *owner, const RenderMemo *memo)
{
    size_t size = strlen(memo->revision) + 1;
    Entry *entry = mem_new(1, sizeof *entry + size);
    entry->recipe = memo->recipe;
    memcpy(entry->revision, memo->revision, size);
    Digest key = *owner;
    key.hex[KEY_LENGTH] = '\0';
    free(map_put(&history->by_owner, key.hex, entry));
    MapIter oldest = map_iter(&history->by_owner);
    if (map_count(&history->by_owner) > MAX_ENTRIES && map_next(&oldest))
        free(map_remove(&history->by_owner, oldest.key));
}
