"""deploy/argo-helm with the official chart, of which ARGO_HELM names a checkout, installed by the manual's commands."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml
from test_deploy import (  # noqa: F401
    Fleet,
    assert_nothing_was_refused,
    assert_restricted,
    image,
    objects,
    plugin_file,
    start_shard,
)

from lab import ROOT, config_map, dig
from lab.installation import IN_CLUSTER
from lab.manual import script
from lab.site import IMAGE, REGISTRY, Pod

CHECKOUT = os.environ.get("ARGO_HELM")
CONTROLLER, REPO_SERVER = "argocd-application-controller", "argocd-repo-server"
needs_chart = pytest.mark.skipif(not CHECKOUT, reason="needs ARGO_HELM, a checkout of argoproj/argo-helm")


def values(swap):
    return (ROOT / f"deploy/argo-helm/{swap}.yaml").read_text().replace("registry.example", REGISTRY)


def copy_chart(folder):
    """Less its one dependency, which is off by default and would have to be downloaded."""
    chart = shutil.copytree(Path(CHECKOUT) / "charts/argo-cd", folder / "argo/argo-cd")
    about = yaml.safe_load((chart / "Chart.yaml").read_text())
    (chart / "Chart.yaml").write_text(json.dumps(about | {"dependencies": []}))
    (chart / "Chart.lock").unlink(missing_ok=True)
    return chart


def test_all_is_the_other_swaps_together():
    controller, repo_server = (yaml.safe_load(values(swap)) for swap in ("controller", "repo-server"))
    assert yaml.safe_load(values("all")) == controller | {"repoServer": {"image": repo_server["repoServer"]["image"]}}
    assert ":".join(controller["controller"]["image"].values()) == IMAGE
    assert controller["controller"]["image"] == repo_server["repoServer"]["image"]


@needs_chart
@pytest.mark.parametrize(
    ("swap", "swapped"),
    [
        ("sidecars", {"sidecar"}),
        ("repo-server", {"repo-server"}),
        ("controller", {"application-controller"}),
        ("all", {"sidecar", "repo-server", "application-controller"}),
    ],
)
def test_a_values_file_swaps_its_role_alone(site, swap, swapped):
    text = site.run(
        "helm", "template", "argocd", copy_chart(site.dir), "-n", "default", "-f", "-", stdin=values(swap)
    ).stdout
    site.run("kubectl", "create", "--dry-run=server", "-f", "-", stdin=text)
    made = objects(text)
    pods = [dig(item, "spec.template.spec", {}) for item in made.values()]
    images = {container["name"]: container["image"] for pod in pods for container in pod.get("containers", [])}
    images["sidecar"] = dig(made["Deployment", REPO_SERVER], "spec.template.spec.initContainers")[-1]["image"]
    assert {name for name, used in images.items() if used == IMAGE} == swapped
    assert swap != "repo-server" or images["sidecar"] == images["server"]


@needs_chart
def test_every_role_is_swapped_into_a_namespaced_release_and_out_again(site, image):  # noqa: F811
    copy_chart(site.dir)
    mounts = {"var-files": "/var/run/argocd", "plugins": "/home/argocd/cmp-server/plugins", "local-tmp": "/tmp"}
    mounts["local"] = "/home/argocd/cmp-server/config"
    sidecar = {"name": "local", "image": "plugin.example/local:1", "command": ["/var/run/argocd/argocd-cmp-server"]}
    sidecar["volumeMounts"] = [{"name": name, "mountPath": path} for name, path in mounts.items()]
    volumes = [{"name": "local", "configMap": {"name": "local"}}, {"name": "local-tmp", "emptyDir": {}}]
    own = {
        "createClusterRoles": False,
        "redisSecretInit": {"enabled": False},  # a hook, for which no Pod would come
        "repoServer": {"extraContainers": [sidecar], "volumes": volumes},
    }
    (site.dir / "my-values.yaml").write_text(json.dumps(own))
    for name in ("argocd", "shop"):
        site.create("namespaces", "", {"metadata": {"name": name}})
    plugin = plugin_file("local", {"generate": {"command": ["cat", "a.yaml"]}})
    site.create("configmaps", "argocd", {"metadata": {"name": "local"}, "data": {"plugin.yaml": plugin}})
    cluster = {"name": "in-cluster", "labels": {"argocd.argoproj.io/secret-type": "cluster"}}
    site.create("secrets", "argocd", {"metadata": cluster, "stringData": {"server": IN_CLUSTER, "namespaces": "shop"}})
    site.env["CHART_VERSION"] = ""
    site.shell(f"""
        helm install argocd argo/argo-cd -n argocd -f my-values.yaml
        kubectl -n shop create rolebinding argocd --clusterrole cluster-admin --serviceaccount argocd:{CONTROLLER}
    """)

    def workloads():
        return [
            site.get(kind, "argocd", name)["spec"]
            for kind, name in (("statefulsets", CONTROLLER), ("deployments", REPO_SERVER))
        ]

    before = workloads()
    site.shell(script("docs/migrating.md", "deploy/argo-helm/all.yaml"))
    fleet = Fleet(site, "argocd")
    fleet.repo.commit({"local/a.yaml": config_map("local")})
    repo_server = Pod(site, image, "deployments", "argocd", REPO_SERVER)
    repo_server.start("repo-server")
    repo_server.start("local")
    repo_server.wait_for_socket("local")
    fleet.app("local", plugin={"name": "local"})
    controller = Pod(site, image, "statefulsets", "argocd", CONTROLLER)
    start_shard(controller, "application-controller", repo_server, f"{REPO_SERVER}:8081")
    fleet.live_and_let_die("local", "local")
    assert_restricted(site, controller)
    assert_nothing_was_refused(site)

    site.shell(script("docs/migrating.md", "# the way back with Helm"))
    assert workloads() == before
