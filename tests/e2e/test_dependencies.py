"""The annotation flotilla/depends-on."""

from ordering import HOOK, assert_rests, let_pods_run, refreshed, value, wait_explained, wait_for_message

from lab import config_map, deployment, job, manifest
from lab.fleet import Fleet, wait_until_shared
from lab.installation import IN_CLUSTER

CASCADE = {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}


def after(names):
    return {"annotations": {"flotilla/depends-on": names}}


def depend(lab, name, names):
    lab.patch("applications", name, {"metadata": after(names)})


def test_a_chain_on_three_shards_syncs_in_order_through_a_kill(lab):
    fleet = Fleet(lab, 9)
    shards = {name: fleet.start(name, lease="6s") for name in "xyz"}
    wait_until_shared(lab, *shards.values())
    fleet.wait_settled()
    owned = wait_until_shared(lab, *shards.values())
    a, b, c = (owned[name][0] for name in "xyz")
    depend(lab, b, a)
    depend(lab, c, b)

    files = {f"{name}/web.yaml": deployment(f"web-{name}", fate="wait") for name in (a, b, c)}
    revision = fleet.repo.commit(files)
    # Only the last of the chain hears of the commit.
    lab.refresh(c)
    wait_explained(lab, c, f"Application {b}, which depends on {a}, which is Progressing")
    shards["y"].kill()
    wait_until_shared(lab, shards["x"], shards["z"])
    for name, later in ((a, (b, c)), (b, (c,)), (c, ())):
        lab.wait(f"{name} rolling out", lambda name=name: lab.status(name, "health.status") == "Progressing")
        for other in later:
            assert_rests(lab, other)
            assert not lab.get("deployments", f"web-{other}")
        let_pods_run(lab, f"web-{name}")
    lab.wait_settled(c, revision)
    assert [e.name for e in lab.writes() if e.resource == "deployments"] == [f"web-{name}" for name in (a, b, c)]


def test_a_dependency_must_have_reached_the_commit_only_on_the_same_branch(lab):
    repo, other = lab.repo(), lab.repo("other")
    repo.commit({f"{name}/c.yaml": config_map(name, v=1) for name in "ab"})
    other.commit({"c/c.yaml": config_map("c", v=1)})
    lab.app("a", repo, "a")
    lab.app("b", repo, "b", metadata=after("a"))
    lab.app("c", other, "c", metadata=after("a"))
    lab.up()
    for name in "abc":
        lab.wait_settled(name)
    # It stays Synced and Healthy at the old commit, as it would on a shard that lags.
    skip = "argocd.argoproj.io/skip-reconcile"
    lab.patch("applications", "a", {"metadata": {"annotations": {skip: "true"}}})
    revision = repo.commit({"b/c.yaml": config_map("b", v=2)})
    assert_rests(lab, "b")
    wait_explained(lab, "b", f"a, which has not reached commit {revision[:7]}")
    elsewhere = other.commit({"c/c.yaml": config_map("c", v=2)})
    lab.refresh("c")
    lab.wait_settled("c", elsewhere)
    lab.patch("applications", "a", {"metadata": {"annotations": {skip: None}}})
    lab.wait_settled("b", revision)


def test_a_failed_dependency_holds_through_a_dry_run(lab):
    repo = lab.repo()
    hook = job("check", {HOOK: "PostSync"}, fate="fail")
    repo.commit({f"{name}/c.yaml": config_map(name, v=1) for name in "ab"} | {"a/hook.yaml": hook})
    lab.app("a", repo, "a", syncPolicy={"automated": {}, "retry": {"limit": 0}})
    lab.app("b", repo, "b", metadata=after("a"))
    lab.up()
    lab.wait("the failure", lambda: lab.status("a", "operationState.phase") == "Failed")
    assert refreshed(lab, "a")["status"]["sync"]["status"] == "Synced"
    assert_rests(lab, "b")
    lab.sync("a", dryRun=True)
    wait_for_message(lab, "a", "successfully synced")
    refreshed(lab, "a")
    assert_rests(lab, "b")


