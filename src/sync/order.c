#include "sync/order.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/map.h"

/* What others depend on comes first. Every other kind follows, as one class. */
// clang-format off
static const char *const kind_order[] = {
    "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy", "PodDisruptionBudget",
    "ServiceAccount", "Secret", "SecretList", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
    "CustomResourceDefinition", "ClusterRole", "ClusterRoleList", "ClusterRoleBinding", "ClusterRoleBindingList",
    "Role", "RoleList", "RoleBinding", "RoleBindingList", "Service", "DaemonSet", "Pod", "ReplicationController",
    "ReplicaSet", "Deployment", "HorizontalPodAutoscaler", "StatefulSet", "Job", "CronJob", "IngressClass", "Ingress",
    "APIService",
};
// clang-format on

static int kind_rank(const char *kind)
{
    int rank = 0;
    while (rank < (int)COUNT(kind_order) && strcmp(kind, kind_order[rank]) != 0)
        rank++;
    return rank;
}

static int compare_ints(const void *a, const void *b)
{
    int left = *(const int *)a, right = *(const int *)b;
    return (left > right) - (left < right);
}

static int compare_tasks(const void *left, const void *right)
{
    const SyncTask *a = *(SyncTask *const *)left, *b = *(SyncTask *const *)right;
    int order = (int)a->phase - (int)b->phase;
    if (order == 0)
        order = compare_ints(&a->wave, &b->wave);
    if (order == 0 && strcmp(a->kind, b->kind) != 0)
        order = kind_rank(a->kind) - kind_rank(b->kind);
    const char *names[][2] = {{a->name, b->name}, {a->kind, b->kind}, {a->group, b->group}, {a->ns, b->ns}};
    for (size_t i = 0; order == 0 && i < COUNT(names); i++)
        order = strcmp(names[i][0], names[i][1]);
    return order;
}

/* What was created last is pruned first. */
static void mirror_prune_waves(SyncPlan *plan)
{
    int *waves = ARENA_NEW(plan->arena, int, plan->tasks.count);
    size_t count = 0, distinct = 0;
    for (size_t i = 0; i < plan->tasks.count; i++)
        if (!plan->tasks.items[i]->target)
            waves[count++] = plan->tasks.items[i]->wave;
    mem_sort(waves, count, sizeof(int), compare_ints);
    for (size_t i = 0; i < count; i++)
        if (distinct == 0 || waves[distinct - 1] != waves[i])
            waves[distinct++] = waves[i];
    for (size_t i = 0; distinct > 1 && i < plan->tasks.count; i++) {
        SyncTask *task = plan->tasks.items[i];
        const int *at = task->target ? NULL : bsearch(&task->wave, waves, distinct, sizeof(int), compare_ints);
        if (at)
            task->wave = waves[distinct - 1 - (size_t)(at - waves)];
    }
}

static void postpone_prune_last(SyncPlan *plan)
{
    int last = 0;
    for (size_t i = 0; i < plan->tasks.count; i++)
        if (plan->tasks.items[i]->phase == HOOK_SYNC)
            last = MAX(last, plan->tasks.items[i]->wave);
    bool all = plan->request.options.prune_last;
    for (size_t i = 0; i < plan->tasks.count; i++) {
        SyncTask *task = plan->tasks.items[i];
        if (!task->target && (all || sync_object_has_option(task->live, "PruneLast=true")))
            task->wave = last + 1;
    }
}

static const char *defined_kind(Arena *arena, const json_t *object)
{
    if (!object_is_crd(object))
        return NULL;
    return arena_printf(arena, "%s/%s", doc_str(object, "spec.group"), doc_str(object, "spec.names.kind"));
}

typedef const char *TaskKey(Arena *arena, const SyncTask *task);

static const char *namespace_provided(Arena *arena, const SyncTask *task)
{
    (void)arena;
    return !*task->group && text_is(task->kind, "Namespace") ? task->name : NULL;
}

static const char *namespace_needed(Arena *arena, const SyncTask *task)
{
    (void)arena;
    return task->ns;
}

static const char *kind_provided(Arena *arena, const SyncTask *task)
{
    return defined_kind(arena, task->target);
}

static const char *kind_needed(Arena *arena, const SyncTask *task)
{
    return arena_printf(arena, "%s/%s", task->group, task->kind);
}

static void hoist(SyncPlan *plan, TaskKey *provided, TaskKey *needed)
{
    AUTO(map_drop) Map first_users = {0};
    AUTO(arena_drop) Arena keys = {0};
    SyncTask **tasks = plan->tasks.items;
    for (size_t i = 0; i < plan->tasks.count; i++) {
        SyncTask *task = tasks[i];
        if (!task->target)
            continue;
        const char *offer = provided(&keys, task), *key = offer ? offer : needed(&keys, task);
        const SyncTask *user = map_get(&first_users, key);
        if (!offer && !user)
            map_put(&first_users, key, task);
        if (!offer || !user)
            continue;
        task->phase = user->phase;
        task->wave = user->wave;
        for (size_t at = i; at > 0; at--) {
            tasks[at] = tasks[at - 1];
            tasks[at - 1] = task;
            if (tasks[at] == user)
                break;
        }
    }
}

void sync_order(SyncPlan *plan)
{
    mirror_prune_waves(plan);
    postpone_prune_last(plan);
    mem_sort(plan->tasks.items, plan->tasks.count, sizeof(SyncTask *), compare_tasks);
    hoist(plan, namespace_provided, namespace_needed);
    hoist(plan, kind_provided, kind_needed);
}
