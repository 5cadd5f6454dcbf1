"""What an operation guarantees beyond Argo CD's behaviour, which the differential suite covers."""

import base64
import json
import time
from datetime import datetime, timezone

import pytest

from lab import ARGOCD, config_map, dig, job, manifest

HOOK = "argocd.argoproj.io/hook"
WAVE = "argocd.argoproj.io/sync-wave"
OPTIONS = "argocd.argoproj.io/sync-options"
CASCADE = {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}


def wait_for_message(lab, name, text):
    lab.wait(f"{name}: {text}", lambda: text in lab.status(name, "operationState.message", ""))


def wait_for_end(lab, name):
    lab.wait(f"the end of {name}'s operation", lambda: lab.status(name, "operationState.finishedAt"))
    return lab.status(name, "operationState")


def sync(lab, name, **request):
    """Runs a manual sync to its end, and returns its state."""
    lab.sync(name, **request)

    def ended():
        app = lab.get("applications", name)
        return "operation" not in app and app["status"]["operationState"]

    return lab.wait(f"the end of {name}'s operation", ended)


def let_pods_finish(lab):
    for pod in lab.wait("a Pod", lambda: lab.items("pods")):
        lab.patch("pods", pod["metadata"]["name"], {"metadata": {"annotations": {"lab/pod": "ok"}}})


def created(lab, resource):
    return [event.name for event in lab.writes() if event.verb == "create" and event.resource == resource]


def test_a_simple_sync_makes_only_the_requests_it_needs(lab):
    repo = lab.repo()
    repo.commit({f"app/{name}.yaml": config_map(name, value=1) for name in "abc"})
    lab.app("a", repo, "app", automated=False)
    lab.up()
    assert sync(lab, "a")["phase"] == "Succeeded"
    lab.wait_settled("a")
    revision = repo.commit({"app/b.yaml": config_map("b", value=2)})
    since = time.time()
    assert sync(lab, "a")["phase"] == "Succeeded"
    lab.wait_settled("a", revision)
    requests = [(e.verb, e.name) for e in lab.requests(since) if e.namespace == lab.dest]
    assert requests == [("patch", "b")]
    # That it has begun, its revision, its end, and the status after it.
    assert len([e for e in lab.writes(since) if e.resource == "applications"]) <= 4


def test_a_hook_whose_creation_was_never_recorded_runs_once_a_phase(lab):
    phases = "PreSync,PostSync"
    repo = lab.repo()
    repo.commit({"app/hook.yaml": job("migrate", {HOOK: phases}, fate="wait"), "app/a.yaml": config_map("a")})
    lab.app("a", repo, "app")
    env = {"ARGOCD_SYNC_WAVE_DELAY": "0"}
    shard = lab.up("--lease-duration", "4s", env=env)
    for phase in phases.split(","):

        def running(phase=phase):
            results = lab.status("a", "operationState.syncResult.resources", [])
            return (
                results
                if results and (results[-1]["syncPhase"], results[-1].get("hookPhase")) == (phase, "Running")
                else None
            )

        results = lab.wait(f"the {phase} hook", running)
        shard.kill()
        # What is stored if the process dies between creating the hook and recording that.
        intent = {key: value for key, value in results[-1].items() if key not in ("status", "hookPhase")}
        stored = [*results[:-1], intent] if phase == "PostSync" else None
        lost = {"message": "one or more tasks are running", "syncResult": {"resources": stored}}
        lab.patch("applications", "a", {"status": {"operationState": lost}})
        wait_for_message(lab, "a", "tasks are running")
        shard = lab.up("--lease-duration", "4s", env=env)
        wait_for_message(lab, "a", "completion of hook")
        let_pods_finish(lab)
    assert wait_for_end(lab, "a")["phase"] == "Succeeded"
    assert created(lab, "jobs") == ["migrate"] * len(phases.split(","))


