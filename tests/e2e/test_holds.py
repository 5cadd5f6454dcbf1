"""The controller's side of a pause and of a rollback's hold. The Leases are written here as they are stored."""

import json
import time

import pytest
from ordering import HOOK, assert_rests, refreshed, value, wait_explained, wait_for_message

from lab import ARGOCD, FLOTILLA, config_map, job, manifest
from lab.installation import IN_CLUSTER
from lab.interceptor import Interceptor

AUTOMATED = {"automated": {"prune": True, "selfHeal": True}}


def lease_of(lab, name):
    return "flotilla-hold-" + lab.get("applications", name)["metadata"]["uid"]


def hold(lab, name, watched=True, **fields):
    """Without its label no watch brings it, as if that lagged for ever."""
    annotations = {
        "flotilla/format": "1",
        "flotilla/application": f"{lab.ns}/{name}",
        "flotilla/hold": json.dumps({"kind": "pause", "by": "alice"} | fields),
    }
    labels = {"flotilla/record": "hold"} if watched else {}
    lab.create("leases", {"metadata": {"name": lease_of(lab, name), "labels": labels, "annotations": annotations}})


def roll_back(lab, name, revision, **options):
    hold(lab, name, kind="rollback", revisions=[lab.status(name, "sync.revision")], **options)
    count = len(lab.status(name, "history"))
    lab.sync(name, revision=revision)
    lab.wait("the rollback", lambda: len(lab.status(name, "history")) > count)


def deploy(lab, repo, name, files):
    revision = repo.commit(files)
    lab.refresh(name)
    lab.wait_settled(name, revision)
    return revision


def child(lab, repo, **source):
    spec = {
        "project": "default",
        "source": {"repoURL": repo.url, "path": "app", "targetRevision": "main"} | source,
        "destination": {"server": IN_CLUSTER, "namespace": lab.dest},
        "syncPolicy": AUTOMATED,
    }
    return manifest("argoproj.io/v1alpha1", "Application", "a", spec=spec)


def test_a_pause_stops_syncs_and_heals_and_outlasts_the_parents_heal(lab):
    repo = lab.repo()
    repo.commit({"apps/a.yaml": child(lab, repo), "app/a.yaml": config_map("a", v=1)})
    lab.app("parent", repo, "apps", namespace=lab.ns)
    lab.up()
    lab.wait_settled("a")
    hold(lab, "a", reason="an incident")
    wait_explained(lab, "a", "paused by alice: an incident")

    lab.patch("configmaps", "a", {"data": {"v": "by hand"}})
    lab.patch("applications", "a", {"spec": {"syncPolicy": {"automated": {"prune": False}}}})
    lab.wait("the parent's heal", lambda: lab.get("applications", "a")["spec"]["syncPolicy"] == AUTOMATED)
    revision = repo.commit({"app/a.yaml": config_map("a", v=2)})
    assert_rests(lab, "a")
    lab.sync("a", dryRun=True)
    lab.wait("the dry run", lambda: lab.status("a", "operationState.syncResult.revision") == revision)
    assert_rests(lab, "a")
    assert value(lab, "a") == "by hand"

    lab.delete("leases", lease_of(lab, "a"))
    lab.wait_settled("a", revision)
    assert lab.status("a", "history")[-1]["revision"] == revision


