"""What spans shards: an operation under way, an object that two Applications want, and a change of Project."""

import time

import pytest

from lab import config_map, job
from lab.fleet import Fleet, wait_until_shared

HOOK = {"argocd.argoproj.io/hook": "PreSync"}


def tracked_to(lab, name):
    return lab.get("configmaps", name)["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"].partition(":")[0]


def start_two(fleet, *flags, lease="10s"):
    """The shards by name, and an Application of each."""
    shards = {name: fleet.start(name, *flags, lease=lease) for name in "ab"}
    wait_until_shared(fleet.lab, *shards.values())
    fleet.wait_settled()
    owned = wait_until_shared(fleet.lab, *shards.values())
    return shards, owned["a"][0], owned["b"][0]


def start_waiting_hook(fleet, app):
    """Returns the function that lets the hook succeed."""
    lab = fleet.lab
    fleet.roll_out({f"{app}/hook.yaml": job("migrate", HOOK, fate="wait")})
    pod = lab.wait("the hook's Pod", lambda: lab.items("pods"))[0]["metadata"]["name"]
    return lambda: lab.patch("pods", pod, {"metadata": {"annotations": {"lab/pod": "ok"}}})


def hook_writes(lab):
    return [(e.shard, e.verb) for e in lab.writes() if e.resource == "jobs" and e.verb in ("create", "delete")]


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_the_new_owner_resumes_an_operation_without_running_its_hook_again(lab, end):
    fleet = Fleet(lab, 4)
    shards, app, _ = start_two(fleet, lease="4s")
    finish_hook = start_waiting_hook(fleet, app)
    getattr(shards["a"], end)()
    wait_until_shared(lab, shards["b"])
    assert fleet.live[app] == "1"
    finish_hook()
    fleet.wait_settled()
    assert lab.status(app, "operationState.phase") == "Succeeded"
    assert hook_writes(lab) == [("a", "create")]


def test_a_hook_waits_for_the_last_operations_hook_to_go(lab):
    fleet = Fleet(lab, 1)
    hook = job("migrate", HOOK | {"argocd.argoproj.io/hook-delete-policy": "HookSucceeded"})
    fleet.commit({"app-0/hook.yaml": hook.replace('"name"', '"finalizers": ["lab.example/hold"], "name"', 1)})
    fleet.start("a")
    fleet.wait_settled()
    fleet.roll_out({"app-0/hook.yaml": hook})
    lab.wait("the next operation", lambda: lab.status("app-0", "operationState.syncResult.revision") == fleet.revision)
    lab.patch("jobs", "migrate", {"metadata": {"finalizers": None}})
    fleet.wait_settled()
    assert not lab.status("app-0", "operationState.retryCount")


def test_two_applications_that_claim_one_object_are_both_warned_and_do_not_fight(lab):
    fleet = Fleet(lab, 4)
    _, one, other = start_two(fleet)
    fleet.commit({f"{app}/contested.yaml": config_map("contested", release=app) for app in (one, other)})
    lab.wait("both warned", lambda: all("SharedResourceWarning" in lab.conditions(app) for app in (one, other)))

    for _ in range(3):
        fleet.refresh()
        time.sleep(1)
    assert len([e for e in lab.writes() if e.name == "contested"]) <= 3
    assert all("SharedResourceWarning" in lab.conditions(app) for app in (one, other))

    fleet.commit({f"{tracked_to(lab, 'contested')}/contested.yaml": None})
    fleet.wait_settled()
    lab.wait("the warnings gone", lambda: not lab.conditions(one) and not lab.conditions(other))
    assert fleet.deleted == []


@pytest.mark.parametrize("first", ["giver", "taker"])
def test_an_object_moved_in_one_commit_is_never_deleted(lab, first):
    fleet = Fleet(lab, 4)
    _, giver, taker = start_two(fleet)
    fleet.commit({f"{giver}/moved.yaml": config_map("moved"), f"{giver}/dropped.yaml": config_map("dropped")})
    fleet.wait_settled()
    uid = lab.get("configmaps", "moved")["metadata"]["uid"]

    move = {f"{giver}/moved.yaml": None, f"{taker}/moved.yaml": config_map("moved"), f"{giver}/dropped.yaml": None}
    fleet.commit(move, refresh=False)
    ahead = giver if first == "giver" else taker
    lab.refresh(ahead)
    lab.wait(f"the {first} syncing", lambda: lab.status(ahead, "operationState.syncResult.revision") == fleet.revision)
    time.sleep(1)
    fleet.refresh()
    fleet.wait_settled()
    assert lab.get("configmaps", "moved")["metadata"]["uid"] == uid
    assert tracked_to(lab, "moved") == taker
    lab.wait("the dropped object pruned", lambda: fleet.deleted)
    assert fleet.deleted == ["dropped"]