def test_kills_at_every_stage_run_each_hook_once(lab):
    policy = {"argocd.argoproj.io/hook-delete-policy": "HookSucceeded,BeforeHookCreation"}
    files = {f"app/h{n}.yaml": config_map(f"h{n}", {HOOK: "PreSync", WAVE: str(n)} | policy) for n in range(2)}
    repo = lab.repo()
    repo.commit(files | {"app/a.yaml": config_map("a")})
    lab.app("a", repo, "app")
    shards = []

    def kill_at_each_change(_event, item):
        if item["metadata"]["name"].startswith("h"):
            shards[-1].kill()

    lab.follow(lab.path("configmaps"), kill_at_each_change)
    while not lab.status("a", "operationState.finishedAt"):
        shards.append(lab.up("--lease-duration", "2s", env={"ARGOCD_SYNC_WAVE_DELAY": "0"}))
        lab.wait("a kill or the end", lambda: not shards[-1].running() or lab.status("a", "operationState.finishedAt"))
    assert len(shards) > 1
    assert lab.status("a", "operationState.phase") == "Succeeded"
    assert not lab.status("a", "operationState.retryCount")
    # A request whose client has died may be logged as failed although it took effect.
    attempts = [e.name for e in lab.requests() if e.verb == "create" and e.namespace == lab.dest and e.code != 409]
    assert [name for name in attempts if name != "a"] == ["h0", "h1"]
    assert [item["metadata"]["name"] for item in lab.items("configmaps")] == ["a"]


def test_an_operation_that_argocd_began_is_finished_without_repeating_its_hook(lab):
    repo = lab.repo()
    repo.commit({"app/hook.yaml": job("migrate", {HOOK: "PreSync"}, fate="wait"), "app/a.yaml": config_map("a")})
    lab.app("a", repo, "app")
    # The long pause after a wave comes before Argo CD records anything of it.
    argocd = [lab.repo_server(ARGOCD), lab.controller(ARGOCD, env={"ARGOCD_SYNC_WAVE_DELAY": "600"})]
    lab.wait("the hook", lambda: lab.get("jobs", "migrate"), 180)
    for process in argocd:
        process.kill()
    lab.up()
    wait_for_message(lab, "a", "completion of hook")
    let_pods_finish(lab)
    lab.wait_settled("a")
    assert created(lab, "jobs") == ["migrate"]
    assert lab.get("jobs", "migrate")["metadata"].get("finalizers") is None


def test_a_hook_left_over_with_its_finalizer_is_run_anew(lab):
    repo = lab.repo()
    repo.commit({"app/hook.yaml": config_map("hook", {HOOK: "Sync"})})
    lab.app("a", repo, "app", automated=False)
    lab.up()
    sync(lab, "a")
    old = lab.patch("configmaps", "hook", {"metadata": {"finalizers": ["argocd.argoproj.io/hook-finalizer"]}})
    assert sync(lab, "a")["phase"] == "Succeeded"
    assert lab.get("configmaps", "hook")["metadata"]["uid"] != old["metadata"]["uid"]


def test_a_sync_outlives_an_api_server_restart(lab):
    repo = lab.repo()
    repo.commit({"app/hook.yaml": job("migrate", {HOOK: "PreSync"}, fate="wait"), "app/a.yaml": config_map("a")})
    lab.app("a", repo, "app", automated=False)
    server = lab.second_apiserver()
    lab.up(env=lab.env_for(server))
    lab.sync("a")
    wait_for_message(lab, "a", "completion of hook")
    server.kill()
    let_pods_finish(lab)
    server.start()
    assert wait_for_end(lab, "a")["phase"] == "Succeeded"
    assert created(lab, "jobs") == ["migrate"]