def test_a_pause_ends_a_failing_sync_and_its_lifting_starts_another(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a", v=1)})
    retry = {"limit": -1, "backoff": {"duration": "1h", "maxDuration": "1h"}}
    lab.app("a", repo, "app", namespace=lab.unique("late"), syncPolicy=AUTOMATED | {"retry": retry})
    lab.up()
    wait_for_message(lab, "a", "Retrying")
    hold(lab, "a")
    lab.wait("its end", lambda: lab.status("a", "operationState.phase") == "Failed")
    assert lab.status("a", "operationState.message").startswith("Stopped by a pause")
    lab.namespace("late")
    assert_rests(lab, "a")
    lab.delete("leases", lease_of(lab, "a"))
    lab.wait_settled("a")


def test_a_dry_run_does_not_deploy_a_commit_whose_sync_was_terminated(lab):
    repo = lab.repo()
    hook = job("migrate", {HOOK: "PreSync"}, fate="wait")
    revision = repo.commit({"app/a.yaml": config_map("a", v=1), "app/hook.yaml": hook})
    lab.app("a", repo, "app")
    lab.up()
    wait_for_message(lab, "a", "completion of hook")
    lab.patch("applications", "a", {"status": {"operationState": {"phase": "Terminating"}}})
    wait_for_message(lab, "a", "Operation terminated")
    lab.sync("a", dryRun=True)
    wait_for_message(lab, "a", "successfully synced")
    assert_rests(lab, "a")
    assert revision in lab.conditions("a")["SyncError"]


def test_a_rollback_holds_through_a_takeover_until_its_manifests_change(lab):
    repo = lab.repo()
    random = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: {{ randAlphaNum 16 | quote }}}\n"
    chart = {"app/Chart.yaml": "apiVersion: v2\nname: a\nversion: 1.0.0\n", "app/templates/s.yaml": random}
    good = repo.commit(chart | {"app/templates/a.yaml": config_map("a", v="good")})
    lab.app("a", repo, "app")
    shard = lab.up("--lease-duration", "3s")
    lab.wait_settled("a")
    deploy(lab, repo, "a", {"app/templates/a.yaml": config_map("a", v="bad")})
    roll_back(lab, "a", good, watched=False)
    assert_rests(lab, "a")
    repo.commit({"elsewhere.txt": "1"})
    assert_rests(lab, "a")

    # The next shard has no cache, and this commit makes the chart render anew, with another random value.
    shard.kill()
    repo.commit({"app/values.yaml": "# nothing\n"})
    lab.up("--lease-duration", "3s", name="next")
    assert_rests(lab, "a")
    wait_explained(lab, "a", "rolled back by alice")
    assert value(lab, "a") == "good"

    deploy(lab, repo, "a", {"app/templates/a.yaml": config_map("a", v="fixed")})
    assert not lab.get("leases", lease_of(lab, "a"))


@pytest.mark.parametrize("unseen", [config_map("a", v="worse"), "{ not YAML"], ids=["sound", "broken"])
def test_a_commit_from_before_the_rollback_is_not_its_fix(lab, unseen):
    repo = lab.repo()
    good = repo.commit({"app/a.yaml": config_map("a", v="good")})
    lab.app("a", repo, "app")
    lab.up()
    lab.wait_settled("a")
    deploy(lab, repo, "a", {"app/a.yaml": config_map("a", v="bad")})
    pushed = repo.commit({"app/a.yaml": unseen})
    roll_back(lab, "a", good)
    app = refreshed(lab, "a")
    assert ("operation" in app, app["status"]["sync"]["revision"], value(lab, "a")) == (False, pushed, "good")
    deploy(lab, repo, "a", {"app/a.yaml": config_map("a", v="fixed")})


def test_a_rollback_holds_while_the_revision_that_it_left_fails_to_render(lab):
    repo = lab.repo()
    outage = lab.dir / "outage"
    generate = f"if [ -e {outage} ] && [ ! -e note ]; then exit 1; fi; cat a.yaml"
    plugins = lab.plugin_dir("cat", {"generate": {"command": ["sh", "-c", generate]}})
    bad = repo.commit({"app/a.yaml": config_map("a", v="bad")})
    repo.commit({"app/note": "this changes no manifest"})
    outage.touch()
    lab.app("a", repo, "app", source={"plugin": {"name": "cat"}})
    hold(lab, "a", kind="rollback", revisions=[bad])
    shard = lab.up("--plugin-dir", plugins)
    shard.wait_for_log("rendering the revision that was rolled back")
    assert_rests(lab, "a")
    assert lab.get("leases", lease_of(lab, "a"))


