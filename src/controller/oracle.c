#include "controller/oracle.h"
#include "sync/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/doc.h"
#include "base/hash.h"
#include "diff/apply.h"
#include "io/jq.h"

static Error *find_schema(void *user, const char *api_version, Schema **out)
{
    return pass_schema(user, api_version, out);
}

static Error *ask_server(Pass *pass, const json_t *live, PatchType type, Str body, KubeReply *reply)
{
    KubeClient *client = live_client(pass->live);
    const KubeResource *resource = NULL;
    TRY(kube_resource(client, arena_copy(&pass->arena, object_group(live)), object_version(live), doc_str(live, "kind"),
                      &resource));
    AUTO(buf_drop) Buf path = {0};
    kube_resource_path(&path, resource, doc_str(live, "metadata.namespace"), doc_str(live, "metadata.name"));
    kube_query(&path, "dryRun", "All");
    kube_query(&path, "fieldManager", FIELD_MANAGER);
    kube_query(&path, "force", type == PATCH_APPLY ? "true" : NULL);
    return kube_send(client, &(KubeRequest){"PATCH", buf_text(&path), patch_content_type(type), .body = body}, reply);
}

/* Each object keeps its last answer, behind a line that says what the question was. */
static Error *dry_run(void *user, const json_t *live, PatchType type, const json_t *body, json_t **out)
{
    Pass *pass = user;
    Map *answers = &pass->entry->work->dry_runs;
    AUTO_FREE char *text = doc_dump(body);
    AUTO_FREE char *key = text_printf("%s %d", doc_str(live, "metadata.uid"), type);
    AUTO_FREE char *question =
        text_printf("%s %" PRIx64 "\n", doc_str(live, "metadata.resourceVersion"), hash_fast(str_of(text), 0));
    if (!text_starts(map_get(answers, key), question)) {
        AUTO(kube_reply_drop) KubeReply reply = {0};
        TRY(ask_server(pass, live, type, str_of(text), &reply));
        /* Objects that have gone leave their answers behind. */
        if (map_count(answers) > 2 * (size_t)pass->entry->claim_count + 64)
            map_clear(answers, free);
        free(map_put(answers, key, text_printf("%s%s", question, buf_text(&reply.body))));
    }
    return doc_parse(str_of((const char *)map_get(answers, key) + strlen(question)), out);
}

DiffOracle oracle_for(Pass *pass)
{
    static DiffMemo memo;
    return (DiffOracle){.user = pass, .schema = find_schema, .dry_run = dry_run, .jq = filter_run, .memo = &memo};
}