def test_an_object_moved_during_an_outage_of_git_is_not_deleted_by_the_first_to_recover(lab):
    fleet = Fleet(lab, 4)
    shards, giver, taker = start_two(fleet, lease="60s")
    fleet.commit({f"{giver}/moved.yaml": config_map("moved")})
    fleet.wait_settled()

    lab.git_daemon.kill()
    fleet.refresh()
    lab.wait("all in error", lambda: all("ComparisonError" in lab.conditions(name) for name in fleet.names))
    shards["b"].freeze()
    fleet.commit({f"{giver}/moved.yaml": None, f"{taker}/moved.yaml": config_map("moved")}, refresh=False)
    lab.git_daemon.start()
    lab.wait("the prune held", lambda: lab.status(giver, "sync.status") == "OutOfSync")
    time.sleep(2)
    shards["b"].thaw()
    fleet.wait_settled()
    assert tracked_to(lab, "moved") == taker and fleet.deleted == []


def test_an_application_still_wants_its_objects_after_an_outage_of_git(lab):
    repo = lab.repo()
    repo.commit({"giver/a.yaml": config_map("a"), "giver/m.yaml": config_map("moved"), "taker/b.yaml": config_map("b")})
    for name in ("giver", "taker"):
        lab.app(name, repo, name, automated=False)
    lab.up("--app-resync", "0")
    lab.sync("giver")
    lab.wait_settled("giver")
    revision = repo.commit({"giver/m.yaml": None, "taker/m.yaml": config_map("moved")})
    lab.refresh("taker")
    lab.wait("the taker compared", lambda: lab.status("taker", "sync.revision") == revision)

    lab.git_daemon.kill()
    lab.refresh("taker")
    lab.wait("the outage reported", lambda: "ComparisonError" in lab.conditions("taker"))
    wanted = [(item["name"], item["status"], item.get("requiresPruning")) for item in lab.status("taker", "resources")]
    assert wanted == [("b", "Unknown", None), ("moved", "Unknown", None)]


def test_an_automated_sync_does_not_prune_what_a_later_commit_has_brought_back(lab):
    fleet = Fleet(lab, 1)
    app, kept = fleet.names[0], {"app-0/kept.yaml": config_map("kept")}
    fleet.commit(kept)
    fleet.start("a")
    fleet.wait_settled()
    fleet.repo.commit({"app-0/kept.yaml": None, "app-0/hook.yaml": job("migrate", HOOK, fate="wait")})
    finish_hook = start_waiting_hook(fleet, app)
    fleet.commit(kept | {"app-0/hook.yaml": None}, refresh=False)
    finish_hook()
    fleet.wait_settled()
    assert fleet.deleted == []


@pytest.mark.parametrize("old_owner", ["running", "frozen"])
def test_an_application_that_changes_project_in_mid_sync_has_one_writer_throughout(lab, old_owner):
    fleet = Fleet(lab, 4, projects=4)
    shards, app, neighbour = start_two(fleet, "--shard-by", "project", lease="4s")
    start = time.time()
    finish_hook = start_waiting_hook(fleet, app)
    if old_owner == "frozen":
        shards["a"].freeze()
    lab.patch("applications", app, {"spec": {"project": fleet.projects[neighbour]}})
    finish_hook()
    fleet.wait_settled()
    if old_owner == "frozen":
        evicted = next(
            e.time for e in lab.requests(start) if e.verb == "delete" and e.name == "flotilla-shard-a" and e.ok
        )
        assert [e for e in lab.writes(start) if e.shard == "b" and e.name == app and e.time < evicted] == []
        shards["a"].thaw()
        wait_until_shared(lab, *shards.values())
    assert hook_writes(lab) == [("a", "create")]
    writers = fleet.writers(app, start)
    assert writers[:2] == ["a", "b"] and (old_owner == "frozen" or len(writers) == 2)
