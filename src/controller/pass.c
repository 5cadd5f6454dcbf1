#include "controller/pass.h"

#include <stdlib.h>

PassResult pass_result(Error *err)
{
    return (PassResult){err ? PASS_RETRY : PASS_DONE, .error = err};
}

PassResult pass_wait(WaitKind kind, const char *subject)
{
    return (PassResult){PASS_WAIT, {kind, subject}};
}

Pass pass_new(Owned *owned)
{
    const Services *services = owned->services;
    return (Pass){.owned = owned,
                  .services = services,
                  .options = services->options,
                  .settings = settings_ref(config_settings(services->config)),
                  .key = owned->app->key,
                  .instance = owned->app->instance,
                  .events = json_array(),
                  .may_render = true};
}

void pass_drop(Pass *pass)
{
    arena_drop(&pass->arena);
    cluster_drop(&pass->cluster);
    settings_drop((Settings **)&pass->settings);
    json_decref(pass->app);
    json_decref(pass->stored);
    json_decref(pass->record);
    json_decref(pass->stored_record);
    json_decref(pass->events);
}

Error *pass_may_write(void *user)
{
    const Pass *pass = user;
    const Owned *owned = pass->owned;
    const char *problem = argocd_guard_problem(pass->services->argocd_guard);
    if (problem)
        return error_new(ERR_UNAVAILABLE, "%s", problem);
    if (!pass->services->shard || owned->app->slot != owned->pass_slot || owned->app->skipped)
        return error_new(ERR_UNAVAILABLE, "this shard no longer acts on %s", pass->key);
    return shard_may_write(pass->services->shard, owned->pass_slot);
}

PassResult pass_await_cluster(Pass *pass)
{
    if (cluster_first_list(pass->cluster, pass->key))
        return pass_wait(WAIT_CLUSTER_LIST, pass->destination.server);
    return pass_result(cluster_ready(pass->cluster));
}

bool pass_application_exists(void *pass, const char *instance)
{
    return apps_find_instance(((const Pass *)pass)->services->apps, str_of(instance)) != NULL;
}

Error *pass_writer(Pass *pass, Writer *out)
{
    char *user = NULL;
    if (pass->settings->impersonation_enabled) {
        TRY(error_wrap(project_impersonated_user(pass->project, pass->app, pass->destination.server,
                                                 pass->settings->impersonation_enforced, &user),
                       "failed to find a matching service account to impersonate"));
        arena_defer(&pass->arena, free, user);
    }
    *out = (Writer){.arena = &pass->arena,
                    .live = pass->live,
                    .schemas = cluster_schemas(pass->cluster),
                    .tracking = &pass->settings->tracking,
                    .instance = pass->instance,
                    .user = user,
                    .guard = pass_may_write,
                    .guard_user = pass,
                    .application_exists = pass_application_exists};
    return NULL;
}

void pass_again_in(Pass *pass, int64_t delay_ms)
{
    owned_wake_in(pass->owned, WANT_COMPARE, delay_ms);
}

void pass_expect(Pass *pass, Wait wait)
{
    if (pass->outlook.kind == WAIT_NONE)
        pass->outlook = (Wait){wait.kind, arena_text(&pass->arena, wait.subject), wait.others};
}

void pass_event(Pass *pass, const char *reason, bool warning, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = text_vprintf(format, args);
    va_end(args);
    json_array_append_new(pass->events, staged_event_new(reason, warning, message));
}
