"""The commands that act: sync, refresh, wait, history, terminate and confirm. test_rollback.py has the others."""

import subprocess

import pytest
from acting import background, deeds, engine, grant, names, refusal, results

from lab import ARGOCD, FLOTILLA, config_map, deployment, dig, flotilla_binary, job

HOOK, OPTIONS = "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-options"
APPROVED = "argocd.argoproj.io/deletion-approved"
CASCADE = "resources-finalizer.argocd.argoproj.io"


def annotations(lab, name):
    return lab.get("applications", name)["metadata"].get("annotations", {})


def finish_pods(lab):
    for pod in lab.wait("a Pod", lambda: lab.items("pods")):
        lab.patch("pods", pod["metadata"]["name"], {"metadata": {"annotations": {"lab/pod": "ok"}}})


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["sync"], "no Application is selected"),
        (["sync", "-l", ""], "no Application is selected"),
        (["pause", "a", "--all"], "two ways"),
        (["refresh", "a", "-A"], "NAMESPACE/NAME"),
        (["rollback", "a", "b"], "not the ID"),
        (["wait", "a", "--for", "helth"], "not sync, health"),
        (["wait", "a", "--for", ""], "no condition"),
        (["wait", "a", "--for", "delete,sync"], "no other condition"),
    ],
)
def test_wrong_usage(workbench, arguments, hint):
    assert hint in refusal(workbench, *arguments, status=2)


def test_sync(lab):
    repo = lab.repo()
    first = repo.commit(
        {
            "a/one.yaml": config_map("one", v=1),
            "a/two.yaml": config_map("two", v=1),
            "b/b.yaml": config_map("b"),
            "bad/bad.yaml": config_map("Not_A_Name"),
        }
    )
    for name in ("a", "b", "bad"):
        lab.app(name, repo, name, automated=False, metadata={"labels": {"team": "x" if name == "a" else "y"}})
    lab.project(
        "shut", syncWindows=[{"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"]}]
    )
    lab.app("shut", repo, "b", automated=False, project="shut")
    lab.up()

    assert f"a: sync to {first[:7]} succeeded (dry run)" in lab.flotilla("sync", "a", "--dry-run").stdout
    assert "did you mean bad" in refusal(lab, "sync", "a", "badd")
    assert "no Application matches team=z" in refusal(lab, "sync", "-l", "team=z")
    assert "sync window" in refusal(lab, "sync", "shut")
    assert names(lab) == set() and "operation" not in lab.get("applications", "shut")

    shown = lab.flotilla("sync", "application.argoproj.io/a").stdout
    assert f"ConfigMap {lab.dest}/one: Synced" in shown and shown.endswith(f"a: sync to {first[:7]} succeeded\n")
    assert f"{engine(lab)} initiated sync to main" in deeds(lab)

    outcomes = results(lab, "sync", "-l", "team=y", check=False)
    assert [(r["application"], r["ok"], r["operation"]["phase"]) for r in outcomes] == [
        (f"{lab.ns}/b", True, "Succeeded"),
        (f"{lab.ns}/bad", False, "Failed"),
    ]
    complaint = refusal(lab, "sync", "b", "bad")
    assert "Not_A_Name" in complaint and "1 of 2 Applications failed" in complaint

    # Nobody has told the controller of these commits.
    repo.commit({"a/one.yaml": config_map("one", v=2), "a/two.yaml": config_map("two", v=2)})
    assert "no object configmap/three" in refusal(lab, "sync", "a", "--resource", "configmap/three")
    lab.flotilla("sync", "a", "--resource", "configmap/one")
    assert [lab.get("configmaps", name)["data"]["v"] for name in ("one", "two")] == ["2", "1"]
    last = repo.commit({"a/two.yaml": None})
    assert "1 object was not pruned: add --prune" in refusal(lab, "sync", "a")
    assert results(lab, "sync", "a", "--prune")[0]["operation"]["revisions"] == [last]
    assert names(lab) == {"one", "b"}
    lab.flotilla("sync", "a", "--revision", first, "--as", "alice", "--as-group", "system:masters")
    assert lab.get("configmaps", "two")["data"] == {"v": "1"}

    history = results(lab, "history", "a")[0]["history"]
    assert [(e["id"], e["revisions"], e["initiatedBy"]["username"]) for e in history] == [
        (0, [first], engine(lab)),
        (1, [last], engine(lab)),
        (2, [last], engine(lab)),
        (3, [first], "alice"),
    ]
    row = lab.flotilla("history", "a").stdout.splitlines()[-1].split()
    assert row == ["3", history[-1]["deployedAt"], first[:7], "alice", repo.url, "a", "(main)"]
    assert [line.split()[0] for line in lab.flotilla("history", "-l", "team=y").stdout.splitlines()] == [
        "NAME",
        "b",
        "b",
    ]


