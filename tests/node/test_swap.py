"""Flotilla swapped into a stock Argo CD and out again, in both of the ways that docs/migrating.md gives."""

import json
import re
import shutil

import pytest
import yaml

from lab import config_map, manifest
from lab.api import resource_path
from node import needs
from node.images import ARGOCD
from node.site import CONFINED, workload

MOUNTS = {
    "var-files": "/var/run/argocd",
    "plugins": "/home/argocd/cmp-server/plugins",
    "report": "/home/argocd/cmp-server/config",
    "report-tmp": "/tmp",
}
SIDECAR = {
    "name": "report",
    "image": ARGOCD,
    "command": ["/var/run/argocd/argocd-cmp-server"],
    "securityContext": CONFINED,
    "volumeMounts": [{"name": name, "mountPath": path} for name, path in MOUNTS.items()],
}
VOLUMES = [{"name": "report", "configMap": {"name": "report"}}, {"name": "report-tmp", "emptyDir": {}}]
# Argo CD takes longer to start on an emulated CPU than its probes allow.
PATIENT = {"timeoutSeconds": 60, "failureThreshold": 100}


def by_components(site, release):
    text = (needs.checkout("ARGOCD_SOURCE") / "manifests/core-install.yaml").read_text()
    text = re.sub(r"image: \S+/(argocd|redis):\S+", f"image: {ARGOCD}", text)
    folder = site.dir / "my-argocd"
    folder.mkdir()
    (folder / "argocd.yaml").write_text(text.replace("imagePullPolicy: Always", "imagePullPolicy: IfNotPresent"))
    shutil.copytree(release.deploy, site.dir / "deploy")
    pod = {"containers": [{"name": "argocd-repo-server", "livenessProbe": PATIENT}, SIDECAR], "volumes": VOLUMES}
    patches = [
        manifest("apps/v1", "Deployment", "argocd-repo-server", spec={"template": {"spec": pod}}),
        # argocd-server, which the core install lacks, would make this key.
        manifest("v1", "Secret", "argocd-secret", stringData={"server.secretkey": "test"}),
    ]

    def install(swapped):
        kustomization = {
            "namespace": "argocd",
            "resources": ["argocd.yaml"],
            "components": ["../deploy/components/all"] if swapped else [],
            "images": [{"name": "flotilla", "newName": release.repository}],
            "replicas": [{"name": "argocd-applicationset-controller", "count": 0}],
            "patches": [{"patch": patch} for patch in patches],
        }
        (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
        site.kubectl("apply", "--server-side", "--force-conflicts", "-k", folder)

    return install


def by_values(site, release):
    chart = shutil.copytree(needs.checkout("ARGO_HELM") / "charts/argo-cd", site.dir / "argo-cd")
    # Its one dependency is off by default, and would have to be downloaded.
    about = yaml.safe_load((chart / "Chart.yaml").read_text())
    (chart / "Chart.yaml").write_text(json.dumps(about | {"dependencies": []}))
    (chart / "Chart.lock").unlink(missing_ok=True)
    ours = site.dir / "flotilla.yaml"
    ours.write_text((release.deploy / "argo-helm/all.yaml").read_text().replace("registry.example", release.registry))
    image = dict(zip(("repository", "tag"), ARGOCD.split(":"), strict=True))
    own = {
        "global": {"image": image},
        "redis": {"image": image},
        "controller": {"readinessProbe": PATIENT},
        "repoServer": {
            "extraContainers": [SIDECAR],
            "volumes": VOLUMES,
            "livenessProbe": PATIENT,
            "readinessProbe": PATIENT,
        },
        "configs": {"secret": {"extra": {"server.secretkey": "test"}}},
        # No swap concerns these parts, and each would cost minutes of an emulated CPU.
        "server": {"replicas": 0},
        "applicationSet": {"replicas": 0},
        "dex": {"enabled": False},
        "notifications": {"enabled": False},
        "redisSecretInit": {"enabled": False},
    }
    site.kubectl("create", "secret", "generic", "argocd-redis", "--from-literal=auth=test")
    return lambda swapped: site.helm("argocd", chart, own, *(["-f", ours] if swapped else []))


@pytest.mark.parametrize(
    "way",
    [
        pytest.param(by_components, marks=pytest.mark.needs("ARGOCD_SOURCE")),
        pytest.param(by_values, marks=pytest.mark.needs("ARGO_HELM")),
    ],
)
def test_the_swap_and_the_way_back_touch_no_synced_object(new_site, release, way):
    site = new_site("argocd")
    spec = {"generate": {"command": ["cat", "report.txt"]}}
    plugin = manifest("argoproj.io/v1alpha1", "ConfigManagementPlugin", "report", spec=spec)
    site.kubectl("create", "-f-", stdin=config_map("report", **{"plugin.yaml": plugin}))
    install = way(site, release)
    service = manifest("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})
    secret = manifest("v1", "Secret", "web", stringData={"password": "a"})
    hook = config_map("hook", {"argocd.argoproj.io/hook": "PreSync"})
    site.repo.commit({"web/all.yaml": "---\n".join([workload("web"), service, secret, hook])})

    def take_over(swapped, turn):
        """Has the engine compare `web`, and sync a new commit through the plugin, and returns what it wrote."""
        before = len(site.audit.events())
        install(swapped)
        site.wait_rolled_out()
        (controller,), (repo_server,) = site.pods("application-controller"), site.pods("repo-server")
        parts = controller["spec"]["containers"] + repo_server["spec"]["initContainers"]
        parts += [c for c in repo_server["spec"]["containers"] if c["name"] != "report"]
        assert [c["image"] for c in parts] == [release.image if swapped else ARGOCD] * 3
        revision = site.repo.commit({"report/report.txt": config_map("report", turn=turn)})
        if turn == 1:
            site.app("web")
            site.app("report", plugin={"name": "report"})
        for name in "web", "report":
            # A first call may find the repo-server's Service, or the sidecar, not yet there.
            site.wait(name, lambda name=name: site.refresh(name, "hard") or compared(name, revision))
        site.wait("the commit", lambda: (site.get("configmaps", "report") or {}).get("data") == {"turn": str(turn)})
        site.wait_synced("web", "report")
        writes = [e for e in site.audit.events()[before:] if e.is_write and e.namespace == "shop"]
        assert {bool(e.shard) for e in writes} == {swapped}
        return {e.name for e in writes}

    def compared(name, revision):
        return site.status(name, "sync.revision") == revision and site.status(name, "sync.status") != "Unknown"

    def versions():
        synced = [("deployments", "web"), ("services", "web"), ("secrets", "web"), ("configmaps", "hook")]
        objects = [site.api.get(resource_path(kind, "shop", name)) for kind, name in synced] + site.items("pods")
        return [item["metadata"]["resourceVersion"] for item in objects]

    assert take_over(False, 1) >= {"web", "hook", "report"}
    before = versions()
    assert take_over(True, 2) == {"report"}
    assert site.restarts("application-controller") == site.restarts("repo-server") == 0
    assert take_over(False, 3) == {"report"}
    assert versions() == before