def test_a_delete_that_was_announced_and_called_off_can_no_longer_land(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a"), "app/b.yaml": config_map("b")})
    lab.app("a", repo, "app", automated=False)
    shard = lab.up()
    state = sync(lab, "a")
    shard.stop()
    revision = repo.commit({"app/b.yaml": None})
    before = lab.get("configmaps", "b")
    intent = {
        "group": "",
        "version": "v1",
        "kind": "ConfigMap",
        "namespace": lab.dest,
        "name": "b",
        "syncPhase": "Sync",
    }
    operation = {"sync": {"prune": True}}
    state |= {"phase": "Terminating", "finishedAt": None, "operation": operation}
    state["syncResult"] |= {"revision": revision, "resources": [intent]}
    lab.patch("applications", "a", {"operation": operation, "status": {"operationState": state}})
    lab.up()
    wait_for_message(lab, "a", "Operation terminated")
    after = lab.get("configmaps", "b")
    assert after["metadata"]["annotations"] == before["metadata"]["annotations"]
    late = {"preconditions": {key: before["metadata"][key] for key in ("uid", "resourceVersion")}}
    with pytest.raises(OSError, match="409"):
        lab.api.call("DELETE", lab.path("configmaps", "b"), late)


def test_max_prune_waits_for_a_person_and_the_prune_is_announced(lab):
    repo = lab.repo()
    lab.app("a", repo, "app")
    lab.up("--max-prune", "2")

    def roll_out(files):
        revision = repo.commit(files)
        lab.refresh("a")
        return revision

    lab.wait_settled("a", roll_out({f"app/{name}.yaml": config_map(name) for name in "abcdef"}))
    lab.wait_settled("a", roll_out({"app/b.yaml": None, "app/c.yaml": None}))
    seen = []
    lab.follow(lab.path("applications"), lambda _, app: seen.append(dig(app, "status.operationState.syncResult", {})))
    revision = roll_out({f"app/{name}.yaml": None for name in "def"} | {"app/a.yaml": config_map("a", new=1)})
    wait_for_message(lab, "a", "pruning confirmation of 3 objects, as --max-prune is 2")
    assert [(item["metadata"]["name"], item.get("data")) for item in lab.items("configmaps")] == [
        (n, None) for n in "adef"
    ]
    approval = {"argocd.argoproj.io/deletion-approved": datetime.now(timezone.utc).isoformat()}
    lab.patch("applications", "a", {"metadata": {"annotations": approval}})
    lab.wait_settled("a", revision)
    assert [item["metadata"]["name"] for item in lab.items("configmaps")] == ["a"]
    announced = [[r["name"] for r in result.get("resources", []) if "status" not in r] for result in seen]
    assert ["d", "e", "f"] in announced


def test_an_object_that_moves_to_another_application_is_not_deleted(lab):
    repo = lab.repo()
    first = repo.commit({"a/a.yaml": config_map("a"), "a/m.yaml": config_map("moves"), "b/b.yaml": config_map("b")})
    lab.app("a", repo, "a")
    lab.app("b", repo, "b")
    lab.up()
    for name in "ab":
        lab.wait_settled(name, first)
    uid = lab.get("configmaps", "moves")["metadata"]["uid"]
    second = repo.commit({"a/m.yaml": None, "b/m.yaml": config_map("moves")})
    lab.refresh("a")
    for name in "ba":
        lab.wait_settled(name, second)
    assert lab.get("configmaps", "moves")["metadata"]["uid"] == uid


def test_nothing_is_deleted_for_a_replacement_that_cannot_be_made_or_is_not_ours(lab):
    repo = lab.repo()
    force = {OPTIONS: "Force=true"}
    repo.commit({"a/a.yaml": config_map("a", force), "b/hook.yaml": config_map("a", {HOOK: "PreSync"})})
    lab.app("a", repo, "a", automated=False)
    lab.app("b", repo, "b", automated=False)
    lab.up()
    sync(lab, "a")
    repo.commit({"a/a.yaml": config_map("a", force, **{"not a key": 1})})
    assert "not a key" in sync(lab, "a")["message"]
    assert "belongs to Application a" in sync(lab, "b")["syncResult"]["resources"][0]["message"]
    assert [event for event in lab.requests() if event.verb == "delete" and event.namespace == lab.dest] == []


def test_a_refused_secret_is_not_quoted(lab):
    repo = lab.repo()
    repo.commit({"app/s.yaml": manifest("v1", "Secret", "s", stringData={"old": "hunter2-old"})})
    lab.app("a", repo, "app", automated=False)
    shard = lab.up()
    sync(lab, "a")
    repo.commit(
        {"app/s.yaml": manifest("v1", "Secret", "s", stringData={"old": "hunter2-old"}, data={"new": "hunter2!"})}
    )
    assert sync(lab, "a")["phase"] == "Failed"
    told = json.dumps([lab.get("applications", "a"), lab.items("events", lab.ns)]) + shard.output()
    assert "hunter2" not in told
    assert base64.b64encode(b"hunter2-old").decode() not in told


def test_impersonation_limits_a_sync_and_a_deletion(lab):
    lab.settings({"application.sync.impersonation.enabled": "true"})
    account = {"server": "*", "namespace": lab.dest, "defaultServiceAccount": "deployer"}
    lab.project("limited", destinationServiceAccounts=[account])
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}
    reading = {"apiGroups": [""], "resources": ["*"], "verbs": ["get"]}
    lab.create("roles", {"metadata": {"name": "deployer"}, "rules": [rule, reading]})
    subject = {"kind": "ServiceAccount", "name": "deployer", "namespace": lab.dest}
    binding = {"roleRef": {"kind": "Role", "name": "deployer"}, "subjects": [subject]}
    lab.create("rolebindings", {"metadata": {"name": "deployer"}} | binding)
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a"), "app/s.yaml": manifest("v1", "Secret", "s")})
    repo.commit({"other/b.yaml": config_map("b")})
    lab.app("a", repo, "app", automated=False, project="limited", metadata=CASCADE)
    lab.app("unmatched", repo, "other", automated=False)
    lab.up()
    assert "no matching service account" in sync(lab, "unmatched")["message"]
    assert f'"system:serviceaccount:{lab.dest}:deployer" cannot create resource "secrets"' in sync(lab, "a")["message"]
    lab.delete("applications", "a")
    assert "cannot delete" in lab.wait("the refusal", lambda: lab.conditions("a").get("DeletionError"))
    assert lab.get("configmaps", "a")


