#include "sync/result.h"

#include "base/doc.h"
#include "base/map.h"

/* The Application, with all its results, must fit in one etcd value. */
enum { MAX_MESSAGE_SIZE = 4096 };

static const char *const code_names[] = {"", "Synced", "SyncFailed", "Pruned", "PruneSkipped"};
static const char *const container_paths[] = {"spec.containers", "spec.template.spec.containers",
                                              "spec.jobTemplate.spec.template.spec.containers"};

static ResultCode code_parse(const char *name)
{
    for (size_t i = 0; i < COUNT(code_names); i++)
        if (text_is(name, code_names[i]))
            return (ResultCode)i;
    return RESULT_NONE;
}

static char *result_key(const char *group, const char *kind, const char *ns, const char *name, const char *phase)
{
    return text_printf("%s/%s/%s/%s:%s", group, kind, ns, name, phase);
}

void sync_load_results(SyncPlan *plan)
{
    AUTO(map_drop) Map by_key = {0};
    DOC_EACH(result, doc_get(plan->state, "syncResult.resources")) {
        AUTO_FREE char *key =
            result_key(doc_str(result, "group"), doc_str(result, "kind"), doc_str(result, "namespace"),
                       doc_str(result, "name"), doc_str(result, "syncPhase"));
        map_put(&by_key, key, result);
    }
    for (size_t i = 0; map_count(&by_key) > 0 && i < plan->tasks.count; i++) {
        SyncTask *task = plan->tasks.items[i];
        AUTO_FREE char *key = result_key(task->group, task->kind, task->ns, task->name, hook_type_name(task->phase));
        task->result = map_get(&by_key, key);
        task->code = code_parse(doc_str(task->result, "status"));
        task->progress = operation_phase_parse(doc_str(task->result, "hookPhase"));
    }
}

static void add_images(json_t *result, const json_t *object)
{
    const json_t *containers = NULL;
    for (size_t i = 0; !containers && i < COUNT(container_paths); i++)
        containers = doc_get(object, container_paths[i]);
    json_auto_t *images = json_array();
    DOC_EACH(container, containers)
        if (json_is_string(doc_get(container, "image")))
            json_array_append(images, doc_get(container, "image"));
    if (json_array_size(images) > 0)
        json_object_set(result, "images", images);
}

static json_t *add_result(SyncPlan *plan, const SyncTask *task)
{
    json_t *result =
        json_pack("{s:s,s:s,s:s,s:s,s:s,s:s}", "group", task->group, "version", task->version, "kind", task->kind,
                  "namespace", task->ns, "name", task->name, "syncPhase", hook_type_name(task->phase));
    if (task->is_hook)
        doc_set_str(result, "hookType", hook_type_name(task->phase));
    add_images(result, task->target ? task->target : task->live);
    if (!doc_get(plan->state, "syncResult.resources"))
        doc_set_take(plan->state, "syncResult.resources", json_array());
    json_array_append_new(doc_get(plan->state, "syncResult.resources"), result);
    return result;
}

void sync_record(SyncPlan *plan, SyncTask *task, ResultCode code, OperationPhase progress, const char *message)
{
    if (!task->result)
        task->result = add_result(plan, task);
    task->code = code;
    task->progress = progress;
    doc_set_nonempty(task->result, "status", code_names[code]);
    doc_set_nonempty(task->result, "hookPhase", operation_phase_name(progress));
    if (!text_empty(message))
        doc_set_take(task->result, "message", doc_string((Str){message, strnlen(message, MAX_MESSAGE_SIZE)}));
}

void sync_record_intent(SyncPlan *plan, SyncTask *task)
{
    sync_record(plan, task, RESULT_NONE, OPERATION_PENDING,
                task->target ? "about to be created" : "about to be pruned");
}

bool sync_result_is_intent(const json_t *result)
{
    return result && !*doc_str(result, "status") && !*doc_str(result, "hookPhase");
}

bool sync_has_intent(const SyncTask *task)
{
    return sync_result_is_intent(task->result);
}

const char *sync_task_message(const SyncTask *task)
{
    return doc_str(task->result, "message");
}

bool sync_has_started(const SyncPlan *plan)
{
    return json_array_size(doc_get(plan->state, "syncResult.resources")) > 0;
}