def test_only_its_own_operation_counts(lab):
    """Until a controller is started, the test plays that part."""
    repo = lab.repo()
    repo.commit({"a/a.yaml": config_map("a")})
    lab.app("a", repo, "a", automated=False)
    theirs = {"sync": {}, "initiatedBy": {"username": engine(lab)}}
    success = {"phase": "Succeeded", "startedAt": "2030-01-01T00:00:00Z", "operation": theirs}
    end = {"operation": None, "status": {"operationState": success}}
    lab.sync("a")
    assert "a sync by lab is under way" in refusal(lab, "sync", "a", "--wait=false")

    command = background(lab, "sync", "a")
    command.wait_for_log("waiting for a sync by lab to end first")
    lab.patch("applications", "a", end)
    lab.wait("its own request", lambda: dig(lab.apps["a"], "operation.info"))
    lab.patch("applications", "a", end)
    assert command.wait() == 1 and "removed or replaced" in command.output()

    assert "a controller to start" in refusal(lab, "sync", "a", "--timeout", "200ms")
    # A sync that nobody has started yet is terminated too, and never runs.
    lab.flotilla("terminate", "a", "--wait=false")
    lab.up()
    assert "Operation terminated" in refusal(lab, "wait", "a", "--for", "operation") and names(lab) == set()


def test_refresh_and_wait(lab):
    repo = lab.repo()
    repo.commit({"a/a.yaml": config_map("a", v=1)})
    lab.app("a", repo, "a", metadata={"finalizers": [CASCADE]}, syncPolicy={"automated": {}, "retry": {"limit": 0}})
    shard = lab.up()
    lab.flotilla("wait", "a")

    # The stored status is Synced and Healthy, but for a commit that is no longer the last.
    slow = repo.commit({"a/web.yaml": deployment("web", fate="wait")})
    shard.freeze()
    assert "waiting for a refresh" in refusal(lab, "wait", "a", "--timeout", "200ms")
    lab.flotilla("wait", "a", "--refresh=false")
    shard.thaw()
    command = background(lab, "wait", "a", "--revision", slow[:8])
    command.wait_for_log(f"Synced at {slow[:7]}, Progressing")
    assert results(lab, "wait", "a", "--for", "sync")[0]["health"] == "Progressing"
    assert command.running()
    finish_pods(lab)
    assert command.wait() == 0 and command.output().endswith(f"a: Synced at {slow[:7]}, Healthy\n")

    unrelated = repo.commit({"other.txt": "1"})
    assert results(lab, "refresh", "a")[0]["revisions"] == [unrelated]
    lab.flotilla("refresh", "--all", "--hard")
    assert lab.flotilla("explain", "a").stdout.endswith(": hard refresh.\n")
    assert f"{engine(lab)} requested a hard refresh" in deeds(lab)

    repo.commit({"a/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: ["})
    assert "cannot be compared" in refusal(lab, "refresh", "a")
    repo.commit({"a/a.yaml": config_map("a", v=1), "a/bad.yaml": config_map("Not_A_Name")})
    assert "its last sync failed" in refusal(lab, "wait", "a")
    # Taking the commit back needs no sync, so the failed one stays the last.
    repo.commit({"a/bad.yaml": None})
    lab.flotilla("wait", "a")

    command = background(lab, "wait", "a", "--for", "delete")
    lab.delete("applications", "a")
    assert command.wait() == 0 and lab.get("applications", "a") is None
    assert results(lab, "wait", "a", "--for", "delete") == []
    assert "no Application" in refusal(lab, "wait", "a")