def test_a_timeout_terminates_the_hook(lab):
    repo = lab.repo()
    repo.commit({"app/hook.yaml": job("slow", {HOOK: "PreSync"}, fate="wait"), "app/a.yaml": config_map("a")})
    lab.app("a", repo, "app")
    lab.up("--sync-timeout", "8")
    assert wait_for_end(lab, "a")["message"] == "Operation terminated, triggered by controller sync timeout"
    lab.wait("the hook to go", lambda: not lab.get("jobs", "slow"))
    event = lab.wait(
        "an Event", lambda: [e for e in lab.items("events", lab.ns) if e["reason"] == "OperationCompleted"]
    )
    assert event[0]["type"] == "Warning"


def test_a_failed_pre_delete_hook_holds_the_deletion_until_it_is_fixed(lab):
    repo = lab.repo()
    repo.commit({"app/hook.yaml": job("backup", {HOOK: "PreDelete"}, fate="fail"), "app/a.yaml": config_map("a")})
    lab.app("a", repo, "app", metadata=CASCADE)
    lab.up()
    lab.wait_settled("a")
    lab.delete("applications", "a")
    assert "backup" in lab.wait("the failure", lambda: lab.conditions("a").get("DeletionError"))
    assert lab.get("configmaps", "a")
    repo.commit({"app/hook.yaml": job("backup", {HOOK: "PreDelete"})})
    lab.refresh("a")
    lab.wait("the deletion", lambda: "a" not in lab.apps)
    assert lab.items("configmaps") == lab.items("jobs") == []


