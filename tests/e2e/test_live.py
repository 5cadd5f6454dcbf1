"""The live index on the real API server."""

import json
import time

import pytest
from kube_client import connected_driver  # noqa: F401 (the `driver` fixture)

from lab import deployment, dig

TRACKING_ID = "argocd.argoproj.io/tracking-id"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
MANAGED_FIELDS = 1


def watch(lab, driver, settings=None, **cluster):
    driver("watch", cluster={"server": "lab"} | cluster, settings={"installationID": lab.id} | (settings or {}))


def marks(lab, instance):
    return {TRACKING_ID: f"{instance}:/Any:any/any", "argocd.argoproj.io/installation-id": lab.id}


def tracked(lab, name, instance, **fields):
    return {"metadata": {"name": name, "annotations": marks(lab, instance)}} | fields


def roots(driver, instance):
    return [root["name"] for root in driver("roots", instance=instance)]


def body(lab, driver, name, kind="ConfigMap", **options):
    return driver("get", kind=kind, namespace=lab.dest, name=name, **options)


def test_bodies_follow_ownership_and_are_fetched_in_bulk(lab, driver):
    for n in range(30):
        lab.create("configmaps", tracked(lab, f"c{n}", f"app{n}", data={"n": str(n)}))
    lab.patch("configmaps", "c1", {"metadata": {"annotations": {LAST_APPLIED: "{}"}}})
    driver("own", instances=["app0"])
    watch(lab, driver, namespaces=[lab.dest])
    assert driver("stats")["bodies"] == 1
    assert roots(driver, "app7") == ["c7"]

    gained = time.time()
    driver("own", instances=[f"app{n}" for n in range(30)])
    assert [body(lab, driver, f"c{n}")["data"] for n in range(30)] == [{"n": str(n)} for n in range(30)]
    assert body(lab, driver, "absent") is None
    assert "managedFields" not in body(lab, driver, "c1")["metadata"]
    assert body(lab, driver, "c1", flags=MANAGED_FIELDS) == lab.get("configmaps", "c1")
    # Without the last-applied annotation they were kept from the start.
    assert body(lab, driver, "c2", flags=MANAGED_FIELDS) == lab.get("configmaps", "c2")

    def reads():
        return [e.verb for e in lab.requests(gained) if e.resource == "configmaps" and e.verb != "watch"]

    assert lab.wait("the audit log", lambda: "get" in reads() and reads()) == ["list", "get"]

    lab.patch("configmaps", "c2", {"metadata": {"annotations": marks(lab, "app3")}})
    assert driver.hear("root", "c2", "app2")[:2] == [["root", "c2", "app3"], ["root", "c2", "app2"]]
    assert (roots(driver, "app2"), roots(driver, "app3")) == ([], ["c2", "c3"])
    assert driver("stats")["updates"] == 0
    driver("own", instances=["app3"])
    assert driver("stats")["bodies"] == 2


def test_bodies_past_the_limit_are_fetched_for_each_read(lab, driver):
    sizes = {"a": 50000, "b": 50000, "c": 50000, "small": 10}
    for name, size in sizes.items():
        lab.create("configmaps", tracked(lab, name, name, data={"v": "x" * size}))
    driver("own", instances=list(sizes))
    cluster = {"server": "lab", "namespaces": [lab.dest]}
    driver("watch", cluster=cluster, settings={"installationID": lab.id}, bodyLimit=160000)
    assert driver("stats")["bodies"] == 3

    listed = time.time()
    lab.patch("configmaps", "c", {"data": {"w": "new"}})
    driver.hear("root", "c", "c")
    assert driver("stats")["updates"] == 1
    for name in [*sizes, "c"]:
        assert body(lab, driver, name)["data"] == lab.get("configmaps", name)["data"]
    assert "createdAt" in driver("tree", instance="c")["nodes"][0]

    def reads():
        return [(e.verb, e.name) for e in lab.requests(listed) if e.resource == "configmaps" and e.verb != "watch"]

    assert lab.wait("the audit log", lambda: len(reads()) >= 2 and reads()) == [("get", "c")] * 2
    driver("own", instances=["c"])
    assert driver("stats")["bodies"] == 0
    body(lab, driver, "c")
    assert driver("stats")["bodies"] == 1


