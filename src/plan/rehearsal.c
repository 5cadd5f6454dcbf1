#include "plan/rehearsal.h"

#include "apply/writer.h"
#include "model/app_view.h"
#include "sync/plan.h"

/* An admission policy and a lack of rights are both a 403, and only the first says anything of the change. */
static bool caller_may(KubeClient *client, const KubeResource *resource, const Pair *pair, const char *verb)
{
    json_auto_t *review = json_pack("{s:s,s:s,s:{s:{s:s,s:s,s:s,s:s,s:s}}}", "apiVersion", "authorization.k8s.io/v1",
                                    "kind", "SelfSubjectAccessReview", "spec", "resourceAttributes", "verb", verb,
                                    "group", resource->group, "resource", resource->plural, "namespace", pair->ns,
                                    "name", text_is(verb, "create") ? "" : pair->name);
    json_auto_t *answer = NULL;
    KubeRequest request = {"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", .json = review};
    return !error_discard(kube_call(client, &request, &answer)) && doc_bool(answer, "status.allowed");
}

/* Consumes err. */
static void conclude(PlanContext *context, const char *key, Pair *pair, bool says_nothing, Error *err)
{
    if (err && (says_nothing || write_was_interrupted(err)))
        plan_not_covered(context, arena_printf(context->arena, "%s, %s", key, pair_label(context->arena, pair)),
                         "its dry run could not be made: %s", err->message);
    else if (err)
        pair->refusal = arena_text(context->arena, err->message);
    error_drop(&err);
}

/* Whether the plan itself brings the object's Namespace or its kind, which a dry run cannot. */
static bool awaits_the_plan(const ChangeList *changes, const Pair *pair, bool lacks_kind)
{
    for (size_t c = 0; c < changes->len; c++) {
        const Change *change = &changes->items[c];
        const json_t *app = change_member(change)->app;
        if (!lacks_kind && text_is(app_destination_namespace(app), pair->ns) &&
            sync_options_parse(app_sync_policy(app).options).create_namespace)
            return true;
        for (size_t i = 0; i < change->objects.len; i++) {
            const Pair *other = &change->objects.items[i];
            if (other->after && (lacks_kind ? text_is(other->kind, "CustomResourceDefinition") &&
                                                  text_ends(other->name, pair->group) && *pair->group
                                            : text_is(other->kind, "Namespace") && text_is(other->name, pair->ns)))
                return true;
        }
    }
    return false;
}

static Error *let_pass(void *user)
{
    (void)user;
    return NULL;
}

void rehearse_apply(PlanContext *context, const ChangeList *changes, const Comparison *comparison, const json_t *target,
                    json_t *live, Pair *pair)
{
    const CompareContext *compared = &comparison->context;
    KubeClient *client = context->in.cluster;
    SyncOptions options = sync_options_parse(app_sync_policy(compared->app).options);
    const KubeResource *resource = NULL;
    Error *err = kube_resource(client, pair->group, object_version(target), pair->kind, &resource);
    if (err) {
        conclude(context, compared->key, pair,
                 sync_has_option(options.list, target, "SkipDryRunOnMissingResource=true") ||
                     awaits_the_plan(changes, pair, true),
                 err);
        return;
    }
    bool is_hook = hook_is(target);
    ApplyMode mode = apply_mode_of(options.list, target, live);
    mode.server_side &= *doc_str(target, "metadata.name") != '\0';
    mode.create_only = is_hook;
    mode.differ = is_hook ? NULL : comparison->differ;
    mode.respect_ignored = !is_hook && options.respect_ignore_differences;
    mode.manifest = comparison_manifest(comparison, target);
    Writer writer = {context->arena,     compared->live,    compared->schemas, &compared->settings->tracking,
                     compared->instance, .guard = let_pass, .dry_run = true};
    err = writer_apply(&writer, resource, target, live, &mode, &(Applied){0});
    const char *verb = !live ? "create" : mode.replace ? "update" : "patch";
    bool says_nothing = error_is(err, ERR_DENIED)
                            ? !caller_may(client, resource, pair, verb)
                            : error_is(err, ERR_NOT_FOUND) && awaits_the_plan(changes, pair, false);
    conclude(context, compared->key, pair, says_nothing, err);
}

void rehearse_prunes(PlanContext *context, Change *change)
{
    KubeClient *client = context->in.cluster;
    for (size_t i = 0; i < change->objects.len; i++) {
        Pair *pair = &change->objects.items[i];
        const KubeResource *resource = kube_resource_known(client, pair->group, NULL, pair->kind);
        if (!resource || !text_is(pair_action(pair), "prune") || pair->kept)
            continue;
        AUTO(buf_drop) Buf path = {0};
        kube_resource_path(&path, resource, pair->ns, pair->name);
        kube_query(&path, "dryRun", "All");
        /* With a body, the server would ignore the query. */
        Error *err = kube_send(client, &(KubeRequest){"DELETE", buf_text(&path)}, NULL);
        if (error_is(err, ERR_NOT_FOUND))
            error_drop(&err);
        conclude(context, change->key, pair, error_is(err, ERR_DENIED) && !caller_may(client, resource, pair, "delete"),
                 err);
    }
}

void rehearsal_conclude(PlanContext *context, Change *change)
{
    const Pairs *lists[] = {&change->objects, &change->hooks};
    AUTO(strlist_drop) StrList refusals = {0};
    for (size_t l = 0; l < COUNT(lists); l++)
        for (size_t i = 0; i < lists[l]->len; i++)
            if (lists[l]->items[i].refusal)
                strlist_addf(&refusals, "the cluster refuses %s: %s", pair_label(context->arena, &lists[l]->items[i]),
                             lists[l]->items[i].refusal);
    AUTO_FREE char *text = strlist_join(&refusals, "\n");
    if (refusals.len > 0)
        change->error = arena_text(context->arena, text);
}
