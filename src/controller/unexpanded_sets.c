/* Argo CD's ApplicationSet controller gives every set a condition at its first look, whether that goes well or not. */
#include "controller/unexpanded_sets.h"

#include "base/clock.h"
#include "base/log.h"
#include "io/task.h"
#include "kube/informer.h"
#include "kube/skim.h"

#define REASON "NotExpanded"
#define WARNING                                                                                                       \
    "No controller is expanding this ApplicationSet, so it makes no Applications. Flotilla leaves that to Argo CD's " \
    "ApplicationSet controller: see applicationsets.md in the manual."

/* A list of large sets is not cheap, so it is rare once there is nothing to find. */
enum { LONGEST_PERIOD_MS = 60000, PERIODS_AT_REST = 10 };

typedef struct {
    const Services *services;
    json_t *unexpanded; /* by uid: {"namespace", "name", "warned"} */
    size_t expanded;
} Listing;

static void on_set(void *user, const KubeEvent *event)
{
    Listing *listing = user;
    const Services *services = listing->services;
    if (!app_namespace_is_served(&services->options->app_namespaces, kube_client_namespace(services->client),
                                 event->ns))
        return;
    if (skim_get(skim_get(event->text, "status"), "conditions").len > 0)
        listing->expanded++;
    else
        json_object_set_new(listing->unexpanded, event->uid,
                            json_pack("{s:s,s:s}", "namespace", event->ns, "name", event->name));
}

/* The Event's name is the same on every shard, so a conflict means that the warning has been given. */
static void warn(const Services *services, const char *uid, const json_t *set)
{
    const char *ns = doc_str(set, "namespace"), *name = doc_str(set, "name");
    TimeText now = time_format(clock_wall_s());
    json_auto_t *event = json_pack("{s:{s:o},s:{s:s,s:s,s:s,s:s,s:s},s:s,s:s,s:s,s:{s:s},s:i,s:s,s:s}", "metadata",
                                   "name", json_sprintf("not-expanded.%s", uid), "involvedObject", "apiVersion",
                                   APP_API_VERSION, "kind", "ApplicationSet", "namespace", ns, "name", name, "uid", uid,
                                   "type", "Warning", "reason", REASON, "message", WARNING, "source", "component",
                                   "flotilla", "count", 1, "firstTimestamp", now.text, "lastTimestamp", now.text);
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, "v1", "events", ns, NULL);
    const StrList *reasons = &services->options->event_reasons;
    AUTO(error_drop) Error *err = NULL;
    if (strlist_has(reasons, "all") || strlist_has(reasons, REASON))
        err = kube_send(services->client, &(KubeRequest){"POST", buf_text(&path), .json = event}, NULL);
    if (!error_is(err, ERR_CONFLICT) && !error_is(err, ERR_CANCELLED))
        log_warn("ApplicationSet %s/%s: " WARNING, ns, name);
}

/* Warns of those that *known, from the look before, has too. Returns whether the next look can wait. */
static bool look(const Services *services, json_t **known)
{
    json_auto_t *unexpanded = json_object();
    Listing listing = {services, unexpanded};
    const char *ns = services->options->app_namespaces.len > 0 ? NULL : kube_client_namespace(services->client);
    KubeInformerSpec spec = {APP_API_VERSION,    "ApplicationSet", "applicationsets", ns,
                             .on_event = on_set, .user = &listing};
    AUTO(error_drop) Error *err = kube_list(services->client, &spec);
    if (err)
        return err->kind == ERR_DENIED;
    const char *uid = NULL;
    json_t *set = NULL;
    json_object_foreach(unexpanded, uid, set) {
        const json_t *before = json_object_get(*known, uid);
        if (before && !doc_bool(before, "warned"))
            warn(services, uid, set);
        doc_set_take(set, "warned", json_boolean(before));
    }
    json_decref(*known);
    *known = json_incref(unexpanded);
    return listing.expanded > 0 && json_object_size(unexpanded) == 0;
}

void unexpanded_sets_look_out(const Services *services, const Ownership *ownership)
{
    int64_t resync_ms = services->options->resync_ms;
    int64_t period_ms = resync_ms > 0 ? MIN(resync_ms, LONGEST_PERIOD_MS) : LONGEST_PERIOD_MS;
    json_auto_t *known = NULL;
    for (bool at_rest = false; !error_discard(task_sleep(at_rest ? PERIODS_AT_REST * period_ms : period_ms));)
        at_rest = ownership_accepts(ownership, slot_of("applicationsets")) && look(services, &known);
}
