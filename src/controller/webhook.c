#include "controller/webhook.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/metrics.h"
#include "fleet/pushes.h"
#include "io/pool.h"
#include "io/web.h"
#include "model/push.h"

#define MAX_PAYLOAD_BYTES (4 * MIB)
enum { MS_PER_PUSH = 100, BURST_OF_PUSHES = 100, SECRETS_KEPT_MS = 1000, MS_BETWEEN_WARNINGS = 10000 };

struct Webhook {
    KubeClient *client;
    Web *web;
    bool allow_unsigned;
    json_t *secrets;
    int64_t secrets_read_ms, next_warning_ms;
    int64_t paid_until_ms; /* each push moves it on by MS_PER_PUSH */
};

static Metric requests = {"flotilla_webhook_requests_total", "Requests to /api/webhook.", METRIC_COUNTER,
                          .labels = {"result"}};

/* *out stays NULL if there is no such Secret. */
static Error *get_secret(KubeClient *client, const char *name, json_t **out)
{
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, "v1", "secrets", kube_client_namespace(client), name);
    Error *err = kube_get(client, buf_text(&path), out);
    if (error_is(err, ERR_NOT_FOUND))
        error_drop(&err);
    return error_wrap(err, "reading Secret %s", name);
}

static char *value_of(const json_t *secret, const char *key)
{
    AUTO(buf_drop) Buf value = {0};
    base64_decode(&value, str_of(doc_key_str(doc_get(secret, "data"), key)));
    /* A value from a file often ends in a line break, which the host's form for it cannot hold. */
    return str_dup(str_trim(buf_view(&value)));
}

/* "$KEY" and "$SECRET:KEY" stand for another value. One that is missing is empty, since anyone could guess its name. */
static Error *follow_reference(KubeClient *client, const json_t *secret, char **value)
{
    AUTO_FREE char *reference = MOVE(*value);
    Str name, key;
    json_auto_t *other = NULL;
    bool is_elsewhere = str_cut(str_of(reference + 1), ':', &name, &key);
    if (is_elsewhere) {
        AUTO_FREE char *other_name = str_dup(name);
        TRY(get_secret(client, other_name, &other));
        secret = text_is(doc_label(other, "app.kubernetes.io/part-of"), "argocd") ? other : NULL;
    }
    *value = value_of(secret, is_elsewhere ? key.ptr : reference + 1);
    return NULL;
}

static Error *read_secrets(Webhook *webhook)
{
    if (webhook->secrets && clock_ms() - webhook->secrets_read_ms < SECRETS_KEPT_MS)
        return NULL;
    json_auto_t *secret = NULL, *secrets = json_object();
    TRY(get_secret(webhook->client, "argocd-secret", &secret));
    const char *key = NULL;
    json_t *encoded = NULL;
    json_object_foreach(doc_get(secret, "data"), key, encoded) {
        if (!text_starts(key, "webhook."))
            continue;
        AUTO_FREE char *value = value_of(secret, key);
        /* The error would quote the reference, which may be a password that happens to begin with a dollar sign. */
        if (*value == '$' && error_discard(follow_reference(webhook->client, secret, &value)))
            return error_new(ERR_FAILED, "cannot read the Secret that %s in argocd-secret refers to", key);
        json_object_set_new(secrets, key, json_string_nocheck(value));
    }
    json_decref(webhook->secrets);
    webhook->secrets = MOVE(secrets);
    webhook->secrets_read_ms = clock_ms();
    return NULL;
}

static const char *header_of(void *post, const char *name)
{
    return web_post_header(post, name);
}

static Error *check_signature(Webhook *webhook, WebPost *post)
{
    if (webhook->allow_unsigned)
        return NULL;
    Error *err = read_secrets(webhook);
    if (err) {
        err->kind = ERR_UNAVAILABLE;
        return err;
    }
    if (push_is_signed(&(PushRequest){header_of, post, web_post_body(post)}, webhook->secrets))
        return NULL;
    return error_new(ERR_DENIED, "the request is not signed with any of the webhook.* keys of Secret argocd-secret");
}

