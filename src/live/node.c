#include "live/node.h"

#include <inttypes.h>
#include <strings.h>

#include "base/doc.h"
#include "health/health.h"
#include "live/outline.h"

#define GATEWAY_GROUP "gateway.networking.k8s.io"

static void append(json_t *node, const char *path, json_t *item)
{
    if (!doc_get(node, path))
        doc_set_take(node, path, json_array());
    json_array_append_new(doc_get(node, path), item);
}

static void append_once(json_t *node, const char *path, json_t *item)
{
    DOC_EACH(other, doc_get(node, path)) {
        if (json_equal(other, item)) {
            json_decref(item);
            return;
        }
    }
    append(node, path, item);
}

void node_add_info(json_t *node, const char *name, const char *value)
{
    json_t *item = json_object();
    doc_set_str(item, "name", name);
    doc_set_nonempty(item, "value", value);
    append(node, "info", item);
}

static void add_revision(json_t *node, const json_t *object)
{
    const char *text = doc_annotation(object, "deployment.kubernetes.io/revision");
    if (!text)
        text = doc_annotation(object, "rollout.argoproj.io/revision");
    int64_t revision = text ? 0 : doc_int(object, "revision");
    if ((text && !str_to_int(str_of(text), &revision)) || revision <= 0)
        return;
    AUTO_FREE char *value = text_printf("Rev:%" PRId64, revision);
    node_add_info(node, "Revision", value);
}

/* The UI makes links of these, so any other scheme is left out. */
static void add_links(json_t *node, const json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach(doc_get(object, "metadata.annotations"), key, value) {
        const char *link = doc_str(value, ""), *bar = strchr(link, '|'), *url = bar ? bar + 1 : link;
        bool is_web = strncasecmp(url, "http://", strlen("http://")) == 0 ||
                      strncasecmp(url, "https://", strlen("https://")) == 0;
        if (text_starts(key, "link.argocd.argoproj.io/") && is_web)
            append(node, "networkingInfo.externalURLs", json_incref(value));
    }
}

static void add_balancers(json_t *node, const json_t *object)
{
    DOC_EACH(address, doc_get(object, "status.loadBalancer.ingress")) {
        const char *field = doc_get(address, "hostname") ? "hostname" : "ip";
        if (doc_get(address, field))
            append(node, "networkingInfo.ingress", json_pack("{sO}", field, doc_get(address, field)));
    }
}

static void add_service_target(json_t *node, const char *ns, const char *name)
{
    if (*name)
        append_once(node, "networkingInfo.targetRefs",
                    json_pack("{ss ss ss}", "kind", "Service", "namespace", ns, "name", name));
}

static void add_backend(json_t *node, const json_t *ingress, const json_t *backend)
{
    const char *name = doc_str(backend, doc_get(backend, "service") ? "service.name" : "serviceName");
    add_service_target(node, doc_str(ingress, "metadata.namespace"), name);
}

static bool hides_default_links(const json_t *object)
{
    bool hidden = false;
    str_to_bool(str_of(doc_annotation(object, "argocd.argoproj.io/ignore-default-links")), &hidden);
    return hidden;
}

static void add_ingress(json_t *node, const json_t *ingress)
{
    add_balancers(node, ingress);
    add_backend(node, ingress, doc_get(ingress, "spec.backend"));
    const json_t *balancer = json_array_get(doc_get(node, "networkingInfo.ingress"), 0);
    const char *fallback = doc_str(balancer, doc_get(balancer, "hostname") ? "hostname" : "ip"), *scheme = "http";
    DOC_EACH(tls, doc_get(ingress, "spec.tls"))
        scheme = doc_get(tls, "secretName") ? "https" : scheme;
    bool hidden = hides_default_links(ingress);
    DOC_EACH(rule, doc_get(ingress, "spec.rules")) {
        const char *host = *doc_str(rule, "host") ? doc_str(rule, "host") : fallback;
        DOC_EACH(route, doc_get(rule, "http.paths")) {
            add_backend(node, ingress, doc_get(route, "backend"));
            Str path = str_of(doc_str(route, "path"));
            path.len -= str_ends(path, "*");
            AUTO_FREE char *url = text_printf("%s://%s" STR_FMT, scheme, host, STR_ARG(path));
            if (*host && !hidden)
                append_once(node, "networkingInfo.externalURLs", doc_string(str_of(url)));
        }
    }
}

