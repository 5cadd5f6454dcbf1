#include "sync/hook_needs.h"

/* Where a Pod's spec names another object: under the key, at the path. */
static const struct {
    const char *key, *path, *kind;
    bool cluster_scoped;
} references[] = {
    {"serviceAccountName", "", "ServiceAccount"},
    {"serviceAccount", "", "ServiceAccount"},
    {"configMap", "name", "ConfigMap"},
    {"configMapRef", "name", "ConfigMap"},
    {"configMapKeyRef", "name", "ConfigMap"},
    {"secret", "secretName", "Secret"},
    {"secret", "name", "Secret"},
    {"secretRef", "name", "Secret"},
    {"secretKeyRef", "name", "Secret"},
    {"imagePullSecrets", "name", "Secret"},
    {"persistentVolumeClaim", "claimName", "PersistentVolumeClaim"},
    {"priorityClassName", "", "PriorityClass", true},
    {"runtimeClassName", "", "RuntimeClass", true},
};

void hook_needs_drop(HookNeeds *needs)
{
    map_drop(&needs->objects);
}

static void add(HookNeeds *needs, const char *kind, const char *ns, const char *name)
{
    AUTO_FREE char *key = text_printf("%s/%s/%s", kind, ns, name);
    if (*name)
        map_put(&needs->objects, key, NULL);
}

static bool has(const HookNeeds *needs, const char *kind, const char *ns, const char *name)
{
    AUTO_FREE char *key = text_printf("%s/%s/%s", kind, ns, name);
    return map_has(&needs->objects, key);
}

/* A hook may be of any kind, so its Pod's spec may lie anywhere. key is that of value, or of the list that holds it. */
static void add_references(HookNeeds *needs, const char *ns, const char *key, json_t *value)
{
    for (size_t i = 0; i < COUNT(references); i++)
        if (text_is(key, references[i].key))
            add(needs, references[i].kind, references[i].cluster_scoped ? "" : ns, doc_str(value, references[i].path));
    DOC_EACH(item, value)
        add_references(needs, ns, key, item);
    const char *name = NULL;
    json_t *member = NULL;
    json_object_foreach(value, name, member)
        add_references(needs, ns, name, member);
}

void hook_needs_add(HookNeeds *needs, const json_t *hook)
{
    const char *ns = doc_str(hook, "metadata.namespace");
    add_references(needs, ns, "", doc_get(hook, "spec"));
    add(needs, "Namespace", "", ns);
    if (doc_get(hook, "spec"))
        add(needs, "ServiceAccount", ns, "default");
    /* A hook's own binding may name a role that is an ordinary object. */
    const char *role_kind = doc_str(hook, "roleRef.kind");
    add(needs, role_kind, text_is(role_kind, "Role") ? ns : "", doc_str(hook, "roleRef.name"));
}

void hook_needs_follow(HookNeeds *needs, const json_t *object)
{
    const char *ns = doc_str(object, "metadata.namespace"), *role_kind = doc_str(object, "roleRef.kind");
    if (doc_is(object, "kind", "ServiceAccount") && hook_needs_has(needs, object))
        add_references(needs, ns, "imagePullSecrets", doc_get(object, "imagePullSecrets"));
    DOC_EACH(subject, doc_get(object, "subjects")) {
        const char *home = *doc_str(subject, "namespace") ? doc_str(subject, "namespace") : ns;
        if (!doc_is(subject, "kind", "ServiceAccount") || !has(needs, "ServiceAccount", home, doc_str(subject, "name")))
            continue;
        add(needs, doc_str(object, "kind"), ns, doc_str(object, "metadata.name"));
        add(needs, role_kind, text_is(role_kind, "Role") ? ns : "", doc_str(object, "roleRef.name"));
    }
}

bool hook_needs_has(const HookNeeds *needs, const json_t *object)
{
    return has(needs, doc_str(object, "kind"), doc_str(object, "metadata.namespace"), doc_str(object, "metadata.name"));
}
