#include "cli/selection.h"

#include "base/map.h"
#include "cli/app_list.h"
#include "cli/flag_parse.h"
#include "cli/kube_flags.h"
#include "model/app_view.h"

/* As `kubectl get -o name` prints it. A namespace has no dots. */
#define KUBECTL_PREFIX "application.argoproj.io/"

const Flag selection_flags[] = {
    {"selector", FLAG_TEXT, offsetof(Selection, selector), NULL,
     "Select Applications by their labels, as in team=shop,tier!=db", .letter = 'l'},
    {"all", FLAG_BOOL, offsetof(Selection, all), "false", "Select every Application in the namespace"},
    {"all-namespaces", FLAG_BOOL, offsetof(Selection, all_namespaces), "false",
     "With --selector or --all, look in every namespace", .letter = 'A'},
    {0},
};

static void keep_name(void *user, const KubeEvent *event)
{
    strlist_add(user, event->name);
}

/* The list also tells a missing Application from a missing CRD. */
static Error *not_found(KubeClient *client, const char *ns, const char *name)
{
    AUTO(strlist_drop) StrList names = {0};
    KubeInformerSpec spec = {APP_API_VERSION, "Application", "applications", ns, .on_event = keep_name, .user = &names};
    Error *err = kube_list(client, &spec);
    if (error_is(err, ERR_NOT_FOUND))
        return app_list_explain(client, err);
    error_drop(&err);
    const char *nearest = NULL;
    for (size_t i = 0; i < names.len; i++)
        suggest_nearest(name, names.items[i], &nearest);
    if (nearest)
        err = error_new(ERR_NOT_FOUND, "no Application \"%s\" in namespace %s: did you mean %s?", name, ns, nearest);
    else
        err = error_new(ERR_NOT_FOUND,
                        "no Application \"%s\" in namespace %s: `flotilla status` lists them, and -n selects "
                        "another namespace",
                        name, ns);
    err->code = NO_SUCH_APPLICATION;
    return err;
}

Error *selection_get(KubeClient *client, const char *operand, json_t **out)
{
    const char *typed = operand + (text_starts(operand, KUBECTL_PREFIX) ? strlen(KUBECTL_PREFIX) : 0);
    const char *slash = strchr(typed, '/'), *name = slash ? slash + 1 : typed;
    AUTO_FREE char *ns =
        slash ? str_dup((Str){typed, (size_t)(slash - typed)}) : text_dup(kube_client_namespace(client));
    if (!*ns || !*name || *ns == '.' || *name == '.' || strchr(name, '/'))
        return error_new(ERR_USAGE, "\"%s\" is not an Application's NAME or NAMESPACE/NAME", operand);
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, APP_API_VERSION, "applications", ns, name);
    AUTO(error_drop) Error *err = kube_get(client, buf_text(&path), out);
    return error_is(err, ERR_NOT_FOUND) ? not_found(client, ns, name) : kube_flags_explain(client, MOVE(err));
}

Error *selection_check(const Selection *selection, const StrList *operands)
{
    int ways = (operands->len > 0) + (*selection->selector != '\0') + selection->all;
    if (ways != 1)
        return error_new(ERR_USAGE, "%s: give an APP's name, or -l SELECTOR, or --all",
                         ways == 0 ? "no Application is selected" : "Applications are selected in two ways");
    if (selection->all_namespaces && operands->len > 0)
        return error_new(ERR_USAGE, "--all-namespaces goes with -l or --all: name an Application as NAMESPACE/NAME");
    return NULL;
}

static Error *get_named(KubeClient *client, const StrList *operands, bool may_be_absent, json_t *apps)
{
    AUTO(map_drop) Map uids = {0};
    for (size_t i = 0; i < operands->len; i++) {
        json_auto_t *app = NULL;
        AUTO(error_drop) Error *err = selection_get(client, operands->items[i], &app);
        if (err && !(may_be_absent && err->code == NO_SUCH_APPLICATION))
            return MOVE(err);
        if (app && !map_put(&uids, doc_str(app, "metadata.uid"), app))
            json_array_append(apps, app);
    }
    return NULL;
}

static void keep_application(void *user, const KubeEvent *event)
{
    json_array_append_new(user, doc_load(event->text));
}

static Error *list_selected(KubeClient *client, const Selection *selection, bool may_be_absent, json_t *apps)
{
    const char *ns = selection->all_namespaces ? NULL : kube_client_namespace(client);
    KubeInformerSpec spec = {
        APP_API_VERSION, "Application", "applications", ns, selection->selector, .on_event = keep_application,
        .user = apps};
    TRY(app_list_explain(client, kube_list(client, &spec)));
    if (json_array_size(apps) > 0 || may_be_absent)
        return NULL;
    return error_new(ERR_NOT_FOUND, "no Application%s%s in %s%s", selection->all ? "" : " matches ",
                     selection->selector, ns ? "namespace " : "any namespace", ns ? ns : "");
}

Error *selection_find(KubeClient *client, const Selection *selection, const StrList *operands, bool may_be_absent,
                      json_t **out)
{
    json_auto_t *apps = json_array();
    TRY(operands->len > 0 ? get_named(client, operands, may_be_absent, apps)
                          : list_selected(client, selection, may_be_absent, apps));
    *out = MOVE(apps);
    return NULL;
}