static void add_service(json_t *node, const json_t *service)
{
    if (!doc_is_empty(doc_get(service, "spec.selector")))
        doc_set_copy(node, "networkingInfo.targetLabels", doc_get(service, "spec.selector"));
    if (doc_is(service, "spec.type", "LoadBalancer"))
        add_balancers(node, service);
}

static void add_virtual_service(json_t *node, const json_t *service)
{
    DOC_EACH(rule, doc_get(service, "spec.http")) {
        DOC_EACH(route, doc_get(rule, "route")) {
            AUTO(strlist_drop) StrList parts = strlist_split(str_of(doc_str(route, "destination.host")), '.');
            if (parts.len > 0)
                add_service_target(node, parts.len > 1 ? parts.items[1] : doc_str(service, "metadata.namespace"),
                                   parts.items[0]);
        }
    }
}

static const char *text_or(const json_t *object, const char *path, const char *fallback)
{
    return *doc_str(object, path) ? doc_str(object, path) : fallback;
}

static void add_route_target(json_t *node, const json_t *route, const json_t *ref, const char *group, const char *kind)
{
    if (!*doc_str(ref, "name"))
        return;
    json_t *target = json_object();
    doc_set_nonempty(target, "group", text_or(ref, "group", group));
    doc_set_str(target, "kind", text_or(ref, "kind", kind));
    doc_set_nonempty(target, "namespace", text_or(ref, "namespace", doc_str(route, "metadata.namespace")));
    doc_set_str(target, "name", doc_str(ref, "name"));
    append_once(node, "networkingInfo.targetRefs", target);
}

static void add_route(json_t *node, const json_t *route)
{
    DOC_EACH(parent, doc_get(route, "spec.parentRefs"))
        add_route_target(node, route, parent, GATEWAY_GROUP, "Gateway");
    DOC_EACH(rule, doc_get(route, "spec.rules"))
        DOC_EACH(backend, doc_get(rule, "backendRefs"))
            add_route_target(node, route, backend, "", "Service");
}

static void add_listener_link(json_t *node, const json_t *listener, const char *host)
{
    bool secure = text_list_has("HTTPS,TLS", doc_str(listener, "protocol"));
    AUTO(buf_drop) Buf url = {0};
    buf_printf(&url, strchr(host, ':') ? "%s://[%s]" : "%s://%s", secure ? "https" : "http", host);
    if (doc_int(listener, "port") != (secure ? 443 : 80))
        buf_printf(&url, ":%" PRId64, doc_int(listener, "port"));
    append_once(node, "networkingInfo.externalURLs", doc_string(buf_view(&url)));
}

static void add_gateway(json_t *node, const json_t *gateway)
{
    DOC_EACH(address, doc_get(gateway, "status.addresses")) {
        const char *type = text_or(address, "type", "IPAddress");
        if (*doc_str(address, "value") && text_list_has("IPAddress,Hostname", type))
            append(node, "networkingInfo.ingress",
                   json_pack("{sO}", text_is(type, "Hostname") ? "hostname" : "ip", doc_get(address, "value")));
    }
    DOC_EACH(listener, hides_default_links(gateway) ? NULL : doc_get(gateway, "spec.listeners")) {
        const char *host = text_or(listener, "hostname", "*");
        if (!text_is(host, "*"))
            add_listener_link(node, listener, host);
        else
            DOC_EACH(address, doc_get(node, "networkingInfo.ingress"))
                add_listener_link(node, listener, text_or(address, "hostname", doc_str(address, "ip")));
    }
}

