#include "plan/change.h"

#include "base/doc.h"

void change_list_drop(ChangeList *changes)
{
    for (size_t i = 0; i < changes->len; i++) {
        vec_drop(&changes->items[i].objects);
        vec_drop(&changes->items[i].hooks);
    }
    vec_drop(changes);
}

PlanMember *change_member(const Change *change)
{
    return change->after ? change->after : change->before;
}

Pair pair_of(PlanContext *context, ProjectCluster cluster, const json_t *object)
{
    Arena *arena = context->arena;
    const char *name = doc_str(object, "metadata.name");
    Pair pair = {arena_copy(arena, object_api_group(object)), arena_text(arena, doc_str(object, "kind")),
                 arena_text(arena, doc_str(object, "metadata.namespace")),
                 arena_text(arena, *name ? name : doc_str(object, "metadata.generateName"))};
    pair.id = arena_printf(arena, "%s %s/%s/%s/%s", *cluster.server ? cluster.server : cluster.name, pair.group,
                           pair.kind, pair.ns, pair.name);
    return pair;
}

const char *pair_action(const Pair *pair)
{
    if (!pair->after)
        return pair->moves_away ? NULL : "prune";
    return !pair->before ? "create" : pair->differs ? "update" : NULL;
}

const char *pair_label(Arena *arena, const Pair *pair)
{
    return arena_printf(arena, "%s %s%s%s", pair->kind, pair->ns, *pair->ns ? "/" : "", pair->name);
}
