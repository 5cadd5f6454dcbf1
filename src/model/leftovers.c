#include "model/leftovers.h"

#include "base/doc.h"
#include "model/repository.h"

#define MOVE_TO_SECRETS \
    "which is not read since Argo CD 3.0: move each entry to a Secret labelled argocd.argoproj.io/secret-type"

char *leftovers_settings_warning(const Settings *settings)
{
    AUTO(strlist_drop) StrList keys = {0};
    const char *key;
    json_t *list;
    json_object_foreach((json_t *)settings->old_repository_keys, key, list)
        strlist_addf(&keys, "`%s`", key);
    AUTO_FREE char *joined = strlist_join(&keys, " and ");
    return keys.len > 0 ? text_printf("argocd-cm has %s, " MOVE_TO_SECRETS, joined) : NULL;
}

static bool has_login(const json_t *repository)
{
    static const char *const fields[] = {"password", "sshPrivateKey", "bearerToken", "tlsClientCertKey",
                                         "githubAppPrivateKey"};
    for (size_t i = 0; i < COUNT(fields); i++)
        if (!doc_is_empty(doc_get(repository, fields[i])))
            return true;
    return false;
}

/* An entry names its credentials as passwordSecret, sshPrivateKeySecret and the like. */
static bool names_a_secret(const json_t *entry)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)entry, key, value)
        if (strcasestr(key, "secret"))
            return true;
    return false;
}

static bool covers(const char *key, const json_t *entry, const char *url)
{
    AUTO_FREE char *listed = repository_normalize_url(doc_str(entry, "url"));
    AUTO_FREE char *wanted = repository_normalize_url(url);
    return *listed && (text_is(key, "repository.credentials") ? text_starts(wanted, listed) : text_is(wanted, listed));
}

Error *leftovers_explain_repository(const Settings *settings, const json_t *repository, Error *err)
{
    if (!err || err->kind == ERR_CANCELLED || has_login(repository))
        return err;
    const char *key;
    json_t *list;
    json_object_foreach((json_t *)settings->old_repository_keys, key, list) {
        DOC_EACH(entry, list)
            if (covers(key, entry, doc_str(repository, "repo")) && (err->kind == ERR_DENIED || names_a_secret(entry)))
                return error_wrap(err, "the repository is listed under `%s` in argocd-cm, " MOVE_TO_SECRETS, key);
    }
    return err;
}

char *leftovers_tracking_warning(const Tracking *tracking, const char *instance, const json_t *live)
{
    const char *label = doc_label(live, tracking->label_key);
    if (tracking->method == TRACK_LABEL || !label || !text_is(label, instance) ||
        doc_annotation(live, TRACKING_ID_ANNOTATION) ||
        object_is_kind(live, "apiextensions.k8s.io", "CustomResourceDefinition"))
        return NULL;
    return text_printf("%s %s has the tracking label %s but not the annotation " TRACKING_ID_ANNOTATION
                       ", as Argo CD 2.x leaves objects. No object without the annotation is pruned. Sync the "
                       "Application once to add it, or set application.resourceTrackingMethod: label in argocd-cm",
                       doc_str(live, "kind"), doc_str(live, "metadata.name"), tracking->label_key);
}
