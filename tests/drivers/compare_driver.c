/* Compares one Application with the cluster of $KUBECONFIG, with no controller. Each line of standard input is
 * {app, manifests: [object], versions: {"group/kind/name": resourceVersion or ""}, changed: [such keys]}. Once the live
 * state has those versions, it prints {same, cached, full}: what compare_again says of the changed objects, and the
 * verdicts with the cache that all lines share and with an empty one. */
#include <stdio.h>
#include <stdlib.h>

#include "base/doc.h"
#include "base/hash.h"
#include "compare/compare.h"
#include "compare/verdict.h"
#include "io/loop.h"
#include "io/task.h"

enum { POLL_MS = 5, MAX_POLLS = 12000 };

static bool owns_all(void *user, const char *instance)
{
    (void)user, (void)instance;
    return true;
}

static void ignore_change(void *user, const LiveChange *change)
{
    (void)user, (void)change;
}

static LiveKey key_from(const CompareContext *context, const char *text)
{
    Str group, kind, name;
    str_cut(str_of(text), '/', &group, &name);
    str_cut(name, '/', &kind, &name);
    return (LiveKey){arena_copy(context->arena, group), arena_copy(context->arena, kind),
                     doc_str(context->app, "spec.destination.namespace"), arena_copy(context->arena, name)};
}

static Error *await_version(const CompareContext *context, LiveKey key, const char *version)
{
    for (int polls = 0; polls < MAX_POLLS; polls++) {
        json_auto_t *entry = live_lookup(context->live, key);
        if (text_is(doc_str(entry, "resourceVersion"), version))
            return NULL;
        TRY(task_sleep(POLL_MS));
    }
    return error_new(ERR_TIMEOUT, "%s never had version %s", key.name, version);
}

static Error *add_verdict(json_t *answer, const char *name, const CompareContext *context, const Manifests *manifests)
{
    Comparison *comparison = NULL;
    TRY(compare(context, manifests, &comparison));
    Verdict verdict = verdict_reach(comparison, true);
    doc_set_take(answer, name,
                 json_pack("{sssssOsO}", "sync", doc_str(verdict.sync, "status"), "health", health_name(verdict.health),
                           "resources", verdict.resources, "conditions", comparison->conditions));
    return NULL;
}

static Error *answer_one(CompareContext context, const json_t *question)
{
    AUTO(arena_drop) Arena arena = {0};
    context.arena = &arena;
    context.app = doc_get(question, "app");
    context.key = context.instance = doc_str(context.app, "metadata.name");
    const char *name = NULL;
    json_t *version = NULL;
    json_object_foreach(doc_get(question, "versions"), name, version)
        TRY(await_version(&context, key_from(&context, name), doc_str(version, "")));

    AUTO(render_result_drop) RenderResult *render = render_result_new(STR("revision"), SOURCE_DIRECTORY);
    DOC_EACH(manifest, doc_get(question, "manifests")) {
        doc_write(&render->manifests, manifest);
        buf_add_char(&render->manifests, '\n');
    }
    json_auto_t *sources = json_pack("[{}]"), *answer = json_object();
    Manifests manifests = {sources, .renders = &render, .content = hash_fast(buf_view(&render->manifests), 0)};
    const json_t *changed = doc_get(question, "changed");
    LiveKey *keys = ARENA_NEW(&arena, LiveKey, json_array_size(changed) + 1);
    DOC_EACH(key, changed)
        keys[key_index] = key_from(&context, doc_str(key, ""));
    bool same = false;
    TRY(compare_again(&context, &manifests, keys, json_array_size(changed), &same));
    doc_set_take(answer, "same", json_boolean(same));
    /* As in the controller, nothing more is done with the cache if all is the same. */
    if (!same)
        TRY(add_verdict(answer, "cached", &context, &manifests));
    AUTO(compare_cache_drop) CompareCache empty = {0};
    context.cache = &empty;
    TRY(add_verdict(answer, "full", &context, &manifests));
    AUTO_FREE char *line = doc_dump(answer);
    puts(line);
    fflush(stdout);
    return NULL;
}

static Error *serve(void *user)
{
    AUTO(kube_config_drop) KubeConfig *config = NULL;
    TRY(kube_config_load(NULL, &config));
    AUTO(kube_client_drop) KubeClient *client = kube_client_new(config, NULL);
    AUTO(settings_drop) Settings *settings = settings_default();
    json_auto_t *cluster = json_pack("{sss[s]}", "server", "lab", "namespaces", (const char *)user);
    json_auto_t *project = json_pack("{s{s[{ssss}]}}", "spec", "destinations", "server", "*", "namespace", "*");
    AUTO(live_drop) Live *live = live_new(&(LiveSpec){client, cluster, settings, owns_all, ignore_change});
    AUTO(schemas_drop) Schemas *schemas = schemas_new(client);
    AUTO(compare_cache_drop) CompareCache cache = {0};
    TRY(live_ready(live));
    CompareContext context = {.settings = settings,
                              .project = project,
                              .cluster = &(ProjectCluster){"lab", "", ""},
                              .live = live,
                              .schemas = schemas,
                              .cache = &cache};
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        json_auto_t *question = NULL;
        TRY(doc_parse(str_of(line), &question));
        TRY(answer_one(context, question));
    }
    return NULL;
}

/* The argument is the namespace to watch. */
int main(int count, char **arguments)
{
    AUTO(error_drop) Error *err = loop_main(serve, arguments[count - 1]);
    if (err)
        fprintf(stderr, "%s\n", err->message);
    return err != NULL;
}
