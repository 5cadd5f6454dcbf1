"""The main job of `flotilla up`: commits go out, drift is healed, and nothing is pruned on bad input."""

import time

import pytest

from lab import ROOT, config_map, deployment, dig, manifest

NO_POLL = ("--app-resync", "0")
CASCADE = {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}


def data(lab, name):
    return dig(lab.get("configmaps", name), "data")


def deletes(lab):
    return [(event.resource, event.name) for event in lab.writes() if event.verb == "delete"]


def test_sample_monorepo_syncs_and_then_stays_quiet(lab):
    source, names = ROOT / "examples/monorepo", ("storefront", "checkout", "search")
    repo = lab.repo()
    revision = repo.commit({str(f.relative_to(source)): f.read_bytes() for f in source.rglob("*") if f.is_file()})
    for name in names:
        lab.app(name, repo, f"apps/{name}")
    shard = lab.up(*NO_POLL)
    for name in names:
        lab.wait_settled(name, revision)
        lab.wait(f"images of {name}", lambda name=name: lab.status(name, "summary.images"))

    assert [lab.status(name, "sourceType") for name in names] == ["Directory", "Kustomize", "Helm"]
    assert lab.status("search", "summary.images") == ["registry.example/search:1.0.0"]
    assert [(r["kind"], r["status"]) for r in lab.status("storefront", "resources")] == [
        ("ConfigMap", "Synced"),
        ("Service", "Synced"),
        ("Deployment", "Synced"),
    ]
    assert [entry["revision"] for entry in lab.status("checkout", "history")] == [revision]
    table = lab.run("kubectl", "get", "applications", "search", "--no-headers").stdout
    assert table.split()[:3] == ["search", "Synced", "Healthy"]
    assert shard.metric("argocd_app_info", sync_status="Synced", health_status="Healthy") == 3
    assert shard.metric("argocd_app_sync_total", phase="Succeeded") == 3

    # A restart compares everything again, and must find nothing to write.
    shard.stop()
    since = time.time()
    shard = lab.up(*NO_POLL)
    lab.wait(
        "every Application compared", lambda: shard.has_metrics() and shard.metric("argocd_app_reconcile_count") >= 3
    )
    shard.stop()
    assert lab.writes(since) == []


