#include "live/facts.h"

#include "kube/skim.h"
#include "model/quantity.h"

/* Small enough that the requests of every Pod on a node add up without overflow. */
#define MAX_CPU_MILLIS ((int64_t)UINT32_MAX)
#define MAX_MEMORY_BYTES (INT64_C(1) << 44)

Role role_of(const char *group, const char *kind)
{
    static const struct {
        const char *group, *kind;
        Role role;
    } roles[] = {
        {"", "Pod", ROLE_POD},
        {"", "Node", ROLE_NODE},
        {"", "Endpoints", ROLE_ENDPOINTS},
        {"", "Secret", ROLE_SECRET},
        {"", "PersistentVolumeClaim", ROLE_CLAIM},
        {"apps", "StatefulSet", ROLE_STATEFUL_SET},
        {"operators.coreos.com", "ClusterServiceVersion", ROLE_OPERATOR_VERSION},
        {"apiextensions.k8s.io", "CustomResourceDefinition", ROLE_API_DEFINITION},
        {"apiregistration.k8s.io", "APIService", ROLE_API_DEFINITION},
    };
    for (size_t i = 0; i < COUNT(roles); i++)
        if (text_is(group, roles[i].group) && text_is(kind, roles[i].kind))
            return roles[i].role;
    return ROLE_PLAIN;
}

/* A tree shows what all Pods have asked of a node, and any StatefulSet may own the volume claims of an Application. */
bool role_needs_bodies(Role role)
{
    return role == ROLE_POD || role == ROLE_STATEFUL_SET;
}

static const char *decoded(Arena *arena, Str value)
{
    Str plain = skim_plain(value);
    if (plain.len == 0)
        return "";
    if (!memchr(plain.ptr, '\\', plain.len))
        return arena_copy(arena, plain);
    AUTO(buf_drop) Buf text = {0};
    skim_decode(value, &text);
    return arena_copy(arena, buf_view(&text));
}

static const char *text_at(Arena *arena, Str object, const char *name)
{
    return decoded(arena, skim_get(object, name));
}

typedef struct {
    Identity id;
    Str labels, annotations, owners;
} Metadata;

static Metadata read_metadata(Arena *arena, Str text)
{
    Metadata metadata = {.id = {"", "", "", ""}};
    Skim skim = skim_open(text);
    for (Str key, value; skim_next(&skim, &key, &value);) {
        if (str_eq(key, STR("name")))
            metadata.id.name = decoded(arena, value);
        else if (str_eq(key, STR("namespace")))
            metadata.id.ns = decoded(arena, value);
        else if (str_eq(key, STR("uid")))
            metadata.id.uid = decoded(arena, value);
        else if (str_eq(key, STR("resourceVersion")))
            metadata.id.resource_version = decoded(arena, value);
        else if (str_eq(key, STR("deletionTimestamp")))
            metadata.id.deleting = skim_plain(value).len > 0;
        else if (str_eq(key, STR("labels")))
            metadata.labels = value;
        else if (str_eq(key, STR("annotations")))
            metadata.annotations = value;
        else if (str_eq(key, STR("ownerReferences")))
            metadata.owners = value;
    }
    return metadata;
}

Identity identity_skim(Arena *arena, Str metadata)
{
    return read_metadata(arena, metadata).id;
}

/* Leaves room for one inferred owner. */
static void read_owners(Arena *arena, Str references, Facts *facts)
{
    size_t count = 1;
    Str reference;
    for (Skim skim = skim_open(references); skim_next(&skim, NULL, &reference);)
        count++;
    facts->owners = ARENA_NEW(arena, OwnerFact, count);
    for (Skim skim = skim_open(references); skim_next(&skim, NULL, &reference);) {
        const char *api_version = text_at(arena, reference, "apiVersion"), *slash = strchr(api_version, '/');
        facts->owners[facts->owner_count++] = (OwnerFact){
            .group = slash ? arena_copy(arena, (Str){api_version, (size_t)(slash - api_version)}) : "",
            .version = slash ? slash + 1 : api_version,
            .kind = text_at(arena, reference, "kind"),
            .name = text_at(arena, reference, "name"),
            .uid = text_at(arena, reference, "uid"),
        };
    }
}

