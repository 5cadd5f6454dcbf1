#include "compare/dry_runs.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/doc.h"
#include "base/hash.h"
#include "diff/apply.h"
#include "diff/refusal.h"
#include "diff/secret.h"
#include "kube/discovery.h"
#include "sync/plan.h"

static Error *ask_server(KubeClient *client, const json_t *target, const json_t *live, PatchType type, Str body,
                         KubeReply *reply)
{
    AUTO_FREE char *group = str_dup(object_group(live));
    const KubeResource *resource = NULL;
    TRY(kube_resource(client, group, object_version(live), doc_str(live, "kind"), &resource));
    AUTO(buf_drop) Buf path = {0};
    kube_resource_path(&path, resource, doc_str(live, "metadata.namespace"), doc_str(live, "metadata.name"));
    kube_query(&path, "dryRun", "All");
    kube_query(&path, "fieldManager", FIELD_MANAGER);
    kube_query(&path, "force", type == PATCH_APPLY ? "true" : NULL);
    kube_query(&path, "fieldValidation", type == PATCH_APPLY ? "Ignore" : NULL);
    Error *err =
        kube_send(client, &(KubeRequest){"PATCH", buf_text(&path), patch_content_type(type), .body = body}, reply);
    if (err)
        refusal_interpret(err, secret_is_within(target) ? target : live, buf_view(&reply->body), type == PATCH_JSON);
    return err;
}

/* Each object keeps its last answer, behind a line that says what the question was. */
Error *dry_runs_ask(DryRuns *runs, KubeClient *client, const json_t *target, const json_t *live, PatchType type,
                    const json_t *body, json_t **out)
{
    Map *answers = &runs->answers;
    Buf written = {0};
    doc_write_go(&written, body);
    AUTO_FREE char *text = buf_take(&written);
    const char *key = doc_str(live, "metadata.uid");
    AUTO_FREE char *question =
        text_printf("%s %" PRIx64 "\n", doc_str(live, "metadata.resourceVersion"), hash_fast(str_of(text), 0));
    if (!text_starts(map_get(answers, key), question)) {
        AUTO(kube_reply_drop) KubeReply reply = {0};
        TRY(ask_server(client, target, live, type, str_of(text), &reply));
        free(map_put(answers, key, text_printf("%s%s", question, buf_text(&reply.body))));
    }
    return doc_parse(str_of((const char *)map_get(answers, key) + strlen(question)), out);
}

void dry_runs_forget(DryRuns *runs, const json_t *live)
{
    free(map_remove(&runs->answers, doc_str(live, "metadata.uid")));
}

void dry_runs_trim(DryRuns *runs, size_t object_count)
{
    if (map_count(&runs->answers) > 2 * object_count + 64)
        dry_runs_drop(runs);
}

void dry_runs_drop(DryRuns *runs)
{
    map_clear(&runs->answers, free);
}
