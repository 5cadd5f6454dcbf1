#include "cli/app_owner.h"

#include <stdlib.h>

#include "cli/app_list.h"
#include "cli/kube_flags.h"
#include "cli/selection.h"
#include "io/http.h"
#include "io/task.h"
#include "model/app_view.h"
#include "shard/contact.h"
#include "shard/lease.h"

enum { RENEWAL_POLL_MS = 200 };

Error *app_owner_open(KubeClient *client, const char *operand, AppOwner *out)
{
    out->client = client;
    TRY(selection_get(client, operand, &out->app));
    out->key = text_printf("%s/%s", app_namespace(out->app), app_name(out->app));
    TRY(app_list_read_roster(client, &out->roster, &out->roster_error));
    if (out->roster_error)
        return NULL;
    error_discard(holds_read(client, kube_client_namespace(client), out->app, &out->stored));
    const Table *table = &out->roster.table;
    AUTO_FREE char *key = app_shard_key(out->app, table->mode.text);
    size_t owner = table->owners.of[slot_of(key)], target = table->targets.of[slot_of(key)];
    out->owner = owner != NO_SHARD ? &table->shards.items[owner] : NULL;
    out->target = target != NO_SHARD && target != owner ? &table->shards.items[target] : NULL;
    out->owner_is_silent = out->owner && !out->roster.is_live[owner];
    for (size_t i = 0; i < table->shards.len; i++)
        out->other_live_shards += i != owner && out->roster.is_live[i];
    return NULL;
}

static Error *get_lease(const AppOwner *lookup, json_t **out)
{
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, LEASE_API, "leases", kube_client_namespace(lookup->client), lookup->owner->lease.text);
    return kube_flags_explain(lookup->client, kube_get(lookup->client, buf_text(&path), out));
}

/* Sets *renewed to the Lease once its holder has written it again. It stays NULL for a shard that is down. */
static Error *await_renewal(const AppOwner *lookup, const json_t *lease, int64_t read_at_ms, json_t **renewed)
{
    for (;;) {
        json_auto_t *latest = NULL;
        AUTO(error_drop) Error *err = get_lease(lookup, &latest);
        if (err)
            return error_is(err, ERR_NOT_FOUND) ? NULL : MOVE(err);
        if (!doc_is(latest, "spec.renewTime", doc_str(lease, "spec.renewTime"))) {
            *renewed = MOVE(latest);
            return NULL;
        }
        if (clock_ms() - read_at_ms > lookup->owner->lease_ms / 2)
            return NULL;
        TRY(task_sleep(RENEWAL_POLL_MS));
    }
}

static Error *ask_through_api(const AppOwner *lookup, const json_t *contact, const char *question, int64_t timeout_ms,
                              json_t **out)
{
    const char *ns = doc_str(contact, "podNamespace");
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, "v1", "pods", *ns ? ns : kube_client_namespace(lookup->client), doc_str(contact, "pod"));
    buf_printf(&path, ":%d/proxy%s", (int)doc_int(contact, "port"), question);
    KubeRequest request = {.path = buf_text(&path), .urgent = true, .timeout_ms = timeout_ms};
    AUTO(error_drop) Error *err = kube_call(lookup->client, &request, out);
    if (!err)
        return NULL;
    const char *cure = error_is(err, ERR_DENIED) ? "grant this user get on pods/proxy"
                                                 : "let the API server reach the Pod's metrics port";
    return error_new(ERR_FAILED, "%s; %s, or run this command in Pod %s", err->message, cure, doc_str(contact, "pod"));
}

static Error *ask_directly(const json_t *contact, const char *question, int64_t timeout_ms, json_t **out)
{
    AUTO_FREE char *base = contact_url(contact);
    AUTO_FREE char *url = text_printf("%s%s", base, question);
    AUTO(http_response_drop) HttpResponse response = {0};
    AUTO(error_drop)
    Error *err = http_send(NULL, &(HttpRequest){.url = url, .proxy = "", .timeout_ms = timeout_ms}, &response);
    if (!err && response.status != 200)
        err = error_new(ERR_FAILED, "HTTP status %d", response.status);
    if (!err)
        err = doc_parse(buf_view(&response.body), out);
    return err ? error_new(ERR_FAILED, "%s: %s; run this command on %s", base, err->message, doc_str(contact, "host"))
               : NULL;
}

static Error *ask(const AppOwner *lookup, const json_t *lease, const char *path, int64_t timeout_ms, json_t **out)
{
    json_auto_t *contact = doc_load(str_of(doc_annotation(lease, CONTACT_ANNOTATION)));
    if (!contact)
        return error_new(ERR_FAILED, "its Lease does not say where it is; upgrade it");
    const char *time = doc_str(lease, "spec.renewTime");
    uint64_t uid = hash_fast(str_of(doc_str(lookup->app, "metadata.uid")), 0);
    AUTO(buf_drop) Buf question = {0};
    buf_add(&question, path);
    kube_query(&question, "application", lookup->key);
    kube_query(&question, "time", time);
    kube_query(&question, "proof", contact_proof(contact, path, uid, time).hex);
    if (!doc_get(contact, "pod"))
        return ask_directly(contact, buf_text(&question), timeout_ms, out);
    Error *err = ask_through_api(lookup, contact, buf_text(&question), timeout_ms, out);
    if (err && contact_is_here(contact) && !error_discard(ask_directly(contact, buf_text(&question), timeout_ms, out)))
        error_drop(&err);
    return err;
}

Error *app_owner_ask(AppOwner *lookup, const char *path, int64_t timeout_ms, json_t **out)
{
    json_auto_t *lease = NULL;
    Error *err = get_lease(lookup, &lease);
    int64_t read_at_ms = clock_ms();
    json_auto_t *renewed = NULL;
    if (err)
        lookup->owner_is_silent = error_is(err, ERR_NOT_FOUND);
    else if ((err = ask(lookup, lease, path, timeout_ms, out)))
        lookup->owner_is_silent = !error_discard(await_renewal(lookup, lease, read_at_ms, &renewed)) && !renewed;
    /* It was down, and another process has taken its name. */
    if (renewed && !text_is(doc_annotation(renewed, CONTACT_ANNOTATION), doc_annotation(lease, CONTACT_ANNOTATION))) {
        error_drop(&err);
        err = ask(lookup, renewed, path, timeout_ms, out);
    }
    return error_wrap(err, "cannot ask shard %s", lookup->owner->name.text);
}

void app_owner_drop(AppOwner *lookup)
{
    free(lookup->key);
    json_decref(lookup->app);
    stored_hold_drop(&lookup->stored);
    table_drop(&lookup->roster.table);
    error_drop(&lookup->roster_error);
}