def test_self_heal_does_not_wait_and_brings_no_commit_along(lab):
    repo = lab.repo()
    repo.commit({"a/c.yaml": config_map("a"), "b/c.yaml": config_map("b", v=1), "b/d.yaml": config_map("d", v=1)})
    lab.app("a", repo, "a")
    lab.app("b", repo, "b", metadata=after("a"))
    lab.up("--self-heal-backoff-cap-seconds", "1")
    lab.wait_settled("b")

    def assert_heals(name):
        lab.patch("configmaps", name, {"data": {"v": "by hand"}})
        lab.wait(f"{name} healed", lambda: value(lab, name) != "by hand" and "operation" not in lab.apps["b"])
        assert value(lab, name) == "1"

    repo.commit({"a/web.yaml": deployment("web", fate="wait")})
    refreshed(lab, "b")
    lab.wait("a rolling out", lambda: lab.status("a", "health.status") == "Progressing")
    assert_heals("b")
    revision = repo.commit({"b/c.yaml": config_map("b", v=2), "b/d.yaml": None, "b/e.yaml": config_map("e", v=1)})
    refreshed(lab, "b")
    wait_explained(lab, "b", "a, which is Progressing")
    assert_heals("b")
    assert_heals("d")
    assert value(lab, "e") is None
    let_pods_run(lab, "web")
    lab.wait_settled("b", revision)
    assert [value(lab, name) for name in "bde"] == ["2", None, "1"]


def test_an_unknown_name_and_a_cycle_are_conditions(lab):
    repo = lab.repo()
    repo.commit({f"{name}/c.yaml": config_map(name, v=1) for name in "ab"})
    lab.app("b", repo, "b", metadata=after("a"))
    lab.up()

    def wait_for_fault(name, text):
        lab.wait(text, lambda: text in lab.conditions(name).get("SyncError", ""))

    wait_for_fault("b", "flotilla/depends-on names Application a, which does not exist")
    lab.app("a", repo, "a", metadata=after("b"))
    wait_for_fault("a", "makes a cycle: a depends on b, which depends on a")
    wait_for_fault("b", "makes a cycle: b depends on a, which depends on b")
    assert [value(lab, name) for name in "ab"] == [None, None]
    depend(lab, "a", None)
    lab.wait_settled("b")
    assert lab.conditions("a") == lab.conditions("b") == {}
    lab.delete("applications", "a")
    wait_for_fault("b", "which does not exist")


def test_an_application_is_deleted_before_what_it_depends_on(lab):
    repo = lab.repo()
    slow = {"finalizers": ["lab.example/hold"]}
    repo.commit(
        {"a/c.yaml": config_map("a", v=1)}
        | {f"{name}/c.yaml": manifest("v1", "ConfigMap", name, metadata=slow) for name in ("b", "stranger")}
    )
    lab.project("other")
    lab.app("a", repo, "a", metadata=CASCADE)
    lab.app("b", repo, "b", metadata=CASCADE | after("a"))
    lab.app("stranger", repo, "stranger", metadata=CASCADE | after("a"), project="other")
    lab.up()
    lab.wait_settled("b")
    lab.wait_settled("stranger")
    for name in ("a", "b", "stranger"):
        lab.delete("applications", name)
    lab.wait("b's object going", lambda: "deletionTimestamp" in lab.get("configmaps", "b")["metadata"])
    wait_explained(lab, "a", "b, which depends on it, to be deleted first")
    assert value(lab, "a") == "1"
    lab.patch("configmaps", "b", {"metadata": {"finalizers": None}})
    lab.wait("a gone", lambda: set(lab.apps) == {"stranger"})
    lab.patch("configmaps", "stranger", {"metadata": {"finalizers": None}})


def test_neither_a_dependent_that_stays_nor_a_parent_stops_a_deletion(lab):
    repo = lab.repo()
    spec = {
        "project": "default",
        "source": {"repoURL": repo.url, "path": "a", "targetRevision": "main"},
        "destination": {"server": IN_CLUSTER, "namespace": lab.dest},
        "syncPolicy": {"automated": {}},
    }
    child = manifest("argoproj.io/v1alpha1", "Application", "a", metadata=CASCADE, spec=spec)
    repo.commit({"apps/a.yaml": child} | {f"{name}/c.yaml": config_map(name, v=1) for name in "ab"})
    lab.app("parent", repo, "apps", namespace=lab.ns, metadata=CASCADE)
    lab.app("b", repo, "b", metadata=after("a"))
    lab.up()
    lab.wait_settled("b")
    depend(lab, "parent", "a")
    lab.delete("applications", "parent")
    lab.wait("both gone", lambda: set(lab.apps) == {"b"})
    assert [value(lab, name) for name in "ab"] == [None, "1"]