def test_poll_rolls_out_a_commit_and_prunes_a_removed_file(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a", colour="red", size="big"), "app/b.yaml": config_map("b")})
    lab.app("app", repo, "app")
    lab.up("--app-resync", "1s", "--app-resync-jitter", "0")
    lab.wait_settled("app")

    revision = repo.commit({"app/a.yaml": config_map("a", colour="blue"), "app/b.yaml": None})
    lab.wait_settled("app", revision)
    assert data(lab, "a") == {"colour": "blue"}
    assert lab.get("configmaps", "b") is None

    since, polled = time.time(), lab.status("app", "reconciledAt")
    lab.wait("another poll", lambda: lab.status("app", "reconciledAt") > polled)
    assert {event.resource for event in lab.writes(since)} <= {"applications", "events"}


def test_drift_is_healed_with_no_poll_and_no_git_server(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a", colour="red")})
    lab.app("app", repo, "app")
    lab.up(*NO_POLL, "--self-heal-backoff-timeout-seconds", "0")
    lab.wait_settled("app")
    lab.git_daemon.kill()

    lab.patch("configmaps", "a", {"data": {"colour": "green", "theirs": "kept"}})
    lab.wait("the edit undone", lambda: data(lab, "a") == {"colour": "red", "theirs": "kept"})
    lab.delete("configmaps", "a")
    lab.wait("the object back", lambda: data(lab, "a") == {"colour": "red"})


def test_one_refresh_serves_the_repository_and_unchanged_applications_cost_one_write(lab):
    repo, names = lab.repo(), ("a", "b", "c")
    repo.commit({f"{name}/c.yaml": config_map(name, release=1) for name in names})
    for name in names:
        lab.app(name, repo, name)
    lab.up(*NO_POLL)
    for name in names:
        lab.wait_settled(name)

    since, revision = time.time(), repo.commit({"b/c.yaml": config_map("b", release=2)})
    lab.refresh("a")
    for name in names:
        lab.wait_settled(name, revision)
    assert data(lab, "b") == {"release": "2"}
    assert "argocd.argoproj.io/refresh" not in dig(lab.apps["a"], "metadata.annotations", {})
    lab.wait("the audit log", lambda: any(event.name == "c" for event in lab.writes(since)))
    assert [event.name for event in lab.writes(since) if event.name in ("a", "c")] == ["a", "c"]


def test_branches_tags_commits_and_head(lab):
    repo = lab.repo()
    first = repo.commit({"app/c.yaml": config_map("c")})
    repo.git("tag", "-a", "v1", "-m", "release")
    repo.git("branch", "stable")
    second = repo.commit({"app/c.yaml": config_map("c", newer=1)})
    wanted = {"v1": first, "stable": first, first: first, "HEAD": second, "": second}
    for n, target in enumerate(wanted):
        lab.app(f"app-{n}", repo, "app", source={"targetRevision": target}, automated=False)
    lab.up(*NO_POLL)
    lab.wait("all compared", lambda: all(lab.status(f"app-{n}", "sync.status") for n in range(len(wanted))))
    assert [lab.status(f"app-{n}", "sync.revision") for n in range(len(wanted))] == list(wanted.values())


def test_manual_sync_waits_to_be_asked_and_prunes_only_when_told(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a"), "app/b.yaml": config_map("b")})
    lab.app("app", repo, "app", automated=False)
    lab.up(*NO_POLL)
    lab.wait("OutOfSync", lambda: lab.status("app", "sync.status") == "OutOfSync")
    assert lab.status("app", "health.status") == "Missing"
    assert lab.get("configmaps", "a") is None
    lab.sync("app")
    lab.wait_settled("app")

    revision = repo.commit({"app/b.yaml": None})
    lab.sync("app")
    lab.wait("the sync", lambda: lab.status("app", "sync.revision") == revision and "operation" not in lab.apps["app"])
    assert lab.get("configmaps", "b")
    lab.sync("app", prune=True)
    lab.wait_settled("app", revision)
    assert deletes(lab) == [("configmaps", "b")]


def test_deleting_an_application_removes_its_objects_only_with_the_finalizer(lab):
    repo = lab.repo()
    repo.commit({"gone/a.yaml": config_map("a") + "---\n" + deployment("a"), "kept/b.yaml": config_map("b")})
    lab.app("gone", repo, "gone", metadata=CASCADE)
    lab.app("kept", repo, "kept")
    lab.up(*NO_POLL)
    for name in ("gone", "kept"):
        lab.wait_settled(name)
        lab.delete("applications", name)
    lab.wait("both gone", lambda: not lab.apps)
    assert (lab.get("configmaps", "a"), lab.get("deployments", "a"), lab.items("pods")) == (None, None, [])
    assert lab.get("configmaps", "b")


def alias_bomb():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]
    return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: bomb}\n" + "\n".join(levels)


def test_bad_input_is_reported_prunes_nothing_and_holds_up_nobody(lab):
    broken = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: [unclosed\n"
    refused = manifest("v1", "ConfigMap", "Not_A_Name")
    cases = {
        "yaml": ({"yaml/c.yaml": broken}, "ComparisonError", ("c.yaml", "line ")),
        "bomb": ({"bomb/c.yaml": alias_bomb()}, "ComparisonError", ("c.yaml", "alias")),
        "path": ({"path/c.yaml": None}, "ComparisonError", ("path",)),
        "huge": ({"huge/c.yaml": config_map("huge", text="x" * 11_000_000)}, "ComparisonError", ("10",)),
        "empty": ({"empty/c.yaml": "# nothing\n"}, "SyncError", ("wipe out",)),
        "kind": ({"kind/d.yaml": manifest("no.example/v1", "Gadget", "g")}, "SyncError", ("Gadget",)),
        "refused": ({"refused/d.yaml": refused}, "SyncError", ("Not_A_Name",)),
    }
    repo = lab.repo()
    repo.commit({f"{name}/c.yaml": config_map(name) for name in [*cases, "fine"]})
    policy = {"automated": {"prune": True, "selfHeal": True}, "retry": {"limit": 0}}
    for name in [*cases, "fine"]:
        lab.app(name, repo, name, syncPolicy=policy)
    lab.app("revision", repo, "fine", source={"targetRevision": "no-such-branch"})
    lab.app("unreachable", repo, "fine", source={"repoURL": "git://127.0.0.1:1/repo"})
    lab.up(*NO_POLL)
    for name in [*cases, "fine"]:
        lab.wait_settled(name)

    changes = {path: text for files, _, _ in cases.values() for path, text in files.items()}
    revision = repo.commit(changes | {"fine/c.yaml": config_map("fine", release=2)})
    lab.refresh("fine")
    lab.wait_settled("fine", revision)
    cases["revision"] = ({}, "ComparisonError", ("no-such-branch",))
    cases["unreachable"] = ({}, "ComparisonError", ("127.0.0.1",))
    for name, (_, condition, words) in cases.items():
        message = lab.wait(f"{condition} on {name}", lambda name=name, kind=condition: lab.conditions(name).get(kind))
        assert all(word in message for word in words), message
    assert deletes(lab) == []

    repo.git("revert", "--no-edit", "HEAD")
    lab.refresh("fine")
    for name in ("yaml", "bomb", "path", "huge", "empty", "kind", "refused"):
        lab.wait_settled(name, repo.git("rev-parse", "HEAD"))
        assert lab.conditions(name) == {}


def test_a_symlink_out_of_the_repository_is_refused(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a")})
    (repo.path / "app/leak.yaml").symlink_to(lab.kubeconfig)
    repo.commit({})
    lab.app("app", repo, "app")
    lab.up(*NO_POLL)
    assert "leak.yaml" in lab.wait("a condition", lambda: lab.conditions("app").get("ComparisonError"))
    assert lab.get("configmaps", "a") is None


def test_project_rules_hold_and_an_edit_takes_effect_at_once(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a")})
    lab.project("strict", sourceRepos=["https://git.example/*"], destinations=[{"server": "*", "namespace": "other"}])
    lab.app("app", repo, "app", project="strict")
    lab.app("lost", repo, "app", project="absent")
    lab.up(*NO_POLL)
    lab.wait("conditions", lambda: lab.conditions("app") and lab.conditions("lost"))
    messages = " ".join(condition["message"] for condition in lab.status("app", "conditions"))
    assert "is not permitted in project 'strict'" in messages and "allowed destinations" in messages
    assert "project absent which does not exist" in lab.conditions("lost")["InvalidSpecError"]
    assert lab.get("configmaps", "a") is None

    lab.patch(
        "appprojects", "strict", {"spec": {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}}
    )
    lab.wait_settled("app")
    assert lab.conditions("app") == {}


def test_a_deleted_project_keeps_its_finalizer_while_it_is_used(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a")})
    for name in ("used", "unused"):
        lab.project(name)
        lab.patch("appprojects", name, {"metadata": CASCADE})
    lab.app("app", repo, "app", project="used")
    lab.up(*NO_POLL)
    for name in ("used", "unused"):
        lab.delete("appprojects", name)
    lab.wait("the unused Project gone", lambda: not lab.get("appprojects", "unused"))
    assert lab.get("appprojects", "used")


def test_malformed_settings_stop_syncing_until_they_are_fixed(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a")})
    lab.settings({"resource.inclusions": "not: [a, list"})
    lab.app("app", repo, "app")
    lab.up(*NO_POLL)
    assert "resource.inclusions" in lab.wait("a condition", lambda: lab.conditions("app").get("UnknownError"))
    assert lab.get("configmaps", "a") is None
    lab.settings({"resource.inclusions": None})
    lab.wait_settled("app")


def test_applications_in_other_namespaces_need_the_flag_and_their_project(lab):
    repo, team, stranger = lab.repo(), lab.namespace("team"), lab.namespace("stranger")
    repo.commit({"app/a.yaml": config_map("a")})
    lab.project("open", sourceNamespaces=["team-*"])
    for namespace, name, project in ((team, "in", "open"), (team, "out", "default"), (stranger, "in", "open")):
        spec = {
            "project": project,
            "source": {"repoURL": repo.url, "path": "app"},
            "destination": {"name": "in-cluster", "namespace": lab.dest},
            "syncPolicy": {"automated": {}},
        }
        lab.create("applications", manifest("argoproj.io/v1alpha1", "Application", name, spec=spec), namespace)
    lab.up(*NO_POLL, "--application-namespaces", team)

    live = lab.wait("the object", lambda: lab.get("configmaps", "a"))
    assert live["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"].startswith(f"{team}_in:")
    refusal = lab.wait("a condition", lambda: dig(lab.get("applications", "out", team), "status.conditions"))
    assert "is not permitted to use project 'default'" in refusal[0]["message"]
    assert "status" not in lab.get("applications", "in", stranger)


def test_orphans_are_counted_as_they_come_and_go(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a")})
    lab.project("tidy", orphanedResources={"warn": True, "ignore": [{"kind": "ConfigMap", "name": "ok-*"}]})
    lab.app("app", repo, "app", project="tidy")
    lab.up(*NO_POLL)
    lab.wait_settled("app")
    for name in ("ok-1", "stray"):
        lab.create("configmaps", config_map(name))
    lab.wait(
        "a warning",
        lambda: lab.conditions("app") == {"OrphanedResourceWarning": "Application has 1 orphaned resources"},
    )
    lab.delete("configmaps", "stray")
    lab.wait("no warning", lambda: lab.conditions("app") == {})


def test_skip_reconcile_leaves_an_application_alone_until_it_is_removed(lab):
    repo = lab.repo()
    repo.commit({"a/a.yaml": config_map("a"), "b/b.yaml": config_map("b")})
    lab.app("a", repo, "a", metadata={"annotations": {"argocd.argoproj.io/skip-reconcile": "true"}})
    lab.app("b", repo, "b")
    lab.up(*NO_POLL)
    lab.wait_settled("b")
    assert "status" not in lab.apps["a"]
    lab.patch("applications", "a", {"metadata": {"annotations": None}})
    lab.wait_settled("a")


def waves():
    return {
        "app/first.yaml": deployment("first", fate="wait"),
        "app/second.yaml": config_map("second", {"argocd.argoproj.io/sync-wave": "1"}),
    }


def release_pods(lab):
    for pod in lab.wait("a Pod", lambda: lab.items("pods")):
        lab.patch("pods", pod["metadata"]["name"], {"metadata": {"annotations": {"lab/pod": "ok"}}})


def test_kill_in_mid_sync_loses_nothing(lab):
    repo = lab.repo()
    revision = repo.commit(waves())
    lab.app("app", repo, "app")
    shard = lab.up(*NO_POLL, "--lease-duration", "4s")
    lab.wait("the first wave", lambda: lab.get("deployments", "first"))
    shard.kill()
    started = dig(lab.get("applications", "app"), "status.operationState.startedAt")
    assert started and lab.get("configmaps", "second") is None

    release_pods(lab)
    lab.up(*NO_POLL)
    lab.wait_settled("app", revision)
    assert lab.status("app", "operationState.startedAt") == started
    assert len(lab.status("app", "history")) == 1


@pytest.mark.own_plane
def test_api_server_restart_in_mid_sync_loses_nothing(lab):
    repo = lab.repo()
    repo.commit(waves())
    lab.app("app", repo, "app")
    lab.up("--app-resync", "2s", "--app-resync-jitter", "0")
    lab.wait("the first wave", lambda: lab.get("deployments", "first"))
    lab.plane.apiserver.kill()
    revision = repo.commit({"app/third.yaml": config_map("third")})
    lab.plane.apiserver.start()

    release_pods(lab)
    lab.wait_settled("app", revision, timeout=180)
    assert lab.get("configmaps", "second") and lab.get("configmaps", "third")
    assert deletes(lab) == []


def test_a_refresh_costs_a_calm_application_one_write_and_misses_no_change(lab):
    lab.settings({"resource.customizations.ignoreResourceUpdates.ConfigMap": "jsonPointers: [/data]"})
    repo = lab.repo()
    repo.commit({"a/a.yaml": config_map("a", colour="red")})
    lab.app("a", repo, "a")
    lab.up("--app-resync", 0)
    lab.wait_settled("a")

    def refresh(**spec):
        changes = {"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}, "spec": spec}
        lab.patch("applications", "a", changes)
        lab.wait("the refresh", lambda: not lab.get("applications", "a")["metadata"].get("annotations"))

    refresh()
    since, revision = time.time(), repo.commit({"elsewhere": "1"})
    refresh()
    assert lab.get("applications", "a")["status"]["sync"]["revision"] == revision
    lab.wait("the audit log", lambda: [e for e in lab.writes(since) if e.resource == "applications"])
    assert [e.resource for e in lab.writes(since) if e.resource != "events"] == ["applications"]

    lab.patch("configmaps", "a", {"data": {"colour": "green"}})
    lab.wait("the ignored update healed", lambda: refresh() or lab.get("configmaps", "a")["data"]["colour"] == "red")
    lab.wait_settled("a")
    refresh()
    other = lab.namespace("other")
    refresh(destination={"namespace": other})
    lab.wait("the new destination", lambda: lab.get("configmaps", "a", other))
