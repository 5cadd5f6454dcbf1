"""`flotilla explain` for each kind of waiting, and `flotilla diff`."""

import base64
import http.server
import json
import threading
import urllib.error
import urllib.parse

import pytest

from lab import FLOTILLA, config_map, deployment, job, manifest
from lab.cmp import Journal
from lab.fleet import Fleet, wait_until_shared
from lab.process import http_get

WAVE, HOOK = "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/hook"


def explain(lab, name, **options):
    return json.loads(lab.flotilla("explain", name, "-o", "json", **options).stdout)


def wait_explained(lab, name, kind, *parts):
    seen = {}

    def check():
        seen.update(explain(lab, name))
        return seen["waitingFor"] == kind and all(part in seen["explanation"] for part in parts)

    try:
        lab.wait(kind, check, 60)
    except TimeoutError:
        pytest.fail(f"expected {kind} with {parts}, got {seen}")
    return seen


def start_up(lab, spec):
    lab.up("--plugin-dir", lab.plugin_dir("slow", spec), "--parallelismlimit", 1)
    return "the parallelism limit"


def start_roles(lab, spec, sidecar_limit=1, repo_server_limit=0):
    lab.cmp_server(FLOTILLA, "slow", spec, "--parallelismlimit", sidecar_limit)
    lab.repo_server(FLOTILLA, "--parallelismlimit", repo_server_limit)
    lab.controller(FLOTILLA)
    return "the parallelism limit"


def start_roles_limited_by_repo_server(lab, spec):
    start_roles(lab, spec, 0, 1)
    return "the repo-server's parallelism limit"


@pytest.mark.parametrize("start", [start_up, start_roles, start_roles_limited_by_repo_server])
@pytest.mark.steady_apis
def test_the_place_in_a_plugins_queue(lab, start):
    journal, repo, names = Journal(lab.dir), lab.repo(), ["w", "x", "y", "z"]
    repo.commit({f"{name}/input.txt": name for name in names})
    limit = start(lab, journal.plugin())
    for name, place in zip(names, ["which is rendering it", "first", "second", "third"], strict=True):
        lab.app(name, repo, name, source={"plugin": {"name": "slow"}})
        wait_explained(lab, name, "plugin", place)
    first_line = lab.flotilla("explain", "z").stdout.splitlines()[0]
    assert first_line == f"z is third in the queue of plugin slow, held back by {limit}."
    journal.release("w")
    wait_explained(lab, "z", "plugin", "second")
    journal.release()
    assert wait_explained(lab, "z", "nothing")["lastRender"]["type"] == "Plugin"
    assert journal.started() == names


