/* Creates, patches and replaces objects, to the same effect as kubectl. */
#include "apply/writer.h"

#include "base/doc.h"
#include "diff/apply.h"
#include "sync/plan.h"

/* No object has this resourceVersion. A server-side apply that names it creates, but never overwrites. */
#define VERSION_OF_NOTHING "1"

enum { HTTP_UNPROCESSABLE = 422 };

typedef struct {
    const Writer *writer;
    Arena *arena;
    const KubeResource *resource;
    const ApplyMode *mode;
    json_t *target, *live;
    Applied *out;
} Apply;

static const char *live_version(const Apply *a)
{
    return doc_str(a->live, "metadata.resourceVersion");
}

static json_t *with_version(Apply *a, const json_t *object, const char *version)
{
    json_t *body = object_with_own_metadata(a->arena, object);
    doc_set_nonempty(body, "metadata.resourceVersion", version);
    return body;
}

static void conclude(Apply *a, ApplyEffect effect, const char *verb)
{
    *a->out = (Applied){effect, arena_printf(a->arena, "%s %s", writer_label(a->writer, a->target), verb)};
}

static Error *write_body(Apply *a, const char *method, const char *content_type, const json_t *body, const char *verb)
{
    AUTO_FREE char *query =
        text_printf("fieldManager=" FIELD_MANAGER "%s%s", text_is(content_type, KUBE_APPLY_PATCH) ? "&force=true" : "",
                    a->mode->ignore_unknown_fields ? "&fieldValidation=Ignore" : "");
    AUTO(kube_reply_drop) KubeReply reply = {0};
    KubeRequest request = {.method = method, .content_type = content_type, .json = body};
    TRY(writer_send(a->writer, a->resource, a->target, request, query, &reply));
    live_record(a->writer->live, buf_view(&reply.body));
    conclude(a, APPLY_WRITTEN, verb);
    return NULL;
}

static Error *create(Apply *a, const char *verb)
{
    if (a->mode->server_side && !a->mode->replace)
        return write_body(a, "PATCH", KUBE_APPLY_PATCH, with_version(a, a->target, VERSION_OF_NOTHING),
                          "serverside-applied");
    json_auto_t *body = a->mode->replace ? json_incref(a->target) : apply_creation(a->target);
    return write_body(a, "POST", KUBE_JSON, with_version(a, body, ""), verb);
}

/* Deleting one of these would take everything in it, or of it, along. */
static bool holds_other_objects(const Apply *a)
{
    return object_is_crd(a->target) || (!*a->resource->group && text_is(a->resource->kind, "Namespace"));
}

/* The server validates before it notices that the name is taken. A Service's own address would count against it. */
static Error *check_replacement(Apply *a)
{
    if (text_is(a->resource->kind, "Service"))
        return NULL;
    AUTO(kube_reply_drop) KubeReply reply = {0};
    KubeRequest request = {.method = "POST", .json = with_version(a, a->target, "")};
    Error *err = writer_send(a->writer, a->resource, a->target, request, "dryRun=All", &reply);
    if (error_is(err, ERR_CONFLICT) || error_is(err, ERR_DENIED))
        error_drop(&err);
    return err;
}

static Error *recreate(Apply *a, const char *verb)
{
    if (!doc_get(a->live, "metadata.deletionTimestamp")) {
        TRY(check_replacement(a));
        TRY(writer_delete(a->writer, &a->live, "Background"));
    }
    if (!a->live)
        return create(a, verb);
    a->out->effect = APPLY_BLOCKED;
    return NULL;
}

static Error *replace(Apply *a)
{
    if (!a->mode->force || holds_other_objects(a))
        return write_body(a, "PUT", KUBE_JSON, with_version(a, a->target, live_version(a)), "replaced");
    TRY(recreate(a, "replaced"));
    if (a->out->effect == APPLY_WRITTEN) {
        const char *ns = doc_str(a->target, "metadata.namespace"), *label = a->out->message;
        a->out->message = arena_printf(a->arena, "%.*s \"%s\" deleted%s\n%s", (int)strcspn(label, "/"), label,
                                       doc_str(a->target, "metadata.name"),
                                       *ns ? arena_printf(a->arena, " from %s namespace", ns) : "", label);
    }
    return NULL;
}

static Error *migrate_manager(Apply *a, const char *manager)
{
    json_auto_t *patch = a->live && manager ? apply_migration_patch(a->live, manager) : NULL;
    if (!patch)
        return NULL;
    TRY(error_wrap(write_body(a, "PATCH", KUBE_JSON_PATCH, patch, "migrated"), "migrating from client-side apply"));
    return writer_reread(a->writer, a->target, &a->live);
}

