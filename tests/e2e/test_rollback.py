"""flotilla pause, resume and rollback. test_holds.py has the controller's side."""

import json

import pytest
from acting import deeds, engine, grant, names, refusal, results

from lab import config_map, free_port, job, manifest, tool
from lab.installation import IN_CLUSTER


def value(lab, name="a"):
    return lab.get("configmaps", name)["data"]["v"]


def hold(lab):
    return json.loads(lab.flotilla("status", "-o", "json").stdout)["applications"][0].get("hold")


def assert_at_rest(lab, expected):
    """A refresh is answered in the write that would start an automated sync, or after that sync."""
    assert results(lab, "refresh", "a")[0]["sync"] == "OutOfSync"
    assert "operation" not in lab.get("applications", "a") and value(lab) == expected


def test_pause_and_resume(lab):
    repo = lab.repo()
    first = repo.commit({"a/a.yaml": config_map("a", v=1)})
    lab.app("a", repo, "a")
    assert "no shard of Flotilla is running" in lab.flotilla("pause", "a").stderr
    lab.flotilla("resume", "--all")
    lab.up()
    lab.flotilla("wait", "a")
    assert "run `flotilla pause a` first" in refusal(lab, "sync", "a", "--revision", first)
    lab.flotilla("pause", "a", "--dry-run")
    assert hold(lab) is None

    assert lab.flotilla("pause", "a", "--reason", "migration").stderr == ""
    assert hold(lab).items() >= {"kind": "pause", "by": engine(lab), "reason": "migration"}.items()
    assert "paused by system:" in lab.flotilla("status", "--unsettled").stdout
    assert lab.flotilla("pause", "a").stdout.endswith(": migration\n")
    lab.patch("configmaps", "a", {"data": {"v": "by hand"}})
    second = repo.commit({"a/a.yaml": config_map("a", v=2)})
    assert_at_rest(lab, "by hand")
    lab.flotilla("sync", "a", "--revision", first)
    lab.flotilla("resume", "a", "--dry-run")
    assert_at_rest(lab, "1")

    # A rollback's hold would end with the next commit, so it must not replace the pause.
    assert results(lab, "rollback", "a")[0]["hold"]["kind"] == "pause"
    lab.flotilla("resume", "a")
    assert results(lab, "wait", "a")[0]["revisions"] == [second] and value(lab) == "2"
    assert lab.flotilla("resume", "a").stdout == "a: was not paused\n"
    assert {f"{engine(lab)} paused automated sync: migration", f"{engine(lab)} resumed automated sync"} <= {*deeds(lab)}


def test_rollback_of_an_automated_application(lab):
    repo = lab.repo()
    lab.app("a", repo, "a")
    first = repo.commit({"a/a.yaml": config_map("a", v=1)})
    lab.up()
    lab.flotilla("wait", "a")
    assert "no earlier entry" in refusal(lab, "rollback", "a")
    repo.commit({"a/a.yaml": config_map("a", v=2), "a/extra.yaml": config_map("extra")})
    lab.flotilla("wait", "a")
    assert "no entry 7" in refusal(lab, "rollback", "a", 7)
    assert "extra: Pruned" in lab.flotilla("rollback", "a", "--prune", "--dry-run").stdout
    assert hold(lab) is None and value(lab) == "2"

    shown = lab.flotilla("rollback", "a").stdout
    assert "1 later object is left" in shown and "until its manifests change or you run `flotilla resume a`" in shown
    assert shown.endswith(f"a: rollback to 0 ({first[:7]}) succeeded\n")
    assert f"{engine(lab)} initiated rollback to 0" in deeds(lab)
    repo.commit({"other.txt": "1"})
    assert_at_rest(lab, "1")
    lab.flotilla("resume", "a")
    lab.flotilla("wait", "a")
    assert value(lab) == "2"
    lab.flotilla("rollback", "a", 0, "--prune")
    assert names(lab) == {"a"} and hold(lab)["kind"] == "rollback"

    # The fix ends the hold, and then gets stuck.
    hook = job("check", {"argocd.argoproj.io/hook": "PostSync"}, fate="wait")
    repo.commit({"a/a.yaml": config_map("a", v=3), "a/check.yaml": hook})
    lab.flotilla("refresh", "a")
    lab.wait("the hook", lambda: lab.get("jobs", "check"))
    assert "run `flotilla terminate a`" in refusal(lab, "rollback", "a") and hold(lab) is None
    lab.flotilla("terminate", "a")
    lab.flotilla("rollback", "a", 4, "--dry-run")
    assert "`flotilla rollback a 4` goes to the last one that succeeded" in refusal(lab, "rollback", "a")
    lab.flotilla("rollback", "a", 4)
    assert_at_rest(lab, "1")


