#include "controller/delete_hooks.h"

#include "base/clock.h"
#include "sync/plan.h"

static HealthStatus health_of(const Pass *pass, const json_t *live)
{
    AUTO(health_drop) Health health = health_assess(pass->settings, live);
    return health.status == HEALTH_NONE ? HEALTH_HEALTHY : health.status;
}

/* The name follows from the deletion alone, so whoever resumes it finds the same hook. */
static const json_t *named(Pass *pass, const json_t *hook, HookType type)
{
    if (*doc_str(hook, "metadata.name"))
        return hook;
    int64_t deleted_s = 0;
    time_parse(doc_str(pass->app, "metadata.deletionTimestamp"), &deleted_s);
    json_t *copy = object_with_own_metadata(&pass->arena, hook);
    doc_set_str(copy, "metadata.name",
                arena_printf(&pass->arena, "%s%sdelete-%lld", doc_str(hook, "metadata.generateName"),
                             type == HOOK_PRE_DELETE ? "pre" : "post", (long long)deleted_s));
    return copy;
}

static Error *start_hook(Pass *pass, const Writer *writer, const json_t *hook, LiveKey key)
{
    const KubeResource *resource = NULL;
    TRY(kube_resource(live_client(pass->live), key.group, object_version(hook), key.kind, &resource));
    if (!project_permits_object(pass->project, &pass->destination, key.group, key.kind,
                                resource->namespaced ? key.ns : "", key.name))
        return error_new(ERR_DENIED, "not permitted in project %s", app_project(pass->app));
    int64_t wait_ms = pass->owned->pacing.not_before_ms - clock_ms();
    if (wait_ms > 0) {
        pass_again_in(pass, wait_ms);
        return NULL;
    }
    TRY(writer_create(writer, resource, hook));
    pass_again_in(pass, 0);
    return NULL;
}

static Error *run_hook(Pass *pass, const Writer *writer, const json_t *hook, StrList *failed, bool *done)
{
    LiveKey key = writer_key(writer, hook);
    json_t *live = NULL;
    TRY(live_get(pass->live, key, object_version(hook), 0, &live));
    arena_json_take(&pass->arena, live);
    if (!live) {
        *done = false;
        return start_hook(pass, writer, hook, key);
    }
    /* Someone else's object has the name. It cannot run for us, and is not ours to judge or delete. */
    if (!str_is(tracking_object_owner(&pass->settings->tracking, live), pass->instance))
        return NULL;
    HealthStatus health = health_of(pass, live);
    *done = *done && health == HEALTH_HEALTHY;
    if (health == HEALTH_UNKNOWN)
        return error_new(ERR_FAILED, "its health is unknown");
    if (health != HEALTH_DEGRADED)
        return NULL;
    strlist_addf(failed, "%s/%s", key.ns, key.name);
    return writer_delete(writer, &live, "Background");
}

Error *delete_hooks_run(Pass *pass, const Writer *writer, const json_t *hooks, HookType type, bool *done)
{
    AUTO(strlist_drop) StrList failed = {0};
    *done = true;
    DOC_EACH(manifest, hooks) {
        if (!(hook_types(manifest) & type))
            continue;
        const json_t *hook = named(pass, manifest, type);
        TRY(error_wrap(run_hook(pass, writer, hook, &failed, done), "%s hook %s", hook_type_name(type),
                       writer_label(writer, hook)));
    }
    AUTO_FREE char *names = strlist_join(&failed, ", ");
    return failed.len ? error_new(ERR_FAILED, "%s hook(s) failed: %s", hook_type_name(type), names) : NULL;
}

Error *delete_hooks_clear(Pass *pass, const Writer *writer, const Comparison *tracked, HookType type, bool *done)
{
    HealthStatus worst = HEALTH_HEALTHY;
    *done = true;
    for (size_t i = 0; i < tracked->count; i++) {
        const json_t *live = tracked->resources[i].live;
        if (hook_types(live) & type && !doc_get(live, "metadata.deletionTimestamp"))
            worst = health_worst(worst, health_of(pass, live));
    }
    unsigned policy = worst == HEALTH_HEALTHY ? HOOK_DELETE_ON_SUCCESS : 0;
    if (worst == HEALTH_DEGRADED)
        policy = HOOK_DELETE_ON_FAILURE;
    for (size_t i = 0; i < tracked->count; i++) {
        json_t *live = tracked->resources[i].live;
        if (!(hook_types(live) & type) || !(hook_delete_policies(live) & policy))
            continue;
        TRY(writer_delete(writer, &live, "Background"));
        *done = *done && !live;
    }
    return NULL;
}
