/* Creates, patches and replaces objects, to the same effect as kubectl. */
#include "apply/writer.h"

#include "base/doc.h"
#include "diff/apply.h"
#include "diff/canonical.h"
#include "diff/merge.h"
#include "live/outline.h"
#include "live/room.h"
#include "sync/plan.h"

/* No object has this resourceVersion. A server-side apply that names it creates, but never overwrites. */
#define VERSION_OF_NOTHING "1"

enum { HTTP_UNPROCESSABLE = 422 };

typedef struct {
    const Writer *writer;
    Arena *arena;
    const KubeResource *resource;
    const ApplyMode *mode;
    const json_t *manifest; /* as Git has it */
    const json_t *target;   /* what this try writes, which may have ignored fields from live */
    json_t *live;
    Precondition precondition;
    json_t *answer; /* to the last write */
    Applied *out;
} Apply;

static bool is_refused_as_invalid(const Error *err)
{
    return error_is(err, ERR_INVALID) && err->code == HTTP_UNPROCESSABLE;
}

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
    /* A server-side apply refuses unknown fields anyway. To validate one, the server parses it a second time, as YAML
     * and only to find repeated keys, of which we send none. */
    const char *query = text_is(content_type, KUBE_APPLY_PATCH) ? "fieldManager=" FIELD_MANAGER
                                                                  "&force=true&fieldValidation=Ignore"
                        : a->mode->ignore_unknown_fields ? "fieldManager=" FIELD_MANAGER "&fieldValidation=Ignore"
                                                         : "fieldManager=" FIELD_MANAGER;
    AUTO(kube_reply_drop) KubeReply reply = {0};
    KubeRequest request = {.method = method, .content_type = content_type, .json = body};
    TRY(writer_send(a->writer, a->resource, a->target, request, query, &reply));
    if (!a->writer->dry_run)
        live_record(a->writer->live, buf_view(&reply.body));
    a->answer = arena_json_take(a->arena, doc_load(buf_view(&reply.body)));
    conclude(a, APPLY_WRITTEN, verb);
    return NULL;
}

static Error *patch_to(Apply *a, const json_t *wanted, const char *verb)
{
    json_auto_t *patch = patch_between(a->live, wanted, a->precondition);
    if (patch)
        return write_body(a, "PATCH", KUBE_JSON_PATCH, patch, verb);
    a->answer = a->live;
    conclude(a, APPLY_UNCHANGED, "unchanged");
    return NULL;
}

/* The server goes by the keys that it stores, so a Secret's stringData is sent as data. */
static Error *write_server_side(Apply *a, const char *version)
{
    json_t *body = with_version(a, arena_json_take(a->arena, canonical_data(a->target)), version);
    if (!*version && !doc_get(body, "metadata.uid"))
        doc_set_str(body, "metadata.uid", doc_str(a->live, "metadata.uid"));
    return write_body(a, "PATCH", KUBE_APPLY_PATCH, body, "serverside-applied");
}

static Error *create(Apply *a, const char *verb)
{
    if (a->mode->server_side && !a->mode->replace)
        return write_server_side(a, VERSION_OF_NOTHING);
    json_auto_t *body = a->mode->replace ? json_incref((json_t *)a->target) : apply_creation(a->target);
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
    if (a->writer->dry_run)
        return check_replacement(a);
    if (!doc_get(a->live, "metadata.deletionTimestamp")) {
        TRY(check_replacement(a));
        TRY(writer_delete(a->writer, &a->live, "Background"));
    }
    if (!a->live)
        return create(a, verb);
    a->out->effect = APPLY_BLOCKED;
    return NULL;
}

/* A PUT can only require a version, and a replace also removes whatever the other writer keeps changing. */
static Error *overwrite(Apply *a)
{
    if (a->precondition != REQUIRE_IDENTITY)
        return write_body(a, "PUT", KUBE_JSON, with_version(a, a->target, live_version(a)), "replaced");
    json_auto_t *replacement = apply_replacement(a->target, a->live);
    return patch_to(a, replacement, "replaced");
}

static Error *replace(Apply *a)
{
    if (!a->mode->force || holds_other_objects(a))
        return overwrite(a);
    TRY(recreate(a, "replaced"));
    if (a->out->effect == APPLY_WRITTEN) {
        const char *ns = doc_str(a->target, "metadata.namespace"), *label = a->out->message;
        a->out->message = arena_printf(a->arena, "%.*s \"%s\" deleted%s\n%s", (int)strcspn(label, "/"), label,
                                       doc_str(a->target, "metadata.name"),
                                       *ns ? arena_printf(a->arena, " from %s namespace", ns) : "", label);
    }
    return NULL;
}

static Error *migrate_and_apply(Apply *a, const json_t *migrated)
{
    TRY(error_wrap(patch_to(a, migrated, "migrated"), "migrating from client-side apply"));
    a->live = a->answer;
    bool pinned = a->precondition != REQUIRE_IDENTITY;
    TRY(write_server_side(a, pinned ? live_version(a) : ""));
    if (!apply_lost_a_map(a->target, a->live, a->answer))
        return NULL;
    a->live = a->answer;
    return write_server_side(a, pinned ? live_version(a) : "");
}

static Error *apply_server_side(Apply *a)
{
    json_auto_t *migrated = apply_migrated(a->live, a->mode->migrate_from);
    AUTO(error_drop) Error *err = migrate_and_apply(a, migrated);
    AUTO(schema_drop) Schema *schema = NULL;
    if (!is_refused_as_invalid(err) ||
        error_discard(schemas_get(a->writer->schemas, a->resource->api_version, &schema)))
        return MOVE(err);
    json_auto_t *claimed = apply_claim_old_choices(schema_kind(schema, a->resource->kind), a->target, a->live);
    return json_equal(claimed, a->live) ? MOVE(err) : migrate_and_apply(a, claimed);
}

