"""Under a small --memory-limit the controller slows down and says why, and gets the same results."""

import base64
import gzip
import json
import random
import subprocess

import pytest

from lab import FLOTILLA, config_map, deployment, dig, manifest, tool

LIMIT = ["--memory-limit", "16Mi"]  # a pass may take 8Mi alone, and passes together 4Mi
OBJECT_BYTES = 48 << 10
# Reserves so much that all other manifests are evicted.
FILLS_THE_BUDGET = 33


def bulk(app, objects, version=1, directory=None):
    def text(n):
        return base64.b64encode(random.Random(f"{app} {n} {version}").randbytes(OBJECT_BYTES * 3 // 4)).decode()

    return {f"{directory or app}/{n}.json": config_map(f"{app}-{n}", text=text(n)) for n in range(objects)}


def assert_live(lab, files):
    live = {item["metadata"]["name"]: item.get("data") for item in lab.items("configmaps")}
    for wanted in map(json.loads, files.values()):
        assert live[wanted["metadata"]["name"]] == wanted["data"]


def diffs_in_redis(lab, app):
    command = [tool("redis-cli"), "-p", str(lab.redis.port), "--raw", "get", f"app|managed-resources|{app}|1.8.3.gz"]
    value = subprocess.run(command, capture_output=True, check=True, env={}).stdout.removesuffix(b"\n")
    return json.loads(gzip.decompress(value)) if value else []


def refresh(lab, name):
    lab.refresh(name)
    lab.wait(f"a refresh of {name}", lambda: not dig(lab.get("applications", name), "metadata.annotations"))


def test_more_manifests_than_fit_are_synced_and_healed(lab):
    names = [f"app{n}" for n in range(3)]
    repo = lab.repo()
    files = {path: text for name in names for path, text in bulk(name, 6).items()}
    repo.commit(files | bulk("filler", FILLS_THE_BUDGET) | bulk("giant", 50))
    for name in ["giant", *names]:
        lab.app(name, repo, name)
    lab.repo_server(FLOTILLA)
    controller = lab.controller(FLOTILLA, *LIMIT, redis=True)
    for name in names:
        lab.wait_settled(name)
    assert_live(lab, files)

    message = lab.wait("a condition", lambda: lab.conditions("giant").get("ComparisonError"))
    assert "too large for the controller's memory limit of 16Mi: split the Application, or raise" in message
    assert lab.status("giant", "sync.status") == "Unknown"
    assert lab.get("configmaps", "giant-0") is None

    lab.app("filler", repo, "filler", automated=False)
    lab.wait("the filler compared", lambda: lab.status("filler", "sync.status") == "OutOfSync")
    assert controller.metric("flotilla_manifest_evictions_total") > 0
    controller.wait_for_log("filler msg=\"Argo CD's UI cannot show its diffs")
    assert diffs_in_redis(lab, "filler") == []

    lab.patch("configmaps", "app1-0", {"data": {"text": "edited"}})
    lab.wait("the edit undone", lambda: lab.get("configmaps", "app1-0")["data"]["text"] != "edited")
    files |= bulk("app2", 6, version=2) | bulk("giant", 2)
    del files["app0/5.json"]
    revision = repo.commit(files | {"app0/5.json": None} | {f"giant/{n}.json": None for n in range(2, 50)})
    lab.refresh("app2")
    for name in ["giant", *names]:
        lab.wait_settled(name, revision)
    assert_live(lab, files)
    assert [event.name for event in lab.writes() if event.verb == "delete"] == ["app0-5"]

    # The entry is compressed in several pieces, and is left until after the sync.
    def shown():
        return [dig(json.loads(entry["liveState"]), "data") for entry in diffs_in_redis(lab, "app2")]

    lab.wait("the diffs", lambda: shown() == [json.loads(text)["data"] for text in bulk("app2", 6, 2).values()])
    lab.wait("all memory given back", lambda: controller.metric("flotilla_pass_reserved_bytes") == 0)


def test_explain_says_who_waits_for_memory_and_small_applications_go_on(lab):
    started, gate = lab.dir / "started", lab.dir / "gate"
    script = f"touch {started}; until [ -e {gate} ]; do sleep 0.1; done"
    repo = lab.repo()
    repo.commit(bulk("first", 16) | bulk("second", 8) | {"small/a.json": config_map("small"), "slow/file": ""})
    source = {"repoURL": repo.url, "targetRevision": "main"}
    # It holds the manifests of one source while it waits for the other.
    sources = [source | {"path": "first"}, source | {"path": "slow", "plugin": {"name": "slow"}}]
    lab.app("first", repo, "first", sources=sources)
    shard = lab.up(*LIMIT, "--plugin-dir", lab.plugin_dir("slow", {"generate": {"command": ["sh", "-c", script]}}))
    lab.wait("the plugin", started.exists)

    lab.app("second", repo, "second")
    lab.app("small", repo, "small")
    lab.wait_settled("small")

    def explained():
        return json.loads(lab.flotilla("explain", "second", "-o", "json").stdout)["waitingFor"] == "memory"

    lab.wait("the reason", explained)
    assert "the controller's limit is 16Mi" in lab.flotilla("explain", "second").stdout
    assert lab.get("configmaps", "second-0") is None
    assert shard.metric("flotilla_passes_waiting_for_memory") == 1
    gate.touch()
    lab.wait_settled("first")
    lab.wait_settled("second")


CHART = {
    "db/Chart.yaml": "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    "db/templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n"
    "stringData: {password: {{ randAlphaNum 16 }} }\n",
}


def start_without_cache(lab, repo, *flags):
    """Each render has another password. Returns a function that evicts the manifests of all but the filler."""
    shard = lab.up(*LIMIT, "--cache-size", "1", *flags)
    lab.app("filler", repo, "filler", automated=False)

    def only_the_filler_is_left():
        refresh(lab, "filler")
        return shard.metric("flotilla_kept_manifest_bytes") <= filler_bytes

    refresh(lab, "filler")
    filler_bytes = shard.metric("flotilla_kept_manifest_bytes")
    return lambda: lab.wait("an eviction", only_the_filler_is_left)


def test_eviction_changes_no_generated_value_and_hides_no_edit_of_one(lab):
    repo = lab.repo()
    repo.commit(CHART | bulk("db", 2, directory="db/templates") | bulk("filler", FILLS_THE_BUDGET))
    evict = start_without_cache(lab, repo)
    lab.app("db", repo, "db", options=["ServerSideApply=true"])
    lab.wait_settled("db")
    before = lab.get("secrets", "db")["data"]

    evict()
    lab.delete("configmaps", "db-0")
    lab.wait("the object back", lambda: lab.get("configmaps", "db-0"))
    refresh(lab, "db")
    lab.wait_settled("db")
    assert lab.get("secrets", "db")["data"] == before

    evict()
    lab.patch("secrets", "db", {"stringData": {"password": "edited"}})
    lab.wait("the edit undone", lambda: lab.get("secrets", "db")["data"] == before)


def test_a_sync_keeps_its_password_although_it_is_evicted_after_a_later_commit(lab):
    repo = lab.repo()
    secrets = [
        manifest("v1", "Secret", name, {"argocd.argoproj.io/sync-wave": wave}, stringData={"password": "{{ $p }}"})
        for name, wave in [("early", "0"), ("late", "1")]
    ]
    chart = {
        "db/templates/secret.yaml": "{{ $p := randAlphaNum 16 }}\n" + "---\n".join(secrets),
        "db/templates/server.json": deployment("server", fate="wait"),
    }
    first = repo.commit(CHART | chart | bulk("filler", FILLS_THE_BUDGET))
    evict = start_without_cache(lab, repo, "--sync-wave-delay", "0")
    lab.app("db", repo, "db", automated=False)
    lab.sync("db", revision=first)
    pod = lab.wait("the first wave", lambda: lab.items("pods"))[0]
    before = lab.get("secrets", "early")["data"]
    second = repo.commit({"db/templates/more.json": config_map("more")})
    refresh(lab, "db")
    lab.wait("the later commit", lambda: lab.status("db", "sync.revision") == second)

    evict()
    lab.patch("pods", pod["metadata"]["name"], {"metadata": {"annotations": {"lab/pod": "ok"}}})
    lab.wait("the sync", lambda: lab.status("db", "operationState.phase") == "Succeeded")
    assert lab.get("secrets", "early")["data"] == lab.get("secrets", "late")["data"] == before


@pytest.mark.parametrize(("value", "message"), [("1Mi", "at least 16Mi"), ("much", "a size such as")])
def test_a_bad_limit_is_refused(lab, value, message):
    done = lab.flotilla("controller", "--memory-limit", value, check=False)
    assert done.returncode != 0
    assert "--memory-limit" in done.stderr
    assert message in done.stderr
