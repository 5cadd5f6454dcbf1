"""The controller on the fields that Argo CD 3.5 added, and on what 2.x left behind."""

import time

import pytest

from lab import ARGOCD, FLOTILLA, Lab, Plane, config_map, manifest
from lab.installation import IN_CLUSTER
from lab.sources import basic, git_backend

GPG = {"ARGOCD_GPG_ENABLED": "true"}


@pytest.fixture(scope="module")
def open_plane():
    """With Flotilla's own CRDs, as those of Argo CD 3.4 drop the new fields."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAB_OWN_CRDS", "1")
        with Plane(audited=False) as plane:
            patch.undo()
            yield plane


@pytest.fixture
def new_lab(open_plane):
    with Lab(open_plane) as lab:
        yield lab


def policy(mode):
    gpg = {"mode": mode, "keys": ["4AEE18F83AFDEB23"]}
    return {"git": {"policies": [{"repos": [{"url": "*"}], "gpg": gpg}]}}


def wait_for_error(lab, name, text):
    lab.wait(f"{name}: {text}", lambda: text in lab.conditions(name).get("ComparisonError", ""))


def tagged(lab):
    repo = lab.repo()
    for tag in ("a/1.0.1", "b/1.0.2", "1.0.9"):
        repo.commit({f"{name}/c.yaml": config_map(name, tag=tag) for name in ("a", "b", "unsigned")})
        repo.git("tag", tag)
    return repo


def test_tag_prefixes_and_source_integrity_reach_the_repo_server(new_lab):
    lab, repo = new_lab, tagged(new_lab)
    for name in "ab":
        lab.app(name, repo, name, source={"targetRevision": "1.0.*", "tagPrefix": f"{name}/"})
    lab.project("signed", sourceIntegrity=policy("strict"))
    lab.app("unsigned", repo, "unsigned", project="signed")
    lab.repo_server(FLOTILLA, env=GPG)
    lab.controller(FLOTILLA, env=GPG)
    for name, tag in {"a": "a/1.0.1", "b": "b/1.0.2"}.items():
        lab.wait_settled(name)
        assert lab.get("configmaps", name)["data"] == {"tag": tag}
    wait_for_error(lab, "unsigned", "unsigned (key_id=)")
    assert lab.get("configmaps", "unsigned") is None
    lab.patch("appprojects", "signed", {"spec": {"sourceIntegrity": policy("none")}})
    lab.wait("the sync", lambda: lab.get("configmaps", "unsigned"))


def test_a_repo_server_that_would_drop_them_deploys_nothing(new_lab):
    lab, repo = new_lab, tagged(new_lab)
    lab.argocd = "argocd"
    lab.app("a", repo, "a", source={"targetRevision": "1.0.*", "tagPrefix": "a/"})
    lab.project("signed", sourceIntegrity=policy("strict"))
    lab.app("b", repo, "b", project="signed")
    # Argo CD's image has a script of this name, which prints nothing for an unsigned commit.
    wrapper = lab.dir / "bin/git-verify-wrapper.sh"
    wrapper.parent.mkdir()
    wrapper.write_text("#!/bin/sh\n")
    wrapper.chmod(0o755)
    lab.repo_server(ARGOCD, env={"PATH": f"{wrapper.parent}:{lab.env['PATH']}"})
    lab.controller(FLOTILLA, env=GPG)
    wait_for_error(lab, "a", "tagPrefix needs a repo-server of Argo CD 3.5")
    wait_for_error(lab, "b", "did not verify the history")
    assert [lab.get("configmaps", name) for name in "ab"] == [None, None]


def test_an_application_of_applications_says_so(new_lab):
    lab, repo = new_lab, new_lab.repo()
    spec = {
        "project": "default",
        "source": {"repoURL": repo.url, "path": "child"},
        "destination": {"server": IN_CLUSTER, "namespace": lab.dest},
    }
    child = manifest("argoproj.io/v1alpha1", "Application", "child", spec=spec)
    repo.commit({"parent/child.yaml": child, "child/c.yaml": config_map("c")})
    lab.app("parent", repo, "parent", namespace=lab.ns)
    lab.up()
    lab.wait("the summary", lambda: lab.status("parent", "summary.isAppOfApps"))
    lab.wait("the child's status", lambda: lab.status("child", "sync.status"))
    assert not lab.status("child", "summary.isAppOfApps")


def test_a_sync_under_way_overruns_into_a_window_that_lets_it(new_lab):
    lab, repo = new_lab, new_lab.repo()
    repo.commit({"a/late.yaml": config_map("late")})
    # It shut a minute or two ago, and the operation began well before.
    shut_at = time.gmtime(time.time() - 60)
    window = {"kind": "deny", "schedule": f"{shut_at.tm_min} {shut_at.tm_hour} * * *", "duration": "1h"}
    windows = [window | {"applications": ["*"]}]
    lab.project("windowed", syncWindows=windows)
    lab.app("a", repo, "a", project="windowed", automated=False)
    operation = {"initiatedBy": {"username": "lab"}, "sync": {}}
    began = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 600))
    state = {"operation": operation, "phase": "Running", "startedAt": began}
    lab.patch("applications", "a", {"operation": operation, "status": {"operationState": state}})
    lab.up()
    lab.wait("the window's refusal", lambda: "window" in lab.status("a", "operationState.message", ""))
    assert lab.get("configmaps", "late") is None
    lab.patch("appprojects", "windowed", {"spec": {"syncWindows": [windows[0] | {"syncOverrun": True}]}})
    lab.wait("the sync", lambda: lab.get("configmaps", "late"))


def test_without_enforcement_a_sync_that_has_no_service_account_runs_as_the_controller(lab):
    repo = lab.repo()
    repo.commit({"a/c.yaml": config_map("c")})
    lab.settings({"application.sync.impersonation.enabled": "true"})
    lab.app("a", repo, "a", automated=False)
    lab.up()
    lab.sync("a")
    lab.wait("the refusal", lambda: "no matching service account" in lab.status("a", "operationState.message", ""))
    lab.settings({"application.sync.impersonation.enforced": "false"})
    lab.wait("a sync", lambda: lab.get("configmaps", "c") or ("operation" not in lab.apps["a"] and lab.sync("a")))


def test_what_argocd_2_left_behind_is_named_and_stops_nothing(lab, serve):
    repo = lab.repo()
    repo.commit({"a/kept.yaml": config_map("kept")})
    labels = {"app.kubernetes.io/instance": "labelled"}
    for name in ("kept", "not-in-git"):
        lab.create("configmaps", {"metadata": {"name": name, "labels": labels}})
    private = f"{serve(git_backend(lab, basic())).url}/repo"
    lab.settings({"repositories": f"- url: {private}\n  passwordSecret: {{name: s, key: k}}\n"})
    lab.app("private", repo, "a", source={"repoURL": private})
    lab.app("labelled", repo, "a", automated=False)
    shard = lab.up()
    wait_for_error(lab, "private", "listed under `repositories` in argocd-cm")
    lab.wait(
        "the warning", lambda: "resourceTrackingMethod" in lab.conditions("labelled").get("TrackingLabelWarning", "")
    )
    lab.sync("labelled", prune=True)
    lab.wait("the sync", lambda: lab.status("labelled", "operationState.phase") == "Succeeded")
    lab.wait("the warning's end", lambda: not lab.conditions("labelled"))
    assert lab.get("configmaps", "not-in-git")
    assert shard.output().count("argocd-cm has `repositories`") == 1