/* Only what is signed counts, so that strangers cannot use up the allowance. */
static Error *check_rate(Webhook *webhook)
{
    int64_t now = clock_ms();
    if (webhook->paid_until_ms - now >= (int64_t)BURST_OF_PUSHES * MS_PER_PUSH)
        return error_new(ERR_TOO_LARGE, "more than %d pushes a second", (int)(SECOND_MS / MS_PER_PUSH));
    webhook->paid_until_ms = MAX(webhook->paid_until_ms, now) + MS_PER_PUSH;
    return NULL;
}

typedef struct {
    Str body;
    StrList urls;
} Payload;

static Error *read_payload(void *user)
{
    Payload *payload = user;
    AUTO_FREE char *form = str_dup(payload->body);
    /* GitHub's default is a form with the JSON in it. */
    AUTO_FREE char *field = text_starts(form, "payload=") ? web_parameter(form, "payload") : NULL;
    json_auto_t *parsed = NULL;
    if (error_discard(doc_parse(field ? str_of(field) : payload->body, &parsed)))
        return error_new(ERR_INVALID, "the payload is not JSON");
    payload->urls = push_urls(parsed);
    return NULL;
}

static Error *take_push(Webhook *webhook, WebPost *post, bool *names_repository)
{
    TRY(check_signature(webhook, post));
    TRY(check_rate(webhook));
    Payload payload = {web_post_body(post)};
    Error *err = pool_run(read_payload, &payload);
    AUTO(strlist_drop) StrList urls = payload.urls;
    *names_repository = urls.len > 0;
    if (!err && urls.len > 0 && (err = pushes_announce(webhook->client, &urls)))
        err->kind = ERR_UNAVAILABLE;
    return err;
}

static void serve(void *user, WebPost *post, WebReply *reply)
{
    Webhook *webhook = user;
    bool names_repository = false;
    AUTO(error_drop) Error *err = take_push(webhook, post, &names_repository);
    const struct {
        bool applies;
        int status;
        const char *result;
    } outcomes[] =
        {
            {!err, 200, names_repository ? "accepted" : "ignored"},
            {error_is(err, ERR_DENIED), 401, "unsigned"},
            {error_is(err, ERR_TOO_LARGE), 429, "throttled"},
            {error_is(err, ERR_INVALID), 400, "malformed"},
            {true, 503, "failed"},
        },
      *outcome = outcomes;
    while (!outcome->applies)
        outcome++;
    metric_add(&requests, 1, LABELS(outcome->result));
    reply->status = outcome->status;
    /* What the API server said is not for strangers. */
    buf_printf(&reply->body, "%s\n", err && outcome->status != 503 ? err->message : outcome->result);
    if (err && clock_ms() >= webhook->next_warning_ms) {
        webhook->next_warning_ms = clock_ms() + MS_BETWEEN_WARNINGS;
        log_warn("refused a webhook: %s", err->message);
    }
}

Error *webhook_start(KubeClient *client, const char *address, bool allow_unsigned, Webhook **out)
{
    AUTO(webhook_drop) Webhook *webhook = NEW(Webhook);
    *webhook = (Webhook){client, .allow_unsigned = allow_unsigned};
    TRY(web_listen_at(address, &webhook->web));
    web_route_post(webhook->web, "/api/webhook", MAX_PAYLOAD_BYTES, serve, webhook);
    log_info("taking %spushes at http://%s/api/webhook", allow_unsigned ? "unsigned " : "", address);
    *out = MOVE(webhook);
    return NULL;
}

void webhook_drop(Webhook **handle)
{
    if (!*handle)
        return;
    web_drop(&(*handle)->web);
    json_decref((*handle)->secrets);
    mem_drop(handle);
}