def test_a_failed_hook_fails_a_wait_whatever_comes_after(lab):
    repo = lab.repo()
    first = repo.commit({"a/a.yaml": config_map("a"), "a/hook.yaml": config_map("Not_A_Name", {HOOK: "PostSync"})})
    retry = {"limit": 1, "refresh": True, "backoff": {"duration": "0"}}
    lab.app("a", repo, "a", syncPolicy={"retry": retry})
    lab.up("--sync-wave-delay", 0)
    repo.commit({"other.txt": "1"})
    assert results(lab, "sync", "a", "--revision", first, check=False)[0]["operation"]["revisions"] == [first]
    assert "Not_A_Name" in refusal(lab, "wait", "a")
    lab.flotilla("sync", "a", "--dry-run")
    lab.flotilla("sync", "a", "--resource", "configmap/a")
    assert "Not_A_Name" in refusal(lab, "wait", "a")
    lab.flotilla("wait", "a", "--for", "sync,health")
    lab.flotilla("sync", "a", "--strategy", "apply")
    lab.flotilla("wait", "a")


def test_terminate(lab):
    repo = lab.repo()
    repo.commit({"a/job.yaml": job("migrate", {HOOK: "PreSync"}, fate="wait"), "a/a.yaml": config_map("a")})
    lab.app("a", repo, "a", automated=False)
    lab.up()
    assert "no operation" in refusal(lab, "terminate", "a")
    lab.flotilla("terminate", "--all")
    command = background(lab, "sync", "a")
    command.wait_for_log(f"PreSync hook Job {lab.dest}/migrate: Running")
    assert "would terminate" in lab.flotilla("terminate", "a", "--dry-run").stdout
    assert command.running()
    assert results(lab, "terminate", "a")[0]["operation"]["message"] == "Operation terminated"
    assert command.wait() == 1 and "Operation terminated" in command.output()
    assert names(lab) == set() and f"{engine(lab)} terminated running operation" in deeds(lab)


def test_confirm_covers_only_what_it_listed(lab):
    repo, doomed = lab.repo(), [f"m{i:02}" for i in range(12)]
    kept = {"a/stays.yaml": config_map("stays"), "a/kept.yaml": config_map("kept", {OPTIONS: "Prune=false"})}
    repo.commit({f"a/{name}.yaml": config_map(name) for name in [*doomed, "late"]} | kept)
    lab.app("a", repo, "a")
    lab.up()
    lab.flotilla("wait", "a")
    assert "no deletion waits" in refusal(lab, "confirm", "a", "--yes")

    def drop(*files):
        repo.commit({f"a/{name}.yaml": None for name in files})
        lab.refresh("a")
        lab.wait("a hold", lambda: files[0] in lab.conditions("a").get("SyncError", ""))

    drop(*doomed, "kept")
    assert [o["name"] for o in results(lab, "confirm", "a", "--dry-run")[0]["objects"]] == doomed
    for answer in ("n\n", "\n", ""):
        assert "nothing was confirmed" in refusal(lab, "confirm", "a", stdin=answer)

    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([flotilla_binary(), "confirm", "a"], env=lab.env, text=True, **pipes) as asking:
        listing = [asking.stderr.readline().strip() for _ in range(1 + len(doomed))]
        assert "more than half" in listing[0] and listing[1:] == [f"ConfigMap {lab.dest}/{name}" for name in doomed]
        drop("late")
        assert "the list has changed" in asking.communicate("y\n", timeout=60)[1] and asking.returncode == 1
    assert APPROVED not in annotations(lab, "a") and len(names(lab)) == 15

    lab.flotilla("confirm", "a", stdin="y\n")
    assert names(lab) == {"stays", "kept"}
    assert f"{engine(lab)} confirmed the deletion of 13 objects" in deeds(lab)


