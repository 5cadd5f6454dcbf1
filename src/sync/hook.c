#include "sync/hook.h"

#include <limits.h>

#include "base/doc.h"

#define HOOK_ANNOTATION "argocd.argoproj.io/hook"
#define HELM_HOOK_ANNOTATION "helm.sh/hook"
#define OPTIONS_ANNOTATION "argocd.argoproj.io/sync-options"

typedef struct {
    const char *name;
    unsigned bit;
} NamedBit;

static const NamedBit argo_types[] = {
    {"PreSync", HOOK_PRE_SYNC},     {"Sync", HOOK_SYNC},
    {"PostSync", HOOK_POST_SYNC},   {"SyncFail", HOOK_SYNC_FAIL},
    {"PreDelete", HOOK_PRE_DELETE}, {"PostDelete", HOOK_POST_DELETE},
};
static const NamedBit helm_types[] = {
    {"pre-install", HOOK_PRE_SYNC},   {"pre-upgrade", HOOK_PRE_SYNC},  {"post-install", HOOK_POST_SYNC},
    {"post-upgrade", HOOK_POST_SYNC}, {"pre-delete", HOOK_PRE_DELETE}, {"post-delete", HOOK_POST_DELETE},
};
static const NamedBit argo_policies[] = {
    {"BeforeHookCreation", HOOK_DELETE_BEFORE_CREATION},
    {"HookSucceeded", HOOK_DELETE_ON_SUCCESS},
    {"HookFailed", HOOK_DELETE_ON_FAILURE},
};
static const NamedBit helm_policies[] = {
    {"before-hook-creation", HOOK_DELETE_BEFORE_CREATION},
    {"hook-succeeded", HOOK_DELETE_ON_SUCCESS},
    {"hook-failed", HOOK_DELETE_ON_FAILURE},
};

static unsigned listed_bits(const char *list, const NamedBit *names, size_t count)
{
    unsigned bits = 0;
    for (size_t i = 0; list && i < count; i++)
        if (text_list_has(list, names[i].name))
            bits |= names[i].bit;
    return bits;
}

bool hook_is_skipped(const json_t *object)
{
    const char *list = doc_annotation(object, HOOK_ANNOTATION);
    return list && text_list_has(list, "Skip") &&
           !(listed_bits(list, argo_types, COUNT(argo_types)) & HOOK_SYNC_PHASES);
}

unsigned hook_types(const json_t *object)
{
    if (hook_is_skipped(object))
        return 0;
    unsigned argo = listed_bits(doc_annotation(object, HOOK_ANNOTATION), argo_types, COUNT(argo_types));
    unsigned helm = listed_bits(doc_annotation(object, HELM_HOOK_ANNOTATION), helm_types, COUNT(helm_types));
    return argo | (argo & HOOK_SYNC_PHASES ? helm & ~(unsigned)HOOK_SYNC_PHASES : helm);
}

bool hook_is(const json_t *object)
{
    if (doc_annotation(object, HOOK_ANNOTATION))
        return !hook_is_skipped(object);
    const char *helm = doc_annotation(object, HELM_HOOK_ANNOTATION);
    return helm && !text_is(helm, "crd-install");
}

unsigned hook_delete_policies(const json_t *object)
{
    const char *argo = doc_annotation(object, "argocd.argoproj.io/hook-delete-policy");
    const char *helm = doc_annotation(object, "helm.sh/hook-delete-policy");
    unsigned bits =
        listed_bits(argo, argo_policies, COUNT(argo_policies)) | listed_bits(helm, helm_policies, COUNT(helm_policies));
    return bits ? bits : HOOK_DELETE_BEFORE_CREATION;
}

const char *hook_type_name(HookType type)
{
    for (size_t i = 0; i < COUNT(argo_types); i++)
        if (argo_types[i].bit == type)
            return argo_types[i].name;
    return "";
}

int sync_wave(const json_t *object)
{
    int64_t wave = 0;
    if (!str_to_int(str_of(doc_annotation(object, "argocd.argoproj.io/sync-wave")), &wave) &&
        !str_to_int(str_of(doc_annotation(object, "helm.sh/hook-weight")), &wave))
        return 0;
    /* PruneLast needs room for one wave after the last. */
    return (int)MAX(MIN(wave, INT_MAX - 1), INT_MIN);
}

bool sync_object_has_option(const json_t *object, const char *option)
{
    return text_list_has(doc_annotation(object, OPTIONS_ANNOTATION), option);
}

bool sync_has_option(const json_t *options, const json_t *object, const char *option)
{
    return doc_array_has(options, option) || sync_object_has_option(object, option);
}

static bool option_value(Str option, const char *name, Str *value)
{
    Str key;
    return str_cut(str_trim(option), '=', &key, value) && str_is(key, name);
}

bool sync_option_is(const json_t *object, const json_t *options, const char *name, const char *value)
{
    Str rest = str_of(doc_annotation(object, OPTIONS_ANNOTATION)), found;
    for (Str option; str_next(&rest, ',', &option);)
        if (option_value(option, name, &found))
            return str_is(found, value);
    DOC_EACH(option, options)
        if (option_value(str_of(json_string_value(option)), name, &found))
            return str_is(found, value);
    return false;
}

bool sync_needs_deletion_confirmation(const json_t *object, const json_t *app)
{
    const json_t *options = doc_get(app, "spec.syncPolicy.syncOptions");
    return object && (sync_option_is(object, options, "Delete", "confirm") ||
                      sync_option_is(object, options, "Prune", "confirm"));
}