def test_waves_hooks_windows_retries_and_people(lab):
    repo = lab.repo()
    repo.commit(
        {
            "waves/first.yaml": config_map("first", {WAVE: "1"}),
            "waves/db.yaml": deployment("db", {WAVE: "2"}, fate="wait"),
            "waves/last.yaml": config_map("last", {WAVE: "3"}),
            "hook/job.yaml": job("migrate", {HOOK: "PreSync"}, fate="wait"),
            "hook/a.yaml": config_map("after-hook"),
            "window/a.yaml": config_map("window"),
            "retry/a.yaml": config_map("Not_A_Name"),
            "manual/a.yaml": config_map("manual"),
            "slow/a.yaml": deployment("slow", fate="wait"),
            "broken/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: [",
            "fine/a.yaml": config_map("fine", v=1),
        }
    )
    lab.project(
        "frozen", syncWindows=[{"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"]}]
    )
    for name in ("waves", "hook", "slow", "broken", "fine"):
        lab.app(name, repo, name)
    lab.app("window", repo, "window", project="frozen")
    lab.app("manual", repo, "manual", automated=False)
    patient = {"automated": {}, "retry": {"limit": 3, "backoff": {"duration": "1h", "maxDuration": "1h"}}}
    lab.app("retry", repo, "retry", syncPolicy=patient)
    wait_explained(lab, "fine", "shard", "none is running")
    lab.up("--sync-wave-delay", 0)

    wait_explained(lab, "waves", "wave", "waves waits for wave 2's Deployment db to become healthy")
    wait_explained(lab, "hook", "hook", "hook waits for PreSync hook Job migrate to finish")
    wait_explained(lab, "window", "window", "Project frozen, which allows no sync in the next 24 hours")
    wait_explained(lab, "retry", "retry", "waits for retry 1 of 3 at 2", "Not_A_Name")
    wait_explained(lab, "manual", "person", "waits for a manual sync: automated sync is off")
    wait_explained(lab, "slow", "health", "Deployment slow, which is Progressing")
    wait_explained(lab, "broken", "error", "a.yaml")
    lab.sync("window")
    lab.wait("a blocked sync", lambda: "window" in lab.status("window", "operationState.message", ""))
    wait_explained(lab, "window", "window", "Project frozen")

    assert wait_explained(lab, "fine", "nothing")["lastRender"]["reason"] == "not in the cache"
    for files in ({"fine/a.yaml": config_map("fine", v=2)}, {"unrelated.txt": "1"}):
        revision = repo.commit(files)
        lab.refresh("fine")
        lab.wait_settled("fine", revision)
        assert explain(lab, "fine")["lastRender"]["reason"] in ("fine changed", "fine/a.yaml changed")
    lab.refresh("fine", "hard")
    lab.wait("a hard refresh", lambda: lab.flotilla("explain", "fine").stdout.endswith(": hard refresh.\n"))

    rows = {line.split()[0]: line for line in lab.flotilla("status", "--unsettled").stdout.splitlines() if line}
    assert "fine" not in rows and "syncing: waiting for healthy state" in rows["waves"] and "error: " in rows["broken"]


def test_a_handover(lab):
    fleet = Fleet(lab, 12)
    a, b = fleet.start("a"), fleet.start("b", lease="8s")
    name = wait_until_shared(lab, a, b)["b"][0]
    assert wait_explained(lab, name, "nothing")["shard"] == "b"
    b.kill()
    wait_explained(lab, name, "handover", "shard b is down")
    lab.wait("shard a to have it", lambda: explain(lab, name).get("shard") == "a")
    wait_explained(lab, name, "nothing")


def test_diff_shows_changes_hides_secrets_and_writes_nothing(lab):
    repo = lab.repo()

    def secret(password):
        return manifest("v1", "Secret", "login", stringData={"password": password, "user": "same-user"})

    files = {"app/a.yaml": config_map("a", colour="red", size=1), "app/s.yaml": secret("old-password")}
    repo.commit(files | {"app/old.yaml": config_map("old"), "app/same.yaml": config_map("same")})
    lab.app("app", repo, "app", automated=False)
    lab.app("lost", repo, "nowhere", automated=False)
    lab.app("orphan", repo, "app", project="absent")
    assert "no shard is running" in lab.flotilla("diff", "app", check=False).stderr
    shard = lab.up()
    lab.sync("app")
    lab.wait_settled("app")
    assert lab.flotilla("diff", "app", "--exit-code").stdout == ""

    changes = {"app/a.yaml": config_map("a", colour="blue", size=1), "app/s.yaml": secret("new-password")}
    revision = repo.commit(changes | {"app/old.yaml": None, "app/new.yaml": config_map("new", text="\x1b[2J")})
    lab.refresh("app")
    lab.wait("OutOfSync", lambda: lab.status("app", "sync.revision") == revision)
    version = lab.get("applications", "app")["metadata"]["resourceVersion"]
    text = lab.flotilla("diff", "app").stdout
    assert f"--- live/ConfigMap/{lab.dest}/a\n+++ desired/ConfigMap/{lab.dest}/a\n@@ " in text
    assert "-  colour: red\n+  colour: blue\n   size:" in text and "\x1b" not in text
    report = lab.flotilla("diff", "app", "-o", "json", "--exit-code", check=False)
    preview = json.loads(report.stdout)
    assert (report.returncode, preview["revisions"]) == (1, [revision])
    actions = {change["name"]: change["action"] for change in preview["resources"]}
    assert actions == {"a": "update", "login": "update", "new": "create", "old": "prune"}
    changed = [line for line in preview["resources"][-1]["diff"].splitlines() if line[0] in "+-"]
    assert [line.split(":")[0] for line in changed] == ["-  password", "+  password"]
    for value in ("old-password", "new-password", "same-user"):
        assert value not in text + report.stdout and base64.b64encode(value.encode()).decode() not in text
    assert lab.get("applications", "app")["metadata"]["resourceVersion"] == version

    for name, cause in (("lost", "nowhere"), ("orphan", "absent")):
        failed = lab.flotilla("diff", name, check=False)
        assert (failed.returncode, failed.stdout) == (1, "") and cause in failed.stderr

    # The metrics port is open to all, so it tells nothing to a caller who cannot read the Lease.
    time = lab.get("leases", "flotilla-shard-up")["spec"]["renewTime"]
    for route in ("diff", "explain"):
        for proof in ("", "0" * 64):
            query = urllib.parse.urlencode({"application": f"{lab.ns}/app", "time": time, "proof": proof})
            with pytest.raises(urllib.error.HTTPError, match="403"):
                http_get(shard.metrics_port, f"/inspect/v1/{route}?{query}")