static void add_networking(json_t *node, const char *group, const json_t *object)
{
    static const struct {
        const char *group, *kinds;
        void (*add)(json_t *node, const json_t *object);
    } kinds[] = {
        {"", "Service", add_service},
        {"networking.k8s.io", "Ingress", add_ingress},
        {"extensions", "Ingress", add_ingress},
        {"networking.istio.io", "VirtualService", add_virtual_service},
        {GATEWAY_GROUP, "Gateway", add_gateway},
        {GATEWAY_GROUP, "HTTPRoute,GRPCRoute,TCPRoute,TLSRoute,UDPRoute", add_route},
    };
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (text_is(group, kinds[i].group) && text_list_has(kinds[i].kinds, doc_str(object, "kind"))) {
            doc_ensure(node, "networkingInfo");
            kinds[i].add(node, object);
        }
    }
    const json_t *selector = doc_get(object, "spec.workloadSelector.labels");
    if (selector && text_is(group, "networking.istio.io") && doc_is(object, "kind", "ServiceEntry"))
        doc_set_take(node, "networkingInfo",
                     json_pack("{sO s[{ss}]}", "targetLabels", selector, "targetRefs", "kind", "Pod"));
}

static void add_host(json_t *node, const Settings *settings, const json_t *object)
{
    doc_set_copy(node, "host.capacity", doc_get(object, "status.capacity"));
    doc_set_copy(node, "host.systemInfo", doc_get(object, "status.nodeInfo"));
    DOC_EACH(name, settings->allowed_node_labels) {
        const char *value = doc_label(object, json_string_value(name));
        if (value)
            json_object_set_new(doc_ensure(node, "host.labels"), json_string_value(name), json_string(value));
    }
}

/* In place of the health, until node_finish. */
#define UNJUDGED_TEXT "unjudged"

static void set_health(json_t *node, const Health *health)
{
    if (health->status == HEALTH_NONE)
        return;
    doc_set_str(node, "health.status", health_name(health->status));
    doc_set_nonempty(node, "health.message", health->message);
}

static void add_health(json_t *node, const Settings *settings, const json_t *object, Str text)
{
    AUTO(health_drop) Health health = health_glance(settings, object);
    if (health.postponed)
        doc_set_take(node, UNJUDGED_TEXT, doc_string(text));
    else
        set_health(node, &health);
}

void node_finish(json_t *node, const Settings *settings)
{
    if (!doc_get(node, UNJUDGED_TEXT))
        return;
    json_auto_t *object = doc_load(str_of(doc_str(node, UNJUDGED_TEXT)));
    AUTO(health_drop) Health health = health_assess(settings, object);
    doc_remove(node, UNJUDGED_TEXT);
    set_health(node, &health);
}

json_t *node_describe(const Settings *settings, Str text)
{
    json_t *node = json_object();
    json_auto_t *object = NULL;
    if (error_discard(outline_for_health(settings, text, &object)))
        return node;
    Str before_slash, version;
    bool grouped = str_cut(str_of(doc_str(object, "apiVersion")), '/', &before_slash, &version);
    AUTO_FREE char *group = str_dup(grouped ? before_slash : STR(""));

    doc_set_nonempty(node, "createdAt", doc_str(object, "metadata.creationTimestamp"));
    add_health(node, settings, object, text);
    add_revision(node, object);
    DOC_EACH(name, settings->custom_labels) {
        const char *value = doc_label(object, json_string_value(name));
        if (value)
            node_add_info(node, json_string_value(name), value);
    }
    add_links(node, object);
    add_networking(node, group, object);
    if (!grouped && doc_is(object, "kind", "Pod"))
        node_add_pod(node, object, text);
    if (!grouped && doc_is(object, "kind", "Node"))
        add_host(node, settings, object);
    const char *manager = doc_annotation(object, "argocd.argoproj.io/managed-by-url");
    if (manager && text_is(group, "argoproj.io") && doc_is(object, "kind", "Application"))
        node_add_info(node, "managed-by-url", manager);
    return node;
}
