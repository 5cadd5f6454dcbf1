/* A status has no field for the kind of a failure, and Argo CD may have written it, so the kind is read from the words
 * that Kubernetes and both engines use. A wrong guess only mislabels: nothing is decided by it. */
#include "report/cause.h"

#include "model/app_view.h"

enum { OBJECTS_SHOWN = 10 };

/* needles are separated by "|". The first row that matches wins. */
typedef struct {
    const char *needles, *phrase;
} Phrase;

static const Phrase refusals[] = {
    {"failed calling webhook|could not be called", "could not be checked, as an admission webhook does not answer"},
    {"denied the request|denied request|AdmissionPolicy|violates PodSecurity", "was denied by an admission policy"},
    {"exceeded quota|failed quota", "exceeds a quota"},
    {"is not permitted in project", "is not permitted by the Project"},
    {"is forbidden: User", "may not be written by Flotilla's account"},
    {"being terminated", "is in a namespace that is being deleted"},
    {"namespaces \"", "is in a namespace that does not exist"},
    {"Make sure the|no matches for kind|could not find the requested resource",
     "is of a kind that the cluster does not have"},
    {"immutable|may not change once set|updates to statefulset spec", "changes a field that is immutable"},
    {"too large|Too long", "is too large"},
    {"is invalid|cannot be handled|unknown field|failed to create typed patch", "was rejected as invalid"},
    {0},
};

static const Phrase ailments[] = {
    {"exceeded its progress deadline", "its rollout has passed its deadline"},
    {"backoff limit", "its Pods keep failing"},
    {"active longer than", "it has passed its deadline"},
    {"pulling image|pull image|ErrImagePull", "its image cannot be pulled"},
    {"restarting failed container", "a container keeps crashing"},
    {"OOMKilled", "it ran out of memory"},
    {0},
};

static const Phrase failures[] = {
    {"Operation terminated", "it was terminated"},
    {"sync timeout", "it ran into the sync timeout"},
    {"makes a cycle", "its dependencies make a cycle"},
    {"names Application ", "it depends on an Application that does not exist"},
    {"referencing project", "its Project does not exist"},
    {"not permitted to use project", "its namespace may not use its Project"},
    {"application repo ", "its Project does not permit its repository"},
    {"allowed destinations", "its Project does not permit its destination"},
    {"no clusters with this name|error getting cluster|cluster \"", "its destination is no known cluster"},
    {"argocd-cm", "a setting in argocd-cm is wrong"},
    {"is unreachable", "its cluster is out of reach"},
    {"memory budget", "its render needs more memory than the budget allows"},
    {"no plugin takes it", "its plugin is not running"},
    {"is not installed", "a program that it needs is not installed"},
    {"`helm ", "Helm failed"},
    {"`kustomize ", "Kustomize failed"},
    {"plugin ", "its plugin failed"},
    {"app path does not exist", "its path does not exist in the repository"},
    {"unable to resolve", "its revision does not exist in the repository"},
    {"authentication required", "its repository refuses the credentials"},
    {"failed to list refs", "its repository cannot be read"},
    {"no longer gives", "a manifest file is damaged"},
    {"signature|not signed", "its revision lacks a good signature"},
    {".yaml|.yml|.json", "a manifest file cannot be read"},
    {"failed to generate manifest", "its manifests cannot be rendered"},
    {"too large to store", "it has more objects than its status can hold"},
    {0},
};

static const char *find_phrase(const Phrase *phrases, const char *message)
{
    for (const Phrase *row = phrases; row->needles; row++)
        for (Str rest = str_of(row->needles), needle; str_next(&rest, '|', &needle);)
            if (memmem(message, strlen(message), needle.ptr, needle.len))
                return row->phrase;
    return NULL;
}

static bool is_failure(const char *phase)
{
    return operation_phase_parse(phase) == OPERATION_FAILED || operation_phase_parse(phase) == OPERATION_ERROR;
}

bool cause_is_failed_result(const json_t *result)
{
    return doc_is(result, "status", "SyncFailed") || is_failure(doc_str(result, "hookPhase"));
}

json_t *cause_of_failed_sync(const json_t *app)
{
    const json_t *state = app_operation_state(app);
    if (!is_failure(doc_str(state, "phase")) && !operation_awaits_retry(state))
        return NULL;
    json_t *objects = json_array();
    json_int_t count = 0;
    DOC_EACH(result, doc_get(state, "syncResult.resources")) {
        if (!cause_is_failed_result(result) || ++count > OBJECTS_SHOWN)
            continue;
        json_t *object = json_pack("{s:s,s:s,s:s,s:s,s:s}", "group", doc_str(result, "group"), "kind",
                                   doc_str(result, "kind"), "namespace", doc_str(result, "namespace"), "name",
                                   doc_str(result, "name"), "message", doc_str(result, "message"));
        doc_set_nonempty(object, "hook", doc_str(result, "hookType"));
        json_array_append_new(objects, object);
    }
    return json_pack("{s:s,s:s,s:o,s:I,s:s,s:I,s:o}", "phase", doc_str(state, "phase"), "at",
                     doc_str(state, "finishedAt"), "revisions", revisions_of(doc_get(state, "syncResult")), "retries",
                     (json_int_t)doc_int(state, "retryCount"), "message", doc_str(state, "message"), "objectCount",
                     count, "objects", objects);
}

const char *cause_phrase_of_result(const json_t *result)
{
    if (!doc_is(result, "status", "SyncFailed"))
        return doc_get(result, "hookType") ? "failed" : "became Degraded";
    const char *phrase = find_phrase(refusals, doc_str(result, "message"));
    return phrase ? phrase : "could not be written";
}

const char *cause_phrase_of_health(const char *message)
{
    return find_phrase(ailments, message);
}

const char *cause_phrase_of_message(const char *message)
{
    return message ? find_phrase(failures, message) : NULL;
}
