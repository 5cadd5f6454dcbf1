#include "rpc/render_wire.h"

#include "base/clock.h"
#include "rpc/upload.h"

typedef enum { MEMBER_JSON, MEMBER_TEXT, MEMBER_BOOL } MemberType;
#define AT(member) offsetof(RenderRequest, member)

static const struct {
    const char *field;
    MemberType type;
    size_t offset;
} members[] = {
    {"repo", MEMBER_JSON, AT(repo)},
    {"source", MEMBER_JSON, AT(source)},
    {"revision", MEMBER_TEXT, AT(revision)},
    {"noCache", MEMBER_BOOL, AT(no_cache)},
    {"trial", MEMBER_BOOL, AT(trial)},
    {"appName", MEMBER_TEXT, AT(app_name)},
    {"namespace", MEMBER_TEXT, AT(namespace)},
    {"projectName", MEMBER_TEXT, AT(project_name)},
    {"projectSourceRepos", MEMBER_JSON, AT(project_source_repos)},
    {"manifestGeneratePaths", MEMBER_TEXT, AT(generate_paths)},
    {"appLabelKey", MEMBER_TEXT, AT(app_label_key)},
    {"trackingMethod", MEMBER_TEXT, AT(tracking_method)},
    {"installationID", MEMBER_TEXT, AT(installation_id)},
    {"kubeVersion", MEMBER_TEXT, AT(kube_version)},
    {"apiVersions", MEMBER_JSON, AT(api_versions)},
    {"repos", MEMBER_JSON, AT(repos)},
    {"helmRepoCreds", MEMBER_JSON, AT(helm_repo_creds)},
    {"kustomizeOptions", MEMBER_JSON, AT(kustomize_options)},
    {"helmOptions", MEMBER_JSON, AT(helm_options)},
    {"enabledSourceTypes", MEMBER_JSON, AT(enabled_source_types)},
    {"verifySignature", MEMBER_BOOL, AT(verify_signature)},
    {"sourceIntegrity", MEMBER_JSON, AT(source_integrity)},
    {"hasMultipleSources", MEMBER_BOOL, AT(has_multiple_sources)},
    {"refSources", MEMBER_JSON, AT(ref_sources)},
};

json_t *render_request_to_wire(const RenderRequest *request)
{
    json_t *message = json_object();
    for (size_t i = 0; i < COUNT(members); i++) {
        const void *member = (const char *)request + members[i].offset;
        if (members[i].type == MEMBER_JSON)
            doc_set_take(message, members[i].field, json_incref(*(json_t *const *)member));
        else if (members[i].type == MEMBER_TEXT)
            doc_set_nonempty(message, members[i].field, *(const char *const *)member);
        else
            doc_set_take(message, members[i].field, json_boolean(*(const bool *)member));
    }
    doc_set_take(message, "priority", json_integer(request->priority));
    doc_set_take(message, "noRevisionCache", json_boolean(request->no_cache || request->fresh_since_ms));
    if (request->fresh_since_ms && !request->no_cache)
        doc_set_take(message, "freshAgoMs", json_integer(clock_ms() - request->fresh_since_ms));
    /* On the wire, no Helm options mean no schemes. */
    if (!request->helm_options)
        doc_set_take(message, "helmOptions.valuesFileSchemes", json_pack("[s, s]", "https", "http"));
    return message;
}

/* Time on the way only moves this later, which is the safe side. */
int64_t wire_fresh_since(const json_t *message)
{
    int64_t ago = MAX(doc_int(message, "freshAgoMs"), 0), now = clock_ms();
    return MAX(now - ago, 1);
}

RenderRequest render_request_from_wire(const json_t *message)
{
    RenderRequest request = {.priority = (int)doc_int(message, "priority")};
    for (size_t i = 0; i < COUNT(members); i++) {
        void *member = (char *)&request + members[i].offset;
        if (members[i].type == MEMBER_JSON)
            *(const json_t **)member = doc_get(message, members[i].field);
        else if (members[i].type == MEMBER_TEXT)
            *(const char **)member = doc_str(message, members[i].field);
        else
            *(bool *)member = doc_bool(message, members[i].field);
    }
    if (request.no_cache || doc_bool(message, "noRevisionCache"))
        request.fresh_since_ms = wire_fresh_since(message);
    return request;
}

void render_result_to_wire(const RenderResult *result, json_t *message)
{
    doc_set_take(message, "manifests", manifests_from_lines(buf_view(&result->manifests)));
    doc_set_str(message, "revision", result->revision);
    doc_set_str(message, "sourceType", source_type_name(result->source_type));
    doc_set_str(message, "verifyResult", result->verify_result);
    doc_set_take(message, "sourceIntegrityResult", json_incref(result->integrity));
    doc_set_take(message, "commands", json_incref(result->commands));
    doc_set_take(message, "cached", json_boolean(result->cached));
    doc_set_take(message, "lasting", json_boolean(result->lasting));
    doc_set_str(message, "files", result->files);
    doc_set_str(message, "reason", result->reason);
}

Error *render_result_from_wire(const json_t *message, RenderResult **out)
{
    /* An empty message is well formed, and must not pass for an Application without resources. */
    if (text_empty(doc_str(message, "revision")))
        return error_new(ERR_FAILED, "the repo-server's reply names no revision");
    AUTO(render_result_drop)
    RenderResult *result = render_result_new(str_of(doc_str(message, "revision")),
                                             source_type_parse(str_of(doc_str(message, "sourceType"))));
    TRY(manifests_to_lines(doc_get(message, "manifests"), &result->manifests));
    result->count = json_array_size(doc_get(message, "manifests"));
    text_set(&result->verify_result, doc_str(message, "verifyResult"));
    text_set(&result->reason, doc_str(message, "reason"));
    result->integrity = json_incref(doc_get(message, "sourceIntegrityResult"));
    result->commands = json_incref(doc_get(message, "commands"));
    text_set(&result->files, doc_str(message, "files"));
    result->lasting = doc_bool(message, "lasting");
    result->cached = doc_bool(message, "cached");
    *out = MOVE(result);
    return NULL;
}