def test_a_tree_has_descendants_hosts_and_orphans(lab, driver):
    node = lab.unique("node")
    status = {"capacity": {"cpu": "4", "memory": "1Gi"}, "nodeInfo": {"architecture": "arm64"}}
    lab.api.create("/api/v1/nodes", {"metadata": {"name": node}, "status": status})
    try:
        web = json.loads(deployment("web", annotations=marks(lab, "app")))
        spec = web["spec"]["template"]["spec"]
        spec["nodeName"], spec["containers"][0]["resources"] = node, {"requests": {"cpu": "250m", "memory": "1Ki"}}
        lab.create("deployments", web)
        lab.create("pods", {"metadata": {"name": "neighbour"}, "spec": spec})
        watch(lab, driver)
        driver("own", instances=["app"])
        missing = {"version": "v1", "kind": "Secret", "namespace": lab.dest, "name": "missing"}

        def settled():
            tree = driver("tree", instance="app", orphans=lab.dest, also=[missing])
            health = [dig(node, "health.status") for node in tree["nodes"]]
            return health == ["Healthy", "Missing", "Healthy", "Healthy"] and "orphanedNodes" in tree and tree

        tree = lab.wait("a healthy tree", settled)
    finally:
        lab.api.delete(f"/api/v1/nodes/{node}")
    pod, _, root, replica_set = tree["nodes"]
    assert roots(driver, "app") == ["web"]
    assert pod["parentRefs"] == [
        {key: replica_set[key] for key in ("group", "version", "kind", "namespace", "name", "uid")}
    ]
    assert root["uid"] == replica_set["parentRefs"][0]["uid"] == lab.get("deployments", "web")["metadata"]["uid"]
    assert root["info"] == [{"name": "Revision", "value": "Rev:1"}]
    assert pod["images"] == [spec["containers"][0]["image"]]
    assert [(orphan["name"], orphan["images"]) for orphan in tree["orphanedNodes"]] == [("neighbour", pod["images"])]
    (host,) = tree["hosts"]
    assert (host["name"], host["systemInfo"]["architecture"]) == (node, "arm64")
    assert host["resourcesInfo"] == [
        {"resourceName": "cpu", "capacity": 4000, "requestedByApp": 250, "requestedByNeighbors": 250},
        {"resourceName": "memory", "capacity": 1000 << 30, "requestedByApp": 1024000, "requestedByNeighbors": 1024000},
    ]
    lab.patch("pods", pod["name"], {"metadata": {"labels": {"a": "b"}}})
    driver.hear("descendant", pod["name"], "app")
    for pod in lab.items("pods"):
        lab.api.delete(lab.path("pods", pod["metadata"]["name"]) + "?gracePeriodSeconds=0")


def test_kinds_come_and_go_with_their_definitions(lab, driver):
    driver("own", instances=["app"])
    watch(lab, driver)
    group = lab.unique("example") + ".test"
    schema = {"openAPIV3Schema": {"type": "object"}}
    versions = [{"name": name, "served": True, "storage": name == "v1", "schema": schema} for name in ("v1", "v1beta1")]
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": versions,
    }
    lab.create("customresourcedefinitions", {"metadata": {"name": f"widgets.{group}"}, "spec": spec})
    widgets = f"/apis/{group}/v1/namespaces/{lab.dest}/widgets"
    lab.wait("the kind", lambda: lab.api.get(widgets))
    lab.api.create(widgets, tracked(lab, "w", "app", apiVersion=f"{group}/v1", kind="Widget"))
    driver.hear("root", "w", "app")
    for version, expected in [(None, "v1"), ("v1beta1", "v1beta1"), ("v1beta1", "v1beta1"), ("v9", "v1")]:
        assert body(lab, driver, "w", "Widget", group=group, version=version)["apiVersion"] == f"{group}/{expected}"

    lab.delete("customresourcedefinitions", f"widgets.{group}")
    lab.wait("the kind to go", lambda: driver.failure("discover", group=group, kind="Widget"))
    lab.wait("a complete view", lambda: not driver.failure("complete", group=group, kind="Widget"))
    assert roots(driver, "app") == []


def test_new_settings_rebuild_the_index(lab, driver):
    lab.create("configmaps", tracked(lab, "by-annotation", "app"))
    for resource in ("configmaps", "secrets"):
        lab.create(resource, {"metadata": {"name": f"labelled-{resource}", "labels": {"team/app": "app"}}})
    watch(lab, driver, namespaces=[lab.dest])
    assert roots(driver, "app") == ["by-annotation"]
    by_label = {"application.resourceTrackingMethod": "label", "application.instanceLabelKey": "team/app"}
    watch(lab, driver, by_label | {"resource.exclusions": "[{kinds: [Secret]}]"})
    assert roots(driver, "app") == ["labelled-configmaps"]
    assert body(lab, driver, "labelled-secrets", "Secret")["kind"] == "Secret"


@pytest.mark.parametrize("mode", ["normal", "strict"])
def test_a_forbidden_kind_blocks_pruning_unless_rbac_is_respected(lab, driver, mode):
    token = lab.service_account("limited")
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]}
    lab.create("roles", {"metadata": {"name": "read"}, "rules": [rule]})
    subject = {"kind": "ServiceAccount", "name": "limited", "namespace": lab.ns}
    binding = {"metadata": {"name": "read"}, "roleRef": {"kind": "Role", "name": "read"}, "subjects": [subject]}
    lab.create("rolebindings", binding)
    lab.create("configmaps", tracked(lab, "a", "app"))
    driver("connect", kubeconfig=lab.env_for(token=token)["KUBECONFIG"])
    watch(lab, driver, namespaces=[lab.dest])
    assert "resource.respectRBAC" in str(driver.failure("complete"))
    watch(lab, driver, {"resource.respectRBAC": mode})
    lab.wait("a complete view", lambda: not driver.failure("complete"))
    assert roots(driver, "app") == ["a"]
    assert driver.failure("get", kind="Secret", namespace=lab.dest, name="a").kind == "denied"