def test_a_shard_in_a_pod_is_asked_through_the_api_server(lab):
    """An API server will not proxy to loopback, so a front stands in for that one route."""
    Fleet(lab, 1)
    shard = lab.up(env={"KUBERNETES_SERVICE_HOST": "127.0.0.1", "POD_NAME": "controller-0"})
    lab.wait_settled("app-0")
    route, proxied = f"/api/v1/namespaces/{lab.ns}/pods/controller-0:{shard.metrics_port}/proxy", []

    class Front(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith(route):
                proxied.append(self.path)
                body = http_get(shard.metrics_port, self.path.removeprefix(route))
            else:
                body = json.dumps(lab.api.get(self.path))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Front) as front:
        threading.Thread(target=front.serve_forever, daemon=True).start()
        flags = ["--server", f"http://127.0.0.1:{front.server_port}"]
        try:
            assert "last had it rendered" in lab.flotilla("explain", "app-0", *flags).stdout
        finally:
            front.shutdown()
    assert len(proxied) == 1

    # The real one knows no such Pod. Within the Pod the shard is then asked directly.
    assert "lastRender" in explain(lab, "app-0")
    assert any(event.resource == "pods" and event.name.startswith("controller-0") for event in lab.requests())


def test_another_namespace_and_a_reader_who_may_not_see_the_leases(lab):
    repo, team = lab.repo(), lab.namespace("team")
    repo.commit({"app/a.yaml": config_map("a")})
    lab.project("team", sourceNamespaces=[team])
    lab.app("app", repo, "app", project="team", automated=False)
    spec = lab.get("applications", "app")["spec"]
    body = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "theirs"}, "spec": spec}
    lab.create("applications", body, team)
    lab.up("--application-namespaces", team)
    assert "lastRender" in wait_explained(lab, f"{team}/theirs", "person")
    assert "+kind: ConfigMap" in lab.flotilla("diff", f"{team}/theirs").stdout
    names = lab.flotilla("status", "-o", "name", "--application-namespaces", team).stdout
    assert names.split() == ["app", f"{team}/theirs"]

    wait_explained(lab, "app", "person")
    rule = {"apiGroups": ["argoproj.io"], "resources": ["applications"], "verbs": ["get", "list"]}
    lab.create("clusterroles", {"metadata": {"name": lab.unique("reader")}, "rules": [rule]})
    reader = lab.env_for(token=lab.service_account("reader", lab.unique("reader")))
    lab.wait("the Role", lambda: "The shards are not known" in lab.flotilla("status", env=reader, check=False).stdout)
    partial = explain(lab, "app", env=reader)
    assert partial["waitingFor"] == "person" and "leases" in partial["incomplete"] and "lastRender" not in partial
    refused = lab.flotilla("diff", "app", env=reader, check=False)
    assert (refused.returncode, refused.stdout) == (1, "") and "forbidden" in refused.stderr
