"""One Application for each kind of source, which every way to install must sync."""

from __future__ import annotations

from lab import Json, config_map, dig, manifest
from lab.api import resource_path

from .cluster import HOST, RUN
from .site import SOURCES, Site, workload

CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
    "chart/templates/map.yaml": config_map("{{ .Release.Name }}", made="{{ add 1 2 }}"),
}
FILES = CHART | {
    "directory/all.yaml": config_map("directory", made=3) + "---\n" + workload("web"),
    "kustomize/kustomization.yaml": "{configMapGenerator: [{name: kustomize, literals: [made=3]}],"
    " generatorOptions: {disableNameSuffixHash: true}}",
    "jsonnet/map.jsonnet": "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'jsonnet'},"
    " data: {made: '' + (1 + 2)}}",
}
PACKAGED = {"chart": "chart", "targetRevision": "1.0.0"}
KINDS: dict[str, Json] = {
    "directory": {},
    "kustomize": {},
    "jsonnet": {},
    "helm": {"path": "chart"},
    "helm-repository": PACKAGED | {"repoURL": f"http://{SOURCES}:8080"},
    "helm-registry": PACKAGED | {"repoURL": f"{SOURCES}:5000/charts"},
    "oci": {"repoURL": f"oci://{SOURCES}:5000/charts/chart", "path": ".", "targetRevision": "1.0.0"},
}


def publish(site: Site) -> None:
    site.repo.commit(FILES)
    site.run("helm", "package", site.repo.path / "chart", "--destination", RUN / "charts")
    site.run("helm", "repo", "index", RUN / "charts")
    site.run("helm", "push", "--plain-http", RUN / "charts/chart-1.0.0.tgz", f"oci://{HOST}:5000/charts")
    for kind, more in ("helm-registry", {"type": "helm", "enableOCI": "true"}), ("oci", {"type": "oci"}):
        metadata = {"name": kind, "labels": {"argocd.argoproj.io/secret-type": "repository"}}
        keys = {"url": KINDS[kind]["repoURL"], "insecureOCIForceHttp": "true"} | more
        site.api.create(resource_path("secrets", site.namespace), {"metadata": metadata, "stringData": keys})


def assert_syncs(site: Site, kind: str) -> None:
    site.app(kind, **KINDS[kind])
    site.wait_synced(kind)
    assert site.get("configmaps", kind)["data"] == {"made": "3"}
    if kind == "directory":
        assert dig(site.get("deployments", "web"), "status.readyReplicas") == 1


def assert_health_scripts_run(site: Site) -> None:
    """Without Argo CD's script for it, a Certificate that is not Ready would be Progressing."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "cert-manager.io",
        "scope": "Namespaced",
        "names": {"kind": "Certificate", "plural": "certificates"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    name = "certificates.cert-manager.io"
    site.kubectl(
        "create", "-f-", stdin=manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
    )
    site.kubectl("wait", "--for=condition=established", "--timeout=5m", f"crd/{name}")
    site.repo.commit(
        {"certificate/a.yaml": manifest("cert-manager.io/v1", "Certificate", "a", spec={"secretName": "a"})}
    )
    site.app("certificate")
    path = "/apis/cert-manager.io/v1/namespaces/shop/certificates/a"
    site.wait("the Certificate", lambda: site.api.get(path))
    site.api.merge(path, {"status": {"conditions": [{"type": "Ready", "status": "False", "message": "expired"}]}})
    site.wait("Degraded", lambda: site.status("certificate", "health.status") == "Degraded")
