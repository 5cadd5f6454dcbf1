#include "controller/holder.h"

#include <stdlib.h>

#include "base/log.h"
#include "controller/apps.h"
#include "controller/reconcile.h"
#include "model/app.h"

#define INFO_NAME "Flotilla shard"
#define SLOT_MARK " slot "
enum { RELEASE_ATTEMPTS = 50, RELEASE_PAUSE_MS = 200, RECHECK_MS = 1000 };

static const char *holder_of(const json_t *app)
{
    DOC_EACH(item, doc_get(app, "operation.info"))
        if (doc_is(item, "name", INFO_NAME))
            return doc_str(item, "value");
    return NULL;
}

/* The identity of the named shard, if it ran the operation under another slot than this one; else NULL. */
static char *holder_elsewhere(const char *holder, unsigned slot)
{
    const char *mark = holder ? strstr(holder, SLOT_MARK) : NULL;
    if (!mark || strtoul(mark + strlen(SLOT_MARK), NULL, 10) == slot)
        return NULL;
    return str_dup((Str){holder, (size_t)(mark - holder)});
}

static json_t *info_without_holder(const json_t *app)
{
    json_t *info = json_array();
    DOC_EACH(item, doc_get(app, "operation.info"))
        if (!doc_is(item, "name", INFO_NAME))
            json_array_append(info, item);
    return info;
}

void holder_note(AppEntry *entry, const json_t *app)
{
    text_set(&entry->holder, holder_of(app));
}

Error *holder_acquire(Pass *pass)
{
    Shard *shard = pass->controller->shard;
    const char *ours = arena_printf(&pass->arena, "%s" SLOT_MARK "%u", shard_identity(shard), pass->slot);
    const char *holder = holder_of(pass->app);
    if (text_is(holder, ours))
        return NULL;
    AUTO_FREE char *other = holder_elsewhere(holder, pass->slot);
    if (other && !text_is(other, shard_identity(shard)) && shard_is_live(shard, other)) {
        pass_again_in(pass, RECHECK_MS);
        return reconcile_postpone(pass, "shard %.*s to hand over its operation", (int)strcspn(other, "/"), other);
    }
    json_t *info = info_without_holder(pass->app);
    json_array_append_new(info, json_pack("{s:s,s:s}", "name", INFO_NAME, "value", ours));
    doc_set_take(pass->app, "operation.info", info);
    /* A new operation is stored, with our name, by its first step. */
    const char *phase = doc_str(pass->stored, "status.operationState.phase");
    return text_is(phase, "Running") || text_is(phase, "Terminating") ? pass_commit(pass) : NULL;
}

static bool is_awaited(const AppEntry *entry, const char *holder)
{
    Shard *shard = entry->controller->shard;
    AUTO_FREE char *identity = shard ? holder_elsewhere(holder, entry->slot) : NULL;
    return identity && !entry->work && text_is(identity, shard_identity(shard));
}

typedef struct {
    Controller *controller;
    char *key;
} Release;

static Error *release_once(const Release *release)
{
    Controller *controller = release->controller;
    AppEntry *entry = map_get(&controller->apps, release->key);
    if (!entry || !is_awaited(entry, entry->holder))
        return NULL;
    AUTO(buf_drop) Buf path = {0};
    apps_path(entry, &path);
    json_auto_t *app = NULL;
    TRY(kube_get(controller->client, buf_text(&path), &app));
    entry = map_get(&controller->apps, release->key);
    if (!entry || !is_awaited(entry, holder_of(app)))
        return NULL;
    json_auto_t *patch =
        json_pack("{s:{s:s},s:{s:o}}", "metadata", "resourceVersion", doc_str(app, "metadata.resourceVersion"),
                  "operation", "info", info_without_holder(app));
    return kube_send(controller->client, &(KubeRequest){"PATCH", buf_text(&path), KUBE_MERGE_PATCH, .json = patch},
                     NULL);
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

void holder_release(AppEntry *entry)
{
    if (!is_awaited(entry, entry->holder))
        return;
    Release *release = NEW(Release);
    *release = (Release){entry->controller, text_dup(entry->key)};
    task_spawn(&entry->controller->chores, run_release, release);
}
