/* What all writes share: who sends them, and how they fail. */
#include <ctype.h>

#include "apply/writer.h"
#include "base/doc.h"
#include "diff/refusal.h"
#include "sync/plan.h"

enum { HTTP_TOO_MANY_REQUESTS = 429, TRIES_WITH_VERSION = 2, TRIES_WITH_VALUES = 3 };

bool write_was_interrupted(const Error *err)
{
    if (error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_TIMEOUT))
        return err->code == 0 || err->code == HTTP_TOO_MANY_REQUESTS;
    return error_is(err, ERR_CANCELLED) || error_is(err, ERR_CONFLICT);
}

Precondition write_precondition(int attempt)
{
    if (attempt <= TRIES_WITH_VERSION)
        return REQUIRE_VERSION;
    return attempt <= TRIES_WITH_VERSION + TRIES_WITH_VALUES ? REQUIRE_VALUES : REQUIRE_IDENTITY;
}

LiveKey writer_key(const Writer *writer, const json_t *object)
{
    return (LiveKey){arena_copy(writer->arena, object_group(object)), doc_str(object, "kind"),
                     doc_str(object, "metadata.namespace"), doc_str(object, "metadata.name")};
}

const char *writer_label(const Writer *writer, const json_t *object)
{
    Str group = object_group(object);
    const char *kind = doc_str(object, "kind");
    char *label = arena_printf(writer->arena, "%s%s" STR_FMT "/%s", kind, group.len ? "." : "", STR_ARG(group),
                               doc_str(object, "metadata.name"));
    for (size_t i = 0; kind[i]; i++)
        label[i] = (char)tolower((unsigned char)label[i]);
    return label;
}

Error *writer_reread(const Writer *writer, const json_t *like, json_t **live)
{
    json_t *fresh = NULL;
    TRY(live_get(writer->live, writer_key(writer, like), object_version(like), LIVE_FRESH | LIVE_MANAGED_FIELDS,
                 &fresh));
    *live = arena_json_take(writer->arena, fresh);
    return NULL;
}

typedef struct {
    const Writer *writer;
    bool refused;
} Permit;

static Error *ask_permit(void *user)
{
    Permit *permit = user;
    Error *err = permit->writer->guard(permit->writer->guard_user);
    permit->refused = err != NULL;
    return err;
}

Error *writer_send(const Writer *writer, const KubeResource *resource, const json_t *object, KubeRequest request,
                   const char *query, KubeReply *reply)
{
    AUTO(buf_drop) Buf path = {0};
    kube_resource_path(&path, resource, doc_str(object, "metadata.namespace"),
                       text_is(request.method, "POST") ? NULL : doc_str(object, "metadata.name"));
    if (!text_empty(query))
        buf_printf(&path, "?%s", query);
    if (writer->dry_run && !text_is(query, "dryRun=All"))
        kube_query(&path, "dryRun", "All");
    AUTO(buf_drop) Buf patch = {0};
    bool is_json_patch = text_is(request.content_type, KUBE_JSON_PATCH);
    if (is_json_patch) {
        doc_write_go(&patch, MOVE(request.json));
        request.body = buf_view(&patch);
    }
    Permit permit = {writer};
    request.path = buf_text(&path);
    request.impersonate = writer->user;
    request.guard = ask_permit;
    request.guard_user = &permit;
    Error *err = kube_send(live_client(writer->live), &request, reply);
    if (!err)
        return NULL;
    if (permit.refused)
        err->kind = ERR_UNAVAILABLE;
    err->code = permit.refused ? 0 : reply->code;
    refusal_interpret(err, object, buf_view(&reply->body), is_json_patch);
    return err;
}