def test_a_new_hold_waits_for_its_rollback(lab):
    repo = lab.repo()
    shown = repo.commit({"app/a.yaml": config_map("a", v="bad")})
    repo.commit({"app/a.yaml": config_map("a", v="worse")})
    lab.app("a", repo, "app")
    hold(lab, "a", kind="rollback", revisions=[shown], at=time.strftime("%FT%TZ", time.gmtime()))
    lab.up()
    assert_rests(lab, "a")
    assert lab.get("leases", lease_of(lab, "a"))


@pytest.mark.parametrize("engine", [FLOTILLA, ARGOCD], ids=["flotilla", "argocd"])
def test_a_hold_ends_when_its_revision_is_gone(lab, engine):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a", v="fixed")})
    lab.app("a", repo, "app")
    hold(lab, "a", kind="rollback", revisions=["1" * 40])
    lab.repo_server(engine)
    lab.controller(FLOTILLA)
    lab.wait_settled("a")
    assert not lab.get("leases", lease_of(lab, "a"))


def test_a_rollback_after_a_paused_failure_does_not_skip_the_last_good_sync(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a", v="old")})
    retry = {"limit": -1, "backoff": {"duration": "1h", "maxDuration": "1h"}}
    lab.app("a", repo, "app", syncPolicy=AUTOMATED | {"retry": retry})
    lab.up()
    lab.wait_settled("a")
    deploy(lab, repo, "a", {"app/a.yaml": config_map("a", v="good")})
    repo.commit(
        {"app/a.yaml": config_map("a", v="bad"), "app/hook.yaml": job("check", {HOOK: "PostSync"}, fate="fail")}
    )
    lab.refresh("a")
    lab.wait("the retry", lambda: lab.status("a", "operationState.retryCount"))
    lab.flotilla("pause", "a")
    lab.wait("its end", lambda: lab.status("a", "operationState.phase") == "Failed")
    assert "`flotilla rollback a 1` goes to" in lab.flotilla("rollback", "a", check=False).stderr
    assert value(lab, "a") == "bad"


def test_a_rollback_under_a_parent_holds_until_the_parent_changes_the_source(lab):
    repo = lab.repo()
    good = repo.commit({"app/a.yaml": config_map("a", v="good")})
    bad = repo.commit({"app/a.yaml": config_map("a", v="bad")})
    fixed = repo.commit({"app/a.yaml": config_map("a", v="fixed"), "apps/a.yaml": child(lab, repo, targetRevision=bad)})
    lab.app("parent", repo, "apps", namespace=lab.ns)
    lab.up()
    lab.wait_settled("a", bad)
    roll_back(lab, "a", good)
    refreshed(lab, "parent")
    assert_rests(lab, "a")
    deploy(lab, repo, "parent", {"apps/a.yaml": child(lab, repo, targetRevision=fixed)})
    lab.wait_settled("a", fixed)


def test_a_hold_that_cannot_be_read_is_not_lifted(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a", v=1)})
    lab.app("a", repo, "app")
    hold(lab, "a")
    broken = [True]

    def hook(method, path, body):
        return (500, {"message": "etcd is unwell"}) if broken and "/flotilla-hold-" in path else None

    with Interceptor(lab, hook) as proxy:
        env = lab.env_for()
        with open(env["KUBECONFIG"]) as file:
            config = json.load(file)
        config["clusters"][0]["cluster"] = {"server": proxy.destination["server"]}
        with open(env["KUBECONFIG"], "w") as file:
            json.dump(config, file)
        shard = lab.up(env=env)
        assert_rests(lab, "a")
        shard.wait_for_log("etcd is unwell")
        assert value(lab, "a") is None
        broken.clear()
        assert_rests(lab, "a")
        lab.delete("leases", lease_of(lab, "a"))
        lab.wait_settled("a")
        shard.stop()