def test_deletion_needs_the_project_but_not_the_cluster(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a")})
    lab.app("no-project", repo, "app", metadata=CASCADE, project="absent")
    lab.app("no-cluster", repo, "app", metadata=CASCADE, destination={"name": "absent", "namespace": "x"})
    lab.up()
    for name in ("no-project", "no-cluster"):
        lab.delete("applications", name)
    assert "absent" in lab.wait("the refusal", lambda: lab.conditions("no-project").get("DeletionError"))
    lab.wait("the deletion", lambda: not lab.get("applications", "no-cluster"))


def test_a_deletion_error_ends_with_its_cause(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a", {OPTIONS: "Delete=confirm"})})
    lab.project("own")
    lab.app("a", repo, "app", metadata=CASCADE, project="own")
    lab.up()
    lab.wait_settled("a")
    lab.delete("appprojects", "own")
    lab.delete("applications", "a")
    lab.wait("the error", lambda: "DeletionError" in lab.conditions("a"))
    lab.project("own")
    lab.wait("its end", lambda: "DeletionError" not in lab.conditions("a"))
    assert lab.get("applications", "a")
    assert lab.get("configmaps", "a")


def test_a_global_project_adds_its_restrictions(lab):
    lab.project("global", namespaceResourceBlacklist=[{"group": "", "kind": "Secret"}])
    lab.settings({"globalProjects": json.dumps([{"projectName": "global", "labelSelector": {}}])})
    repo = lab.repo()
    repo.commit({"app/s.yaml": manifest("v1", "Secret", "s")})
    lab.app("a", repo, "app", automated=False)
    lab.up()
    assert "Secret is not permitted in project default" in sync(lab, "a")["message"]


def test_only_signed_commits_are_synced_if_the_project_has_keys(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a"), "app/b.yaml": config_map("b")})
    home = lab.dir / "signer"
    home.mkdir(mode=0o700)
    env = {"GNUPGHOME": str(home)}
    git = ["-C", repo.path, "-c", "user.name=lab", "-c", "user.email=lab@example.invalid"]
    try:
        lab.run("gpg", "--batch", "--passphrase=", "--quick-gen-key", "lab <lab@example.invalid>", "ed25519", env=env)
        lab.run("git", *git, "commit", "-S", "--allow-empty", "-m", "signed", env=env)
        key_id = lab.run("gpg", "--list-keys", "--with-colons", env=env).stdout.split("\npub:")[1].split(":")[3]
        (lab.dir / "gpg" / key_id).write_text(lab.run("gpg", "--export", "--armor", env=env).stdout)
    finally:
        lab.run("gpgconf", "--kill", "gpg-agent", env=env)
    for name, key in [("trusting", key_id), ("other-key", "0123456789ABCDEF")]:
        lab.project(name, signatureKeys=[{"keyID": key}])
        lab.app(name, repo, "app", lab.namespace(name), project=name)
    lab.up(env={"ARGOCD_GPG_ENABLED": "true", "ARGOCD_GPG_DATA_PATH": str(lab.dir / "gpg")})
    lab.wait_settled("trusting")
    wait_for_message(lab, "other-key", "this key is not allowed")
    repo.commit({"app/b.yaml": None})
    lab.refresh("trusting")
    wait_for_message(lab, "trusting", "is not signed")
    names = [lab.api.names(lab.path("configmaps", "", lab.unique(name))) for name in ("trusting", "other-key")]
    assert names == [["a", "b"], []]


def test_a_retry_with_refresh_finds_a_commit_that_nobody_announced(lab):
    repo = lab.repo()
    repo.commit({"a/c.yaml": config_map("c", {"not valid": "x"})})
    lab.app("a", repo, "a")
    retry = {"limit": -1, "refresh": True, "backoff": {"duration": "1s", "factor": 1}}
    lab.patch("applications", "a", {"spec": {"syncPolicy": {"retry": retry}}})
    lab.up("--app-resync", "1h")
    lab.wait("a retry", lambda: lab.status("a", "operationState.retryCount"))
    lab.wait_settled("a", repo.commit({"a/c.yaml": config_map("c")}))
