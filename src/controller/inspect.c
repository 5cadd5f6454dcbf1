#include "controller/inspect.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/clock.h"
#include "io/task.h"
#include "report/explain.h"
#include "shard/contact.h"

enum { ANSWER_WAIT_MS = 3000, TRIAL_POLL_MS = 50 };

struct Inspector {
    Controller *controller;
    json_t *contact;
};

/* The Application that the question is about. NULL, with a refusal that tells nothing, unless its proof is good. */
static const App *admit(const Inspector *inspector, const char *path, const char *query, WebReply *reply)
{
    AUTO_FREE char *key = web_parameter(query, "application");
    AUTO_FREE char *time = web_parameter(query, "time");
    AUTO_FREE char *proof = web_parameter(query, "proof");
    const App *app = apps_find(controller_services(inspector->controller)->apps, key);
    Digest expected = contact_proof(inspector->contact, path, app ? app->uid : 0, time);
    int64_t made_s = 0;
    if (app && time_parse(time, &made_s) && llabs(clock_wall_s() - made_s) <= CONTACT_PROOF_LIFE_S &&
        strlen(proof) == strlen(expected.hex) && CRYPTO_memcmp(proof, expected.hex, strlen(proof)) == 0)
        return app;
    reply->status = 403;
    buf_add(&reply->body, "this route is for `flotilla explain` and `flotilla diff`\n");
    return NULL;
}

static void reply_take(WebReply *reply, json_t *answer)
{
    reply->content_type = "application/json";
    doc_write(&reply->body, answer);
    json_decref(answer);
}

static Owned *find_owned(const Inspector *inspector, const char *key)
{
    return ownership_of(controller_ownership(inspector->controller),
                        apps_find(controller_services(inspector->controller)->apps, key));
}

static bool lacks_trial(const Owned *owned)
{
    const Rendered *latest = owned ? owned->renders.latest : NULL;
    for (size_t i = 0; latest && i < latest->count; i++)
        if (rendered_can_try(latest, i))
            return true;
    return false;
}

/* Nothing else renders a chart twice while the cluster has what the first render gave. Waits. */
static void look_for_generated_fields(const Inspector *inspector, const char *key)
{
    Owned *owned = find_owned(inspector, key);
    if (!lacks_trial(owned) || owned->app->failing || queue_is_running(owned->item))
        return;
    owned->renders.trial_wanted = true;
    owned_wake(owned, WANT_COMPARE, PRIORITY_NORMAL);
    for (int64_t until_ms = clock_ms() + ANSWER_WAIT_MS;
         clock_ms() < until_ms && !error_discard(task_sleep(TRIAL_POLL_MS));) {
        owned = find_owned(inspector, key);
        if (!owned || (!owned->renders.trial_wanted && !queue_is_running(owned->item)))
            return;
    }
}

static void serve_explain(void *user, const char *query, WebReply *reply)
{
    const Inspector *inspector = user;
    const Services *services = controller_services(inspector->controller);
    const App *app = admit(inspector, CONTACT_EXPLAIN_PATH, query, reply);
    if (!app)
        return;
    AUTO_FREE char *key = text_dup(app->key);
    AUTO_FREE char *instance = text_dup(app->instance);
    json_auto_t *project = NULL;
    error_discard(config_project(services->config, app->project, &project));
    look_for_generated_fields(inspector, key);
    const Owned *owned = find_owned(inspector, key);
    AUTO(strlist_drop) StrList generated = rendered_generated_fields(owned ? owned->renders.latest : NULL);
    json_t *answer = explain_new(&(ExplainFacts){controller_problem(inspector->controller),
                                                 owned ? &owned->report : NULL, owned ? queue_place(owned->item) : 0,
                                                 &generated, project, services->options->self_heal, clock_wall_s()});
    if (owned && queue_is_rendering(owned->item)) {
        json_auto_t *queues = services->source->plugin_queues(services->source);
        explain_add_plugin_run(answer, queues, instance);
    }
    reply_take(reply, answer);
}

static void serve_diff(void *user, const char *query, WebReply *reply)
{
    const Inspector *inspector = user;
    const App *app = admit(inspector, CONTACT_DIFF_PATH, query, reply);
    if (!app)
        return;
    Owned *owned = find_owned(inspector, app->key);
    if (owned)
        owned_wake(owned, WANT_COMPARE, PRIORITY_NORMAL);
    json_t *preview =
        owned ? preview_await(controller_services(inspector->controller)->previews, app->uid, ANSWER_WAIT_MS) : NULL;
    reply_take(reply, preview ? preview : json_pack("{s:b}", "pending", true));
}

Inspector *inspector_new(Controller *controller, Web *web, const char *address, int port)
{
    Shard *shard = controller_services(controller)->shard;
    if (!shard)
        return NULL;
    Inspector *inspector = NEW(Inspector);
    *inspector = (Inspector){controller, contact_new(address, port)};
    shard_set_contact(shard, inspector->contact);
    web_route_task(web, CONTACT_EXPLAIN_PATH, serve_explain, inspector);
    web_route_task(web, CONTACT_DIFF_PATH, serve_diff, inspector);
    return inspector;
}

void inspector_drop(Inspector **inspector)
{
    if (*inspector)
        json_decref((*inspector)->contact);
    mem_drop((void *)inspector);
}