static void infer_owner(Arena *arena, Role role, Str object, Str annotations, Facts *facts)
{
    OwnerFact owner = {"", "v1", "", "", ""};
    if (role == ROLE_ENDPOINTS && facts->owner_count == 0) {
        owner.kind = "Service";
        owner.name = facts->id.name;
    } else if (role == ROLE_OPERATOR_VERSION) {
        owner.group = "operators.coreos.com";
        owner.kind = "OperatorGroup";
        owner.name = text_at(arena, annotations, "olm.operatorGroup");
    } else if (role == ROLE_SECRET) {
        owner.kind = "ServiceAccount";
        owner.uid = text_at(arena, annotations, "kubernetes.io/service-account.uid");
        facts->read_body = *owner.uid;
        if (*owner.uid && text_is(text_at(arena, object, "type"), "kubernetes.io/service-account-token"))
            owner.name = text_at(arena, annotations, "kubernetes.io/service-account.name");
    }
    if (*owner.name)
        facts->owners[facts->owner_count++] = owner;
}

static const char *read_claim_templates(Arena *arena, Str object)
{
    AUTO(buf_drop) Buf names = {0};
    Skim skim = skim_open(skim_get(skim_get(object, "spec"), "volumeClaimTemplates"));
    for (Str template; skim_next(&skim, NULL, &template);)
        buf_printf(&names, "%s%s", names.len ? "," : "", text_at(arena, skim_get(template, "metadata"), "name"));
    return arena_copy(arena, buf_view(&names));
}

static Requests bounded(int64_t cpu_millis, int64_t memory_bytes)
{
    return (Requests){MIN(MAX(cpu_millis, 0), MAX_CPU_MILLIS), MIN(MAX(memory_bytes, 0), MAX_MEMORY_BYTES)};
}

static Requests sum(Requests a, Requests b)
{
    return bounded(a.cpu_millis + b.cpu_millis, a.memory_bytes + b.memory_bytes);
}

static Requests larger(Requests a, Requests b)
{
    return (Requests){MAX(a.cpu_millis, b.cpu_millis), MAX(a.memory_bytes, b.memory_bytes)};
}

static Requests read_amounts(Str amounts)
{
    Quantity cpu, memory;
    bool has_cpu = quantity_parse(skim_plain(skim_get(amounts, "cpu")), &cpu);
    bool has_memory = quantity_parse(skim_plain(skim_get(amounts, "memory")), &memory);
    return bounded(has_cpu ? quantity_millis(cpu) : 0, has_memory ? quantity_units(memory) : 0);
}

static Requests requests_of(Str holder)
{
    return read_amounts(skim_get(skim_get(holder, "resources"), "requests"));
}

Requests pod_requests(Str spec)
{
    Requests running = {0}, sidecars = {0}, starting = {0};
    Str container;
    for (Skim skim = skim_open(skim_get(spec, "containers")); skim_next(&skim, NULL, &container);)
        running = sum(running, requests_of(container));
    /* An init container runs beside the sidecars that come before it. */
    for (Skim skim = skim_open(skim_get(spec, "initContainers")); skim_next(&skim, NULL, &container);) {
        Requests together = sum(sidecars, requests_of(container));
        if (str_is(skim_plain(skim_get(container, "restartPolicy")), "Always"))
            sidecars = together;
        starting = larger(starting, together);
    }
    Requests total = larger(larger(sum(running, sidecars), starting), requests_of(spec));
    return sum(total, read_amounts(skim_get(spec, "overhead")));
}

static void read_placement(Arena *arena, Str object, Facts *facts)
{
    Str spec = skim_get(object, "spec");
    facts->node = text_at(arena, spec, "nodeName");
    if (!*facts->node)
        return;
    facts->requests = pod_requests(spec);
    Str phase = skim_plain(skim_get(skim_get(object, "status"), "phase"));
    facts->finished = str_is(phase, "Succeeded") || str_is(phase, "Failed");
}

Facts facts_skim(Arena *arena, Role role, const Tracking *tracking, Str object, Str metadata)
{
    Metadata read = read_metadata(arena, metadata);
    Facts facts = {.id = read.id, .claim_templates = "", .node = "", .read_body = role_needs_bodies(role)};
    TrackingMarks marks = {.id = str_of(text_at(arena, read.annotations, TRACKING_ID_ANNOTATION)),
                           .installation_id = str_of(text_at(arena, read.annotations, INSTALLATION_ID_ANNOTATION)),
                           .label = str_of(text_at(arena, read.labels, tracking->label_key))};
    facts.instance = arena_copy(arena, tracking_owner(tracking, marks));
    read_owners(arena, read.owners, &facts);
    infer_owner(arena, role, object, read.annotations, &facts);
    if (role == ROLE_STATEFUL_SET)
        facts.claim_templates = read_claim_templates(arena, object);
    if (role == ROLE_POD)
        read_placement(arena, object, &facts);
    return facts;
}