def test_a_refused_rollback_leaves_no_hold(lab):
    repo, token = lab.repo(), lab.service_account("limited")
    lab.app("a", repo, "a")
    source = {"repoURL": repo.url, "path": "a"}
    history = [
        {"id": i, "revision": str(i) * 40, "deployedAt": "2030-01-01T00:00:00Z", "source": source} for i in (0, 1)
    ]
    lab.patch("applications", "a", {"status": {"history": history}})
    grant(lab, "limited", applications=["get", "list", "watch"])
    assert 'cannot patch resource "applications"' in refusal(lab, "rollback", "a", env=lab.env_for(token=token))
    assert [write.verb for write in lab.wait("the undoing", lambda: undone(lab))] == ["create", "delete"]
    assert hold(lab) is None


def undone(lab):
    writes = [request for request in lab.requests() if request.resource == "leases" and request.is_write]
    return len(writes) > 1 and writes


def test_several_sources(lab):
    repo, other = lab.repo(), lab.repo("other")
    old = [repo.commit({"a/a.yaml": config_map("a", v=1)}), other.commit({"b/b.yaml": config_map("b", v=1)})]
    new = [repo.commit({"a/a.yaml": config_map("a", v=2)}), other.commit({"b/b.yaml": config_map("b", v=2)})]
    lab.app("a", repo, "a", automated=False)
    sources = [{"repoURL": repo.url, "path": "a"}, {"repoURL": other.url, "path": "b", "name": "values"}]
    lab.patch("applications", "a", {"spec": {"source": None, "sources": sources}})
    lab.up()
    assert results(lab, "sync", "a", "--revision", f"values={old[1]}")[0]["operation"]["revisions"] == [new[0], old[1]]
    assert results(lab, "sync", "a")[0]["operation"]["revisions"] == new
    assert "hold" not in results(lab, "rollback", "a")[0]
    assert (value(lab, "a"), value(lab, "b")) == ("2", "1")


@pytest.mark.shared
def test_a_pause_outlasts_an_applicationset(lab):
    repo = lab.repo()
    repo.commit({"a/a.yaml": config_map("a", v=1)})
    spec = {
        "project": "default",
        "source": {"repoURL": repo.url, "path": "{{name}}"},
        "destination": {"server": IN_CLUSTER, "namespace": lab.dest},
        "syncPolicy": {"automated": {"selfHeal": True}},
    }
    expansion = {
        "generators": [{"list": {"elements": [{"name": "a"}]}}],
        "template": {"metadata": {"name": "{{name}}"}, "spec": spec},
    }
    sets = f"/apis/argoproj.io/v1alpha1/namespaces/{lab.ns}/applicationsets"
    lab.api.create(sets, json.loads(manifest("argoproj.io/v1alpha1", "ApplicationSet", "set", spec=expansion)))
    ports = [f"--{name}-addr=127.0.0.1:{free_port()}" for name in ("metrics", "probe", "webhook")]
    flags = [f"--argocd-repo-server=127.0.0.1:{lab.repo_port}", *ports]
    lab.start("applicationset", [tool("argocd"), *flags], {"ARGOCD_BINARY_NAME": "argocd-applicationset-controller"})
    lab.up()
    lab.wait_settled("a")

    lab.flotilla("pause", "a")
    lab.patch("applications", "a", {"spec": {"syncPolicy": None}})
    lab.wait("the spec put back", lambda: lab.get("applications", "a")["spec"].get("syncPolicy"))
    repo.commit({"a/a.yaml": config_map("a", v=2)})
    assert_at_rest(lab, "1")
