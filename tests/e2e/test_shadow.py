"""What a shadow says of objects, fields and renders. test_beside_argocd.py has its verdicts."""

import json

import pytest

from lab import ARGOCD, FLOTILLA, config_map, deployment, free_port, manifest
from lab.process import http_get

SECRETS = ("ours-in-secret", "theirs-in-secret")


def judge(lab, name, revision, resources=()):
    """Write a status as Argo CD's controller would."""
    spec = lab.get("applications", name)["spec"]
    compared = {"source": spec["source"], "destination": spec["destination"]}
    sync = {"status": "OutOfSync", "revision": revision, "comparedTo": compared}
    lab.patch("applications", name, {"status": {"sync": sync, "health": {"status": "Healthy"}, "resources": resources}})


def test_objects_and_fields_are_named_even_where_the_verdicts_agree(lab):
    repo = lab.repo()
    web = deployment("web").replace('"name": "main"', '"name": "main", "resources": {"limits": {"cpu": "0.5"}}')
    revision = repo.commit({"app/a.yaml": config_map("a", colour="red"), "app/web.yaml": web})
    lab.app("app", repo, "app", automated=False)
    shard = lab.up()
    lab.sync("app")
    lab.wait_settled("app")
    shard.stop()
    lab.patch("configmaps", "a", {"data": {"colour": "blue"}})
    resources = [r | {"status": "Synced" if r["name"] == "a" else "OutOfSync"} for r in lab.status("app", "resources")]
    judge(lab, "app", revision, resources)
    lab.up("--shadow", name="shadow").wait_for_log(
        f"differs from Argo CD in objects: ConfigMap {lab.dest}/a (Flotilla OutOfSync, Argo CD Synced, "
        f"in data.colour), Deployment {lab.dest}/web (Flotilla Synced, Argo CD OutOfSync, "
        "perhaps in spec.template.spec.containers[name=main].resources.limits.cpu)"
    )


def plugin(replicas, password, extra):
    secret = manifest("v1", "Secret", "login", stringData={"password": password, "user": "me"})
    documents = "---\n".join([deployment("web", replicas=replicas), secret, config_map("same"), config_map(extra)])
    return {"generate": {"command": ["printf", "%s", documents]}}


@pytest.mark.shared
def test_renders_are_compared_with_those_of_the_stock_repo_server(lab):
    """Each side has its own edition of a plugin, which stands in for any reason to render differently."""
    repo, port = lab.repo(), free_port()
    chart = {"chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}"}
    revision = repo.commit(chart | {"chart/templates/a.yaml": config_map("a"), "plugged/input.txt": ""})
    lab.app("chart", repo, "chart")
    lab.app("plugged", repo, "plugged", source={"plugin": {"name": "tool"}})
    for name in ("chart", "plugged"):
        judge(lab, name, revision)
    sidecar = lab.cmp_server(FLOTILLA, "tool", plugin(2, SECRETS[1], "theirs"))
    ours = lab.dir / "ours"
    ours.mkdir()
    config = json.loads((lab.dir / "cmp-tool/plugin.yaml").read_text()) | {"spec": plugin(1, SECRETS[0], "ours")}
    (ours / "tool.json").write_text(json.dumps(config))
    stock = ["--compare-renders", "--repo-server", f"127.0.0.1:{lab.repo_port}"]
    assert "--shadow" in lab.flotilla("up", *stock, check=False).stderr
    lab.repo_server(ARGOCD)
    shadow = lab.up("--shadow", *stock, "--plugin-dir", ours, "--dashboard-address", f"127.0.0.1:{port}")

    shadow.wait_for_log(f'{lab.ns}/chart msg="shadow: renders the same as')
    shadow.wait_for_log(
        "manifests: Deployment web (spec.replicas), Secret login (data.password), "
        "ConfigMap ours (only from Flotilla), ConfigMap theirs (only from Argo CD)"
    )
    state = http_get(port, "/state.json")
    assert "manifests: Deployment web, Secret login, " in state and "replicas" not in state
    assert not [value for value in SECRETS if value in state + shadow.output()]

    # Only Argo CD's side fails now, and its error quotes what it could not read.
    sidecar.stop()
    script = lab.dir / "fail.sh"
    script.write_text(f"echo invalid map key: {SECRETS[1]} >&2; false")
    lab.cmp_server(ARGOCD, "tool", {"generate": {"command": ["sh", str(script)]}})
    judge(lab, "plugged", repo.commit({"plugged/input.txt": "2"}))
    shadow.wait_for_log("invalid map key: (not shown)")
    assert "manifests: Argo CD's repo-server gave none (" in shadow.output() and SECRETS[1] not in shadow.output()