/* A field that a client-side apply still owned would stay when it leaves the manifest. kubectl takes over from whoever
 * wrote last-applied, whatever the sync's options say. */
static Error *migrate_managers(Apply *a)
{
    if (!doc_get(a->live, "metadata.managedFields")) {
        json_t *whole = NULL;
        TRY(live_get(a->writer->live, writer_key(a->writer, a->target), a->resource->version, LIVE_MANAGED_FIELDS,
                     &whole));
        a->live = arena_json_take(a->arena, whole);
    }
    TRY(migrate_manager(a, a->mode->migrate_from));
    return migrate_manager(a, apply_client_side_manager(a->live));
}

static Error *apply_server_side(Apply *a)
{
    if (a->mode->migrate_from || doc_annotation(a->live, LAST_APPLIED_ANNOTATION))
        TRY(migrate_managers(a));
    if (!a->live)
        return create(a, "created");
    return write_body(a, "PATCH", KUBE_APPLY_PATCH, with_version(a, a->target, live_version(a)), "serverside-applied");
}

static Error *apply_client_side(Apply *a)
{
    AUTO(schema_drop) Schema *schema = NULL;
    json_auto_t *patch = NULL;
    PatchType type;
    TRY(schemas_get(a->writer->schemas, a->resource->api_version, &schema));
    TRY(apply_patch(schema, a->target, a->live, &type, &patch));
    if (!patch) {
        conclude(a, APPLY_UNCHANGED, "unchanged");
        return NULL;
    }
    doc_set_str(patch, "metadata.resourceVersion", live_version(a));
    Error *err = write_body(a, "PATCH", patch_content_type(type), patch, "configured");
    if (!err || err->code != HTTP_UNPROCESSABLE || !a->mode->force || holds_other_objects(a))
        return err;
    error_drop(&err);
    return recreate(a, "configured");
}

/* A binding's role cannot be changed, so `kubectl auth reconcile` makes the binding anew. */
static bool changes_role(const Apply *a)
{
    return text_is(a->resource->group, "rbac.authorization.k8s.io") && doc_get(a->target, "roleRef") &&
           !(doc_is(a->live, "roleRef.name", doc_str(a->target, "roleRef.name")) &&
             doc_is(a->live, "roleRef.kind", doc_str(a->target, "roleRef.kind")));
}

static Error *attempt(Apply *a)
{
    if (!a->live)
        return create(a, "created");
    if (a->mode->create_only) {
        a->out->effect = APPLY_BLOCKED;
        return NULL;
    }
    if (a->mode->replace)
        return replace(a);
    if (changes_role(a))
        return recreate(a, "configured");
    return a->mode->server_side ? apply_server_side(a) : apply_client_side(a);
}

static Apply prepare(const Writer *writer, const KubeResource *resource, const json_t *target, const ApplyMode *mode,
                     Applied *out)
{
    Arena *arena = writer->arena;
    json_t *own = object_with_own_metadata(arena, target);
    /* The scope of a kind that this sync defines was not known when the namespace was filled in. */
    if (!resource->namespaced)
        doc_remove(own, "metadata.namespace");
    return (Apply){.writer = writer, .arena = arena, .resource = resource, .mode = mode, .target = own, .out = out};
}

Error *writer_apply(const Writer *writer, const KubeResource *resource, const json_t *target, json_t *live,
                    const ApplyMode *mode, Applied *out)
{
    Apply a = prepare(writer, resource, target, mode, out);
    a.live = live;
    for (int tries = 1;; tries++) {
        AUTO(error_drop) Error *err = attempt(&a);
        bool outdated = error_is(err, ERR_CONFLICT) || (error_is(err, ERR_NOT_FOUND) && a.live);
        if (!outdated || tries == WRITE_ATTEMPTS)
            return MOVE(err);
        const char *tried = live_version(&a);
        TRY(writer_reread(writer, a.target, &a.live));
        if (a.live && text_is(tried, live_version(&a))) {
            /* Nobody got in the way, so the manifest itself conflicts, as one with another object's uid does. */
            err->kind = ERR_INVALID;
            return MOVE(err);
        }
    }
}

Error *writer_create(const Writer *writer, const KubeResource *resource, const json_t *target)
{
    Applied ignored;
    ApplyMode plain = {.replace = true};
    Apply a = prepare(writer, resource, target, &plain, &ignored);
    return create(&a, "created");
}
