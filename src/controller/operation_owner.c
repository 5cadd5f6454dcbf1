#include "controller/operation_owner.h"

#include <stdlib.h>

#include "base/log.h"
#include "controller/status.h"

#define SLOT_MARK " slot "
enum { RELEASE_ATTEMPTS = 50, RELEASE_PAUSE_MS = 200, RECHECK_MS = 1000 };

/* The identity of the named shard, if it ran the operation under another slot than this one; else NULL. */
static char *owner_elsewhere(const char *owner, unsigned slot)
{
    const char *mark = owner ? strstr(owner, SLOT_MARK) : NULL;
    if (!mark || strtoul(mark + strlen(SLOT_MARK), NULL, 10) == slot)
        return NULL;
    return str_dup((Str){owner, (size_t)(mark - owner)});
}

static json_t *info_without_owner(const json_t *operation)
{
    json_t *info = json_array();
    DOC_EACH(item, doc_get(operation, "info"))
        if (!doc_is(item, "name", OPERATION_OWNER_INFO))
            json_array_append(info, item);
    return info;
}

void operation_owner_strip(json_t *operation)
{
    json_auto_t *info = info_without_owner(operation);
    doc_set_take(operation, "info", json_array_size(info) > 0 ? MOVE(info) : NULL);
}

PassResult operation_owner_acquire(Pass *pass)
{
    Shard *shard = pass->services->shard;
    unsigned slot = pass->owned->pass_slot;
    const char *ours = arena_printf(&pass->arena, "%s" SLOT_MARK "%u", shard_identity(shard), slot);
    const char *owner = app_operation_owner(pass->app);
    if (text_is(owner, ours))
        return pass_result(NULL);
    AUTO_FREE char *other = owner_elsewhere(owner, slot);
    if (other && !text_is(other, shard_identity(shard)) && shard_is_live(shard, other)) {
        pass_again_in(pass, RECHECK_MS);
        return pass_wait(WAIT_OPERATION_OWNER, arena_copy(&pass->arena, (Str){other, strcspn(other, "/")}));
    }
    json_t *info = info_without_owner(app_operation(pass->app));
    json_array_append_new(info, json_pack("{s:s,s:s}", "name", OPERATION_OWNER_INFO, "value", ours));
    doc_set_take(pass->app, "operation.info", info);
    /* A new operation is stored, with our name, by its first step. */
    return pass_result(operation_is_under_way(app_operation_state(pass->stored)) ? status_store(pass) : NULL);
}

typedef struct {
    const Services *services;
    char *key;
} Release;

static bool is_awaited(const Services *services, const App *app, const char *owner)
{
    AUTO_FREE char *identity = services->shard && app ? owner_elsewhere(owner, app->slot) : NULL;
    return identity && !apps_is_kept(app) && text_is(identity, shard_identity(services->shard));
}

static Error *release_once(const Release *release)
{
    const Services *services = release->services;
    const App *app = apps_find(services->apps, release->key);
    if (!app || !is_awaited(services, app, app->operation_owner))
        return NULL;
    AUTO(buf_drop) Buf path = {0};
    app_path(release->key, &path);
    json_auto_t *doc = NULL;
    TRY(kube_get(services->client, buf_text(&path), &doc));
    if (!is_awaited(services, apps_find(services->apps, release->key), app_operation_owner(doc)))
        return NULL;
    json_auto_t *patch =
        json_pack("{s:{s:s},s:{s:o}}", "metadata", "resourceVersion", doc_str(doc, "metadata.resourceVersion"),
                  "operation", "info", info_without_owner(app_operation(doc)));
    return kube_send(services->client, &(KubeRequest){"PATCH", buf_text(&path), KUBE_MERGE_PATCH, .json = patch}, NULL);
}

static void run_release(void *user)
{
    Release *release = user;
    for (int attempt = 1; !task_is_cancelled(); attempt++) {
        AUTO(error_drop) Error *err = release_once(release);
        if (err && attempt == RELEASE_ATTEMPTS)
            log_app(LOG_WARN, release->key, "could not hand over its operation: %s", err->message);
        if (!err || attempt == RELEASE_ATTEMPTS)
            break;
        error_discard(task_sleep((int64_t)RELEASE_PAUSE_MS * attempt));
    }
    free(release->key);
    free(release);
}

void operation_owner_release(const Services *services, const App *app, TaskGroup *group)
{
    if (!is_awaited(services, app, app->operation_owner))
        return;
    Release *release = NEW(Release);
    *release = (Release){services, text_dup(app->key)};
    task_spawn(group, run_release, release);
}
