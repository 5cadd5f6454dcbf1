#include "controller/operation_checks.h"

#include "sync/result.h"

Error *operation_find_resource(Operation *op, const SyncTask *task, const KubeResource **out)
{
    KubeClient *client = live_client(op->pass->live);
    Error *err = kube_resource(client, task->group, task->version, task->kind, out);
    if (!error_is(err, ERR_NOT_FOUND))
        return err;
    error_drop(&err);
    const KubeResource *other = kube_resource_known(client, task->group, NULL, task->kind);
    if (other)
        return error_new(ERR_NOT_FOUND,
                         "The Kubernetes API could not find version \"%s\" of %s/%s for requested resource %s/%s. "
                         "The destination cluster has version \"%s\".",
                         task->version, task->group, task->kind, task->ns, task->name, other->version);
    return error_new(ERR_NOT_FOUND,
                     "The Kubernetes API could not find %s/%s for requested resource %s/%s. "
                     "Is its CRD installed on the destination cluster?",
                     task->group, task->kind, task->ns, task->name);
}

Error *operation_check_permission(const Operation *op, const SyncTask *task, const KubeResource *resource)
{
    const Pass *pass = op->pass;
    const char *project = doc_str(pass->project, "metadata.name");
    if (!project_permits_kind(pass->project, task->group, task->kind, task->name, resource->namespaced))
        return error_new(ERR_DENIED, "resource %s:%s is not permitted in project %s", task->group, task->kind, project);
    if (resource->namespaced && !project_permits_destination(pass->project, &pass->destination, task->ns))
        return error_new(ERR_DENIED, "namespace %s is not permitted in project '%s'", task->ns, project);
    if (resource->namespaced && !*task->ns)
        return error_new(ERR_INVALID, "%s %s has no namespace, and the destination names none", task->kind, task->name);
    return NULL;
}

Error *operation_check_task(Operation *op, SyncTask *task)
{
    const KubeResource *resource = NULL;
    AUTO(error_drop) Error *err = operation_find_resource(op, task, &resource);
    if (!err)
        err = operation_check_permission(op, task, resource);
    if (write_was_interrupted(err))
        return MOVE(err);
    bool may_come = error_is(err, ERR_NOT_FOUND) && (sync_has_option(op->plan->request.options.list, task->target,
                                                                     "SkipDryRunOnMissingResource=true") ||
                                                     sync_defines_kind(op->plan, task));
    if (err && !may_come)
        sync_record(op->plan, task, RESULT_SYNC_FAILED, OPERATION_PENDING, err->message);
    return NULL;
}

Error *operation_rehearse_task(Operation *op, SyncTask *task)
{
    if (!*task->name) {
        sync_record(
            op->plan, task, RESULT_SYNC_FAILED, OPERATION_FAILED,
            arena_printf(&op->pass->arena, "a %s has no name, and only a hook may use generateName", task->kind));
        return NULL;
    }
    const KubeResource *resource =
        kube_resource_known(live_client(op->pass->live), task->group, task->version, task->kind);
    if (!op->writer.user || !task->target || !resource)
        return NULL;
    AUTO(kube_reply_drop) KubeReply reply = {0};
    AUTO(error_drop)
    Error *err = writer_send(&op->writer, resource, task->target, (KubeRequest){.method = "GET"}, NULL, &reply);
    if (write_was_interrupted(err))
        return MOVE(err);
    if (error_is(err, ERR_DENIED))
        sync_record(op->plan, task, RESULT_SYNC_FAILED, OPERATION_FAILED, err->message);
    return NULL;
}
