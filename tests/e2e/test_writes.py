"""Writes that meet another writer, or a server that lacks a schema."""

import itertools
import json

import pytest

from lab import ApiError, config_map, deployment, dig
from lab.interceptor import Interceptor

STRATEGIC = "application/strategic-merge-patch+json"


class Rival:
    """Updates a ConfigMap just before each write to it, as a controller that is faster than a round trip does."""

    def __init__(self, lab):
        self.lab, self.beats, self.writes = lab, itertools.count(), []

    def __call__(self, method, path, body):
        name = path.split("?")[0].rpartition("/configmaps/")[2]
        if method != "GET" and "/configmaps/" in path and self.lab.get("configmaps", name):
            self.lab.patch("configmaps", name, {"metadata": {"annotations": {"beat": str(next(self.beats))}}})
            self.writes.append((path, body))


@pytest.mark.parametrize("option", ["", "ServerSideApply=true", "Replace=true"])
def test_a_busy_object_is_written_and_pruned(lab, option):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a", colour="red", old=1), "app/b.yaml": config_map("b")})
    with Interceptor(lab, Rival(lab)) as cluster:
        lab.app("a", repo, "app", options=[option], destination=cluster.destination)
        lab.up()
        lab.wait_settled("a")
        revision = repo.commit({"app/a.yaml": config_map("a", colour="blue"), "app/b.yaml": None})
        lab.refresh("a")
        lab.wait_settled("a", revision)
    assert lab.get("configmaps", "a")["data"] == {"colour": "blue"}
    assert lab.get("configmaps", "b") is None


def test_a_late_patch_of_a_busy_object_cannot_undo_a_newer_one(lab):
    repo, rival = lab.repo(), Rival(lab)
    repo.commit({"app/a.yaml": config_map("a", colour="red")})
    with Interceptor(lab, rival) as cluster:
        lab.app("a", repo, "app", destination=cluster.destination)
        lab.up()
        lab.wait_settled("a")
        for colour in ("<green>", "blue"):
            late = rival.writes[-1:]
            revision = repo.commit({"app/a.yaml": config_map("a", colour=colour)})
            lab.refresh("a")
            lab.wait_settled("a", revision)
    [(path, body)] = late
    assert "resourceVersion" not in body.decode()
    with pytest.raises(ApiError):
        lab.api.call("PATCH", path, body.decode(), "application/json-patch+json")
    assert lab.get("configmaps", "a")["data"] == {"colour": "blue"}


@pytest.mark.parametrize("reply", [(404, "not found"), (200, {"components": {"schemas": {}}})])
def test_nothing_is_patched_until_the_schema_can_be_had(lab, reply):
    repo, failing = lab.repo(), [True]
    repo.commit({"app/d.yaml": deployment("web", replicas=0)})

    def hook(_method, path, _body):
        return reply if failing and path.startswith("/openapi/v3/apis/apps") else None

    def containers():
        return {c["name"]: c["image"] for c in dig(lab.get("deployments", "web"), "spec.template.spec.containers")}

    with Interceptor(lab, hook) as cluster:
        lab.app("a", repo, "app", destination=cluster.destination)
        lab.up()
        lab.wait("web created", lambda: lab.get("deployments", "web"))
        injected = {"spec": {"template": {"spec": {"containers": [{"name": "injected", "image": "i:1"}]}}}}
        lab.api.call("PATCH", lab.path("deployments", "web"), injected, STRATEGIC)
        revision = repo.commit({"app/d.yaml": deployment("web", replicas=0, image="new:1")})
        lab.refresh("a")
        lab.wait("a condition", lambda: "OpenAPI schema of apps/v1" in json.dumps(lab.conditions("a")))
        failing.clear()
        lab.wait("the commit", lambda: lab.refresh("a") or lab.settled("a", revision))
    assert containers() == {"injected": "i:1", "main": "new:1"}


@pytest.mark.parametrize("owner_exists", [True, False])
def test_a_mark_blocks_only_while_its_application_exists(lab, owner_exists):
    repo = lab.repo()
    hook = {"argocd.argoproj.io/hook": "PreSync"}
    repo.commit(
        {
            "old/all.yaml": "---\n".join(config_map(name, who="old") for name in ("hook", "plain", "unwanted")),
            "new/all.yaml": "---\n".join([config_map("hook", hook, who="new"), config_map("plain", who="new")]),
        }
    )
    lab.app("old", repo, "old", automated=False)
    lab.up()
    lab.sync("old")
    lab.wait_settled("old")
    if not owner_exists:
        lab.delete("applications", "old")
    lab.app("new", repo, "new", automated=False)
    lab.sync("new", prune=True, syncOptions=["FailOnSharedResource=true"])
    lab.wait("the sync's end", lambda: lab.status("new", "operationState.finishedAt"))
    assert (lab.status("new", "operationState.phase") == "Succeeded") != owner_exists
    taker = "old" if owner_exists else "new"
    owners = {name: lab.get("configmaps", name)["data"]["who"] for name in ("hook", "plain", "unwanted")}
    assert owners == {"hook": taker, "plain": taker, "unwanted": "old"}


def test_a_server_side_apply_needs_no_dry_run(lab):
    repo = lab.repo()
    repo.commit({"app/d.yaml": deployment("web", replicas=0), "app/c.yaml": config_map("c", kept=1, dropped=1)})
    lab.app("a", repo, "app", options=["ServerSideApply=true"])
    first = lab.up()
    lab.wait_settled("a")
    revision = repo.commit(
        {"app/d.yaml": deployment("web", replicas=0, image="new:1"), "app/c.yaml": config_map("c", kept=1)}
    )
    lab.refresh("a")
    lab.wait_settled("a", revision)
    first.stop()
    revision = repo.commit({"other": ""})
    lab.refresh("a")
    lab.up(name="again")
    lab.wait_settled("a", revision)
    assert lab.get("configmaps", "c")["data"] == {"kept": "1"}
    assert [event.uri for event in lab.requests() if "dryRun=" in event.uri] == []
