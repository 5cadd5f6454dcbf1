#include "controller/inspect.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/clock.h"
#include "controller/config.h"
#include "controller/preview.h"
#include "controller/render_note.h"
#include "shard/contact.h"

enum { PREVIEW_WAIT_MS = 3000 };

struct Inspector {
    Controller *controller;
    json_t *contact;
};

/* The Application that the question is about. NULL, with a refusal that tells nothing, unless its proof is good. */
static AppEntry *admit(const Inspector *inspector, const char *path, const char *query, WebReply *reply)
{
    AUTO_FREE char *key = web_parameter(query, "application");
    AUTO_FREE char *time = web_parameter(query, "time");
    AUTO_FREE char *proof = web_parameter(query, "proof");
    AppEntry *entry = map_get(&inspector->controller->apps, key);
    Digest expected = contact_proof(inspector->contact, path, entry ? entry->uid : 0, time);
    int64_t made_s = 0;
    if (entry && time_parse(time, &made_s) && llabs(clock_wall_s() - made_s) <= CONTACT_PROOF_LIFE_S &&
        strlen(proof) == strlen(expected.hex) && CRYPTO_memcmp(proof, expected.hex, strlen(proof)) == 0)
        return entry;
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

static json_t *find_plugin_run(const json_t *queues, const char *instance)
{
    static const char *const states[] = {"running", "waiting"};
    for (size_t i = 0; i < COUNT(states); i++)
        DOC_EACH(queue, queues)
            DOC_EACH(plugin, doc_get(queue, "plugins"))
                DOC_EACH(run, doc_get(plugin, states[i])) {
                    if (!doc_is(run, "application", instance))
                        continue;
                    doc_set_str(run, "name", doc_str(plugin, "name"));
                    return json_incref(run);
                }
    return NULL;
}

static json_int_t place_in_queue(const AppEntry *entry)
{
    const Queue *queue = &entry->controller->queue;
    size_t place = 1;
    for (Lane lane = LANE_URGENT; lane < entry->work->lane; lane++)
        place += queue->lengths[lane];
    for (const AppEntry *ahead = TAILQ_FIRST(&queue->lanes[entry->work->lane]); ahead && ahead != entry;
         ahead = TAILQ_NEXT(ahead, work->link))
        place++;
    return (json_int_t)place;
}

static void describe_work(const AppEntry *entry, json_t *answer)
{
    const AppWork *work = entry->work;
    doc_set_nonempty(answer, "waiting", work->waiting);
    doc_set_take(answer, "rendering", json_boolean(work->task && work->render_since_ms != 0));
    if (work->lane < LANE_BACKGROUND)
        doc_set_take(answer, "queued", json_integer(place_in_queue(entry)));
    doc_set_take(answer, "render", render_note_describe(&work->render));
}

static void describe_policy(const AppEntry *entry, json_t *answer)
{
    const SelfHealBackoff *backoff = &entry->controller->options->self_heal;
    doc_set_take(answer, "selfHeal",
                 json_pack("{s:I,s:I,s:I,s:I}", "initialMs", (json_int_t)backoff->initial_ms, "factor",
                           (json_int_t)backoff->factor, "capMs", (json_int_t)backoff->cap_ms, "fixedMs",
                           (json_int_t)backoff->fixed_ms));
    json_auto_t *project = NULL;
    if (!error_discard(config_project(&entry->controller->config, entry->project, &project)))
        doc_set_copy(answer, "syncWindows", doc_get(project, "spec.syncWindows"));
}

static void serve_explain(void *user, const char *query, WebReply *reply)
{
    const Inspector *inspector = user;
    Controller *controller = inspector->controller;
    const AppEntry *entry = admit(inspector, CONTACT_EXPLAIN_PATH, query, reply);
    if (!entry)
        return;
    json_t *answer = json_pack("{s:b}", "owned", entry->work != NULL);
    doc_set_nonempty(answer, "problem", controller_problem(controller));
    describe_policy(entry, answer);
    if (entry->work)
        describe_work(entry, answer);
    if (doc_bool(answer, "rendering") || doc_get(answer, "waiting")) {
        AUTO_FREE char *instance = text_dup(entry->instance);
        json_auto_t *queues = controller->source->plugin_queues(controller->source);
        doc_set_take(answer, "plugin", find_plugin_run(queues, instance));
    }
    reply_take(reply, answer);
}

static void serve_diff(void *user, const char *query, WebReply *reply)
{
    AppEntry *entry = admit(user, CONTACT_DIFF_PATH, query, reply);
    if (!entry)
        return;
    json_t *preview = entry->work ? preview_await(entry, PREVIEW_WAIT_MS) : NULL;
    reply_take(reply, preview ? preview : json_pack("{s:b}", "pending", true));
}

Inspector *inspector_new(Controller *controller, Web *web, const char *address, int port)
{
    if (!controller->shard)
        return NULL;
    Inspector *inspector = NEW(Inspector);
    *inspector = (Inspector){controller, contact_new(address, port)};
    shard_set_contact(controller->shard, inspector->contact);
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
