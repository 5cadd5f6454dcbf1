"""Flotilla's roles among Argo CD's: the stock controller, API server, CLI and ApplicationSet controller."""

import json
import urllib.error

import pytest

from lab import ARGOCD, FLOTILLA, config_map, deployment, dig, free_port, job, manifest, tool
from lab.installation import IN_CLUSTER
from lab.process import http_get

HOOK = {"argocd.argoproj.io/hook": "PreSync"}
SERVICE = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
BACKEND = {"service": {"name": "web", "port": {"number": 80}}}
INGRESS = {
    "rules": [{"host": "web.example", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": BACKEND}]}}]
}
FLEET = {
    "plain/web.yaml": deployment("web"),
    "plain/service.yaml": manifest("v1", "Service", "web", spec=SERVICE),
    "plain/ingress.yaml": manifest(
        "networking.k8s.io/v1", "Ingress", "web", {"argocd.argoproj.io/ignore-healthcheck": "true"}, spec=INGRESS
    ),
    "plain/secret.yaml": manifest("v1", "Secret", "key", data={"key": "aHVudGVyMg=="}),
    "plain/hook.yaml": job("migrate", HOOK),
    "plain/fields.yaml": config_map("fields", a=1, b=2, c=3),
    "plain/first.yaml": config_map("first"),
    "plain/second.yaml": config_map("second"),
    "chart/Chart.yaml": "apiVersion: v2\nname: demo\nversion: 1.0.0\n",
    "chart/templates/map.yaml": config_map("{{ .Release.Name }}", version="{{ .Capabilities.KubeVersion.Minor }}"),
    "overlay/kustomization.yaml": "resources: [api.yaml]\nconfigMapGenerator: [{name: env, literals: [a=b]}]\n",
    "overlay/api.yaml": deployment("api"),
}
NO_WAVE_DELAY = {"ARGOCD_SYNC_WAVE_DELAY": "0"}
APPS = ("plain", "chart", "overlay")
KINDS = ("configmaps", "secrets", "services", "deployments", "jobs", "pods")


def api(server, path):
    return json.loads(http_get(server.port, f"/api/v1/{path}"))


def what_the_ui_shows(server, app):
    """Without resourceVersions, which neither engine follows closely, and managedFields, which Flotilla drops."""
    tree = api(server, f"applications/{app}/resource-tree")
    resources = api(server, f"applications/{app}/managed-resources")["items"]
    for node in tree["nodes"]:
        del node["resourceVersion"]
        node.get("images", []).sort()
    for resource in resources:
        resource.pop("resourceVersion", None)
        for state in ("targetState", "liveState", "normalizedLiveState", "predictedLiveState"):
            resource[state] = json.loads(resource[state])
            dig(resource[state], "metadata", {}).pop("managedFields", None)
    return {"tree": tree, "resources": resources}


def differences(expected, actual, path=""):
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        expected, actual = dict(enumerate(expected)), dict(enumerate(actual))
    if isinstance(expected, dict) and isinstance(actual, dict):
        keys = sorted(expected.keys() | actual.keys())
        return [line for key in keys for line in differences(expected.get(key), actual.get(key), f"{path}/{key}")]
    return [] if expected == actual else [f"{path}: Argo CD {expected!r:.300}, Flotilla {actual!r:.300}"]


def versions(lab):
    return {
        (kind, item["metadata"]["name"]): (item["metadata"]["uid"], item["metadata"]["resourceVersion"])
        for kind in KINDS
        for item in lab.items(kind)
    }


def refresh_all(lab):
    for app in APPS:
        lab.refresh(app)
    for app in APPS:
        lab.wait("a refresh", lambda app=app: not dig(lab.get("applications", app), "metadata.annotations"))


def start_engine(lab, engine):
    return [lab.repo_server(engine), lab.controller(engine, redis=True, env=NO_WAVE_DELAY)]


def swap(lab, running, engine):
    """Replace the controller and the repo-server, and check that the new ones touch nothing."""
    for process in reversed(running):
        process.stop() if process.under_test else process.kill()
    lab.run("redis-cli", "-p", lab.redis.port, "flushall")
    before = versions(lab)
    operations = {app: lab.get("applications", app)["status"]["operationState"] for app in APPS}
    running = start_engine(lab, engine)
    refresh_all(lab)
    refresh_all(lab)
    for app in APPS:
        found = lab.get("applications", app)
        assert (found.get("operation"), found["status"]["sync"]["status"]) == (None, "Synced")
        assert found["status"]["operationState"] == operations[app]
    assert versions(lab) == before
    return running


def commit_and_sync(lab, repo, files):
    revision = repo.commit(files)
    refresh_all(lab)
    lab.wait("the sync", lambda: lab.status("plain", "operationState.syncResult.revision") == revision)
    for app in APPS:
        lab.wait_settled(app, revision)
    lab.wait("its end", lambda: lab.status("plain", "operationState.phase") == "Succeeded")


def test_takeover_and_the_way_back_change_nothing(lab):
    repo = lab.repo()
    repo.commit(FLEET)
    for app in APPS:
        lab.app(app, repo, app)
    running = start_engine(lab, ARGOCD)
    server = lab.argocd_server()
    for app in APPS:
        lab.wait_settled(app)
    refresh_all(lab)
    expected = {app: what_the_ui_shows(server, app) for app in APPS}

    running = swap(lab, running, FLOTILLA)
    actual = {app: what_the_ui_shows(server, app) for app in APPS}
    commit_and_sync(lab, repo, {"plain/fields.yaml": config_map("fields", a=1, b=2), "plain/first.yaml": None})
    assert (lab.get("configmaps", "fields")["data"], lab.get("configmaps", "first")) == ({"a": "1", "b": "2"}, None)

    swap(lab, running, ARGOCD)
    commit_and_sync(lab, repo, {"plain/fields.yaml": config_map("fields", a=1), "plain/second.yaml": None})
    assert (lab.get("configmaps", "fields")["data"], lab.get("configmaps", "second")) == ({"a": "1"}, None)

    assert "aHVudGVyMg" not in json.dumps(actual)
    assert not (found := differences(expected, actual)), "\n".join(found)


@pytest.mark.parametrize(("controller", "repo_server"), [(ARGOCD, FLOTILLA), (FLOTILLA, ARGOCD)])
@pytest.mark.steady_apis
def test_a_mixed_pair_syncs_and_honours_generate_paths(lab, controller, repo_server):
    repo = lab.repo()
    repo.commit(FLEET | {"values/chart.yaml": "unused: true\n"})
    lab.secret("repo", {"url": repo.url, "type": "git"}, "repository")
    lab.app("plain", repo, "plain", metadata={"annotations": {"argocd.argoproj.io/manifest-generate-paths": "."}})
    lab.app("overlay", repo, "overlay", source={"kustomize": {"replicas": [{"name": "api", "count": 2}]}})
    at = {"repoURL": repo.url, "targetRevision": "main"}
    chart = at | {"path": "chart", "helm": {"valueFiles": ["$values/values/chart.yaml"], "valuesObject": {"a": 1}}}
    lab.app("chart", repo, "", sources=[chart, at | {"ref": "values"}])
    lab.patch("applications", "chart", {"spec": {"source": None}})
    lab.repo_server(repo_server)
    lab.controller(controller, env=NO_WAVE_DELAY)
    for app in APPS:
        lab.wait_settled(app)
    assert lab.get("deployments", "api")["spec"]["replicas"] == 2

    hook = lab.get("jobs", "migrate")["metadata"]["uid"]
    elsewhere = repo.commit({"README": "Nothing of plain's."})
    lab.refresh("plain")
    lab.wait_settled("plain", elsewhere)
    assert lab.get("jobs", "migrate")["metadata"]["uid"] == hook
    inside = repo.commit({"plain/fields.yaml": config_map("fields", a="new")})
    lab.refresh("plain")
    lab.wait_settled("plain", inside)
    assert lab.get("configmaps", "fields")["data"] == {"a": "new"}


def test_the_stock_cli_drives_flotilla(lab):
    repo = lab.repo()
    first = repo.commit(
        {"app/a.yaml": config_map("a", n=1), "app/b.yaml": config_map("b", n=1), "app/web.yaml": deployment("web")}
    )
    start_engine(lab, FLOTILLA)
    server = lab.argocd_server()

    def app(*args, check=True):
        return lab.run("argocd", "--server", f"127.0.0.1:{server.port}", "--plaintext", "app", *args, check=check)

    def values():
        return [dig(lab.get("configmaps", name), "data.n") for name in "ab"]

    app(
        "create", "demo", "--repo", repo.url, "--path", "app", "--dest-server", IN_CLUSTER, "--dest-namespace", lab.dest
    )
    assert "OutOfSync" in app("get", "demo", "--refresh").stdout
    assert app("list", "-o", "name").stdout.split() == [f"{lab.ns}/demo"]
    assert "name: web" in app("manifests", "demo").stdout
    app("sync", "demo", "--dry-run")
    assert values() == [None, None]
    app("sync", "demo", "--resource", ":ConfigMap:a")
    assert values() == ["1", None]
    app("sync", "demo")
    app("wait", "demo", "--health", "--sync", "--timeout", 60)
    assert "Deployment" in app("resources", "demo").stdout
    assert "Pod/web-" in app("get", "demo", "-o", "tree").stdout
    assert "uid:" in app("manifests", "demo", "--source", "live").stdout
    assert app("diff", "demo").stdout == ""

    second = repo.commit({"app/a.yaml": config_map("a", n=2), "app/b.yaml": None})
    for mode in (["--refresh"], ["--local", repo.path, "--server-side-generate"]):
        diff = app("diff", "demo", *mode, check=False)
        assert diff.returncode == 1, diff.stderr
        assert '>   "n": "2"' in diff.stdout
    app("sync", "demo", "--prune")
    assert values() == ["2", None]
    assert [revision[:7] in app("history", "demo").stdout for revision in (first, second)] == [True, True]
    app("rollback", "demo", 0)
    assert values() == ["1", "1"]

    repo.commit({"app/hook.yaml": job("stuck", HOOK, fate="wait")})
    app("sync", "demo", "--async")
    lab.wait("the hook", lambda: lab.get("jobs", "stuck") and lab.status("demo", "operationState.syncResult.resources"))
    app("terminate-op", "demo")
    lab.wait("the end of the operation", lambda: lab.status("demo", "operationState.phase") == "Failed")
    assert values() == ["1", "1"]

    lab.wait(
        "cluster info", lambda: dig(api(server, "clusters"), "items.0.info.connectionState.status") == "Successful"
    )
    app("delete", "demo", "--yes")
    lab.wait("the deletion", lambda: not lab.get("applications", "demo"))
    assert (values(), lab.get("deployments", "web")) == ([None, None], None)
    with pytest.raises(urllib.error.HTTPError):
        api(server, "applications/demo/resource-tree")


@pytest.mark.shared
def test_an_applicationset_with_git_generators_makes_its_applications(lab):
    repo = lab.repo()
    repo.commit(
        {"apps/a/x.yaml": config_map("a"), "apps/b/x.yaml": config_map("b"), "teams/c/team.json": '{"team": "c"}'}
    )
    at = {"repoURL": repo.url, "revision": "main"}
    generators = [
        {"git": at | {"directories": [{"path": "apps/*"}]}},
        {"git": at | {"files": [{"path": "teams/*/team.json"}]}},
    ]
    template = {
        "metadata": {"name": "{{path.basename}}"},
        "spec": {
            "project": "default",
            "source": {"repoURL": repo.url, "path": "{{path}}"},
            "destination": {"server": IN_CLUSTER, "namespace": lab.dest},
        },
    }
    lab.api.create(
        f"/apis/argoproj.io/v1alpha1/namespaces/{lab.ns}/applicationsets",
        json.loads(
            manifest(
                "argoproj.io/v1alpha1", "ApplicationSet", "set", spec={"generators": generators, "template": template}
            )
        ),
    )
    lab.repo_server(FLOTILLA)
    ports = [f"--{name}-addr=127.0.0.1:{free_port()}" for name in ("metrics", "probe", "webhook")]
    lab.start(
        "applicationset",
        [tool("argocd"), f"--argocd-repo-server=127.0.0.1:{lab.repo_port}", *ports],
        {"ARGOCD_BINARY_NAME": "argocd-applicationset-controller"},
    )
    lab.wait("three Applications", lambda: sorted(lab.apps) == ["a", "b", "c"])