/* Where someone has filled a field that Git has long set to null, only the server knows whether that null is a value.
 */
static Error *keep_filled_nulls(Apply *a, const SchemaNode *type, Versions objects, json_t **merged)
{
    json_auto_t *kept = merge_keep_filled_nulls(type, objects, NULL, *merged);
    json_auto_t *patch = kept == *merged ? NULL : patch_between(a->live, *merged, REQUIRE_IDENTITY);
    if (!patch)
        return NULL;
    AUTO(kube_reply_drop) KubeReply reply = {0};
    KubeRequest request = {.method = "PATCH", .content_type = KUBE_JSON_PATCH, .json = patch};
    AUTO(error_drop) Error *err = writer_send(a->writer, a->resource, a->target, request, "dryRun=All", &reply);
    if (write_was_interrupted(err))
        return MOVE(err);
    json_auto_t *answer = err ? NULL : doc_load(buf_view(&reply.body)), *with_nulls = MOVE(*merged);
    *merged = merge_keep_filled_nulls(type, objects, answer, with_nulls);
    return NULL;
}

static Error *apply_client_side(Apply *a)
{
    AUTO(schema_drop) Schema *schema = NULL;
    TRY(schemas_get(a->writer->schemas, a->resource->api_version, &schema));
    const SchemaNode *type = schema_kind(schema, a->resource->kind);
    AUTO(original_drop) Original original = apply_original(a->live, false);
    json_auto_t *recorded = apply_creation(a->target);
    doc_remove(recorded, "metadata.creationTimestamp");
    json_auto_t *target = canonical_data(recorded);
    Versions objects = {original.object, target, a->live};
    json_auto_t *merged = merge_three_way(type, objects);
    TRY(keep_filled_nulls(a, type, objects, &merged));
    Error *err = patch_to(a, merged, "configured");
    if (!is_refused_as_invalid(err) || !a->mode->force || holds_other_objects(a))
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
    a->target = a->manifest;
    if (!a->live)
        return create(a, "created");
    if (a->mode->create_only) {
        a->out->effect = APPLY_BLOCKED;
        return NULL;
    }
    if (a->mode->respect_ignored) {
        json_t *respectful = NULL;
        TRY(diff_keep_ignored(a->mode->differ, a->manifest, a->live, &respectful));
        a->target = arena_json_take(a->arena, respectful);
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
    return (Apply){.writer = writer,
                   .arena = arena,
                   .resource = resource,
                   .mode = mode,
                   .manifest = own,
                   .target = own,
                   .out = out};
}

static Error *load_live(Apply *a)
{
    LiveKey key = writer_key(a->writer, a->manifest);
    bool with_managers = a->mode->server_side ||
                         (a->mode->respect_ignored && differ_needs_managed_fields(a->mode->differ, a->manifest, true));
    json_auto_t *live = NULL;
    if (!with_managers)
        TRY(live_get(a->writer->live, key, a->resource->version, 0, &live));
    if (with_managers || (live && !a->mode->replace && !doc_annotation(live, LAST_APPLIED_ANNOTATION))) {
        json_decref(MOVE(live));
        TRY(live_get(a->writer->live, key, a->resource->version, LIVE_MANAGED_FIELDS, &live));
    }
    a->live = arena_json_take(a->arena, MOVE(live));
    return NULL;
}

static Error *attempt_until_current(Apply *a)
{
    for (int tries = 1;; tries++) {
        a->precondition = write_precondition(tries);
        AUTO(error_drop) Error *err = attempt(a);
        bool outdated = error_is(err, ERR_CONFLICT) || (error_is(err, ERR_NOT_FOUND) && a->live);
        if (!outdated || tries == WRITE_ATTEMPTS)
            return MOVE(err);
        const char *tried = live_version(a);
        TRY(writer_reread(a->writer, a->target, &a->live));
        if (a->live && text_is(tried, live_version(a))) {
            /* Nobody got in the way, so the manifest itself conflicts, as one with another object's uid does. */
            err->kind = ERR_INVALID;
            return MOVE(err);
        }
    }
}

Error *writer_apply(const Writer *writer, const KubeResource *resource, const json_t *target, json_t *live,
                    const ApplyMode *mode, Applied *out)
{
    AUTO(room_leave) Room room = {0};
    TRY(room_enter(writer->live, mode->manifest.len, &room));
    /* Whole objects go when this one is done, not when the caller is. */
    AUTO(arena_drop) Arena arena = {0};
    Writer brief = *writer;
    brief.arena = &arena;
    json_auto_t *whole = NULL;
    TRY(outline_expand(target, mode->manifest, &whole));
    Applied applied = {0};
    Apply a = prepare(&brief, resource, whole, mode, &applied);
    if (live)
        TRY(load_live(&a));
    TRY(attempt_until_current(&a));
    *out = (Applied){applied.effect, applied.message ? arena_text(writer->arena, applied.message) : NULL};
    /* Failing at this costs only a dry run. */
    if (mode->differ && a.answer && applied.effect != APPLY_BLOCKED)
        error_discard(diff_note_written(mode->differ, a.manifest, a.answer, mode->server_side && !mode->replace));
    return NULL;
}

Error *writer_create(const Writer *writer, const KubeResource *resource, const json_t *target)
{
    Applied ignored;
    json_auto_t *whole = NULL;
    TRY(outline_expand(target, STR(""), &whole));
    ApplyMode plain = {.replace = true};
    Apply a = prepare(writer, resource, whole, &plain, &ignored);
    return create(&a, "created");
}