def test_confirm_of_a_prune_and_of_a_cascade(lab):
    repo = lab.repo()
    options = {"guarded": "Prune=confirm", "plain": "Validate=true", "precious": "Delete=confirm"}
    repo.commit({f"a/{name}.yaml": config_map(name, {OPTIONS: option}) for name, option in options.items()})
    lab.app("a", repo, "a", automated=False, metadata={"finalizers": [CASCADE]})
    lab.up()
    lab.flotilla("sync", "a")
    repo.commit({"a/guarded.yaml": None, "a/plain.yaml": None})
    command = background(lab, "sync", "a", "--prune")
    command.wait_for_log("pruning confirmation")
    assert [o["name"] for o in results(lab, "confirm", "a", "-y")[0]["objects"]] == ["guarded", "plain"]
    assert command.wait() == 0 and names(lab) == {"precious"}

    lab.flotilla("wait", "a")
    lab.delete("applications", "a")
    assert "being deleted" in refusal(lab, "sync", "a")
    shown = lab.flotilla("confirm", "a", "-y").stdout
    assert f"To be deleted:\n  ConfigMap {lab.dest}/precious\n" in shown and shown.endswith("a: deleted\n")
    assert names(lab) == set()


def test_the_rights_that_the_manual_lists_are_enough(lab):
    repo, token = lab.repo(), lab.service_account("ci")
    repo.commit({"a/a.yaml": config_map("a")})
    lab.app("a", repo, "a", automated=False)
    lab.up()
    as_ci = {"env": lab.env_for(token=token)}
    assert "grant that with a Role" in refusal(lab, "sync", "a", **as_ci)
    grant(lab, "ci", applications=["get", "list", "watch", "patch"])
    # The context's namespace does not matter to a full name.
    for command in ("sync", "wait", "pause", "resume"):
        done = lab.flotilla(command, f"{lab.ns}/a", "-n", lab.dest, **as_ci)
        assert ("no Event records this" in done.stderr) == (command != "wait")
    assert results(lab, "history", "a")[0]["history"][0]["initiatedBy"]["username"].endswith(":ci")


@pytest.mark.parametrize("controller", [FLOTILLA, ARGOCD])
def test_mixed_with_the_argocd_command(lab, controller):
    repo = lab.repo()
    lab.app("a", repo, "a", automated=False, options=["CreateNamespace=true"])
    first = repo.commit({"a/a.yaml": config_map("a", v=1)})
    lab.repo_server(FLOTILLA)
    lab.controller(controller)
    server = lab.argocd_server()

    def argocd(*arguments):
        return lab.run(ARGOCD, "app", *arguments, "--server", f"127.0.0.1:{server.port}", "--plaintext").stdout

    def last_request():
        operation = lab.get("applications", "a")["status"]["operationState"]["operation"]
        return {key: value for key, value in operation.items() if key not in ("info", "initiatedBy")}

    lab.flotilla("sync", "a", "--revision", first, "--prune")
    ours = last_request()
    argocd("sync", "a", "--prune")
    assert last_request() == ours
    second = repo.commit({"a/a.yaml": config_map("a", v=2)})
    lab.flotilla("sync", "a")
    assert results(lab, "wait", "a")[0]["revisions"] == [second]
    lab.flotilla("rollback", "a")
    ours = last_request()
    assert lab.get("configmaps", "a")["data"] == {"v": "1"}
    argocd("rollback", "a", "1")
    assert last_request() == ours

    expected = list(enumerate([first, first, second, first, first]))
    rows = [line.split() for line in argocd("history", "a").splitlines()]
    assert rows[0] == ["SOURCE", repo.url]
    assert [(row[0], *row[-2:]) for row in rows[2:]] == [(str(i), "main", f"({commit[:7]})") for i, commit in expected]
    assert [(e["id"], *e["revisions"]) for e in results(lab, "history", "a")[0]["history"]] == expected


def test_a_wait_outlasts_an_outage_but_not_a_missing_right(lab):
    """With no controller, the test plays that part."""
    lab.app("a", lab.repo(), "a", automated=False)
    lab.sync("a")
    token = lab.service_account("blind")
    grant(lab, "blind", applications=["get", "list"])
    waiting = ["wait", "a", "--for", "operation", "--refresh=false"]
    assert "cannot watch" in refusal(lab, *waiting, env=lab.env_for(token=token))

    server = lab.second_apiserver()
    command = lab.start("waiting", [flotilla_binary(), *waiting], lab.env_for(server))
    command.wait_for_log("syncing")
    server.kill()
    command.wait_for_log("still watching")
    lab.patch("applications", "a", {"operation": None})
    server.start()
    assert command.wait() == 0
