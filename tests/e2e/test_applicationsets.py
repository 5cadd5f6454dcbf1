"""docs/applicationsets.md: the warning, and Argo CD's ApplicationSet controller beside a standalone Flotilla."""

import pytest

from lab import FLOTILLA, SHARED, config_map, free_port, tool, wait_for
from lab.api import resource_path
from lab.fleet import Fleet, wait_until_shared
from lab.manual import script
from lab.site import Pod

PAGE = "docs/applicationsets.md"
WARNING = "No controller is expanding this ApplicationSet"


def test_one_warning_from_all_shards_and_none_for_a_set_that_is_expanded(lab):
    def lists():
        return [event for event in lab.requests() if event.resource == "applicationsets"]

    def add(name):
        template = {"metadata": {}, "spec": {"project": "default", "destination": {}}}
        body = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": name}}
        return lab.create("applicationsets", body | {"spec": {"generators": [], "template": template}}, lab.ns)

    add("idle")
    add("expanded")
    status = {"status": {"conditions": [{"type": "ResourcesUpToDate", "status": "True", "reason": "", "message": ""}]}}
    path = lab.path("applicationsets", "expanded", lab.ns)
    # Only Argo CD's own CRD has the subresource.
    lab.api.merge(f"{path}/status" if lab.api.get(f"{path}/status") else path, status)
    fleet = Fleet(lab, 0)
    first = fleet.start("a", "--app-resync", 1)
    first.wait_for_log(f"ApplicationSet {lab.ns}/idle: {WARNING}")
    second = fleet.start("b", "--app-resync", 1)
    first.stop()
    wait_until_shared(lab, second)
    lab.wait("three looks by the next shard", lambda: sum(event.shard == "b" for event in lists()) >= 3)
    assert (first.output() + second.output()).count(WARNING) == 1
    (event,) = (event for event in lab.items("events", lab.ns) if event["reason"] == "NotExpanded")
    assert (event["type"], event["involvedObject"]["name"]) == ("Warning", "idle")


def test_without_the_right_to_list_them_nothing_is_said(lab):
    rules = [
        {"apiGroups": ["", "coordination.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["argoproj.io"], "resources": ["applications", "appprojects"], "verbs": ["*"]},
    ]
    lab.create("clusterroles", {"metadata": {"name": lab.unique("older")}, "rules": rules})
    token = lab.service_account("older", lab.unique("older"))
    env = lab.env_for(token=token)
    lab.wait("the Role", lambda: lab.run("kubectl", "get", "applications", env=env, check=False).returncode == 0)
    shard = lab.up("--app-resync", 1, env=env)
    lab.wait("a refusal", lambda: any(e.resource == "applicationsets" and e.code == 403 for e in lab.requests()))
    assert shard.stop() == 0 and "applicationset" not in shard.output().lower()


@pytest.mark.shared
def test_the_page(site):
    def env_of(pod):
        account = resource_path("serviceaccounts", "flotilla", pod.spec["serviceAccountName"])
        token = site.api.create(f"{account}/token", {"spec": {}})["status"]["token"]
        site.server.write_kubeconfig(pod.dir / "kubeconfig", {"token": token}, "flotilla")
        return {"KUBECONFIG": str(pod.dir / "kubeconfig")}

    def pod_of(name):
        return Pod(site, None, "deployments", "flotilla", name)

    site.shell(script("docs/install.md", "apply -k my-flotilla"))
    project = {"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": {"name": "default"}}
    project["spec"] = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    wait_for("CRDs", lambda: site.get("applications", "flotilla") and site.get("appprojects", "flotilla"))
    site.create("appprojects", "flotilla", project)
    repo = site.repo()
    repo.commit({f"apps/{name}/a.yaml": config_map(name) for name in ("cart", "search")})
    site.repo_server(FLOTILLA)
    # There is no CRD for ApplicationSets yet.
    shard = site.controller(FLOTILLA, "--app-resync", 1, env=env_of(pod_of("flotilla-controller")))

    variables = {"APPLICATIONSET_CRD": str(SHARED / "argocd/install/applicationset-crd.yaml"), "REPO_URL": repo.url}
    variables["ARGOCD_IMAGE"] = "registry.example:5000/argocd:v3.4.3"
    site.shell(script(PAGE, "my-applicationset") + script(PAGE, "argocd-secret"), variables)
    wait_for("the CRD", lambda: site.get("applicationsets", "flotilla"))
    site.shell(script(PAGE, "kind: ApplicationSet"), variables)
    shard.wait_for_log(WARNING)

    pod, repo_server = pod_of("applicationset-controller"), pod_of("flotilla-repo-server")
    repo_server.ports[8081] = site.repo_port
    container = pod.container("controller")
    assert container["image"] == variables["ARGOCD_IMAGE"]
    program, flag = container["args"]
    name, _, address = flag.partition("=")
    ports = [f"--{kind}-addr=127.0.0.1:{free_port()}" for kind in ("metrics", "probe", "webhook")]
    argv = [tool("argocd"), f"{name}={pod.route(address, repo_server)}", *ports]
    stock = site.start("applicationset", argv, env_of(pod) | {"ARGOCD_BINARY_NAME": program})
    stock.wait_until(lambda: all(site.get("configmaps", "default", name) for name in ("cart", "search")))
    stock.wait_until(lambda: site.get("applicationsets", "flotilla", "apps").get("status", {}).get("conditions"))
    assert "forbidden" not in stock.output()
    assert [
        line for line in shard.output().splitlines() if "applicationset" in line.lower() and WARNING not in line
    ] == []
