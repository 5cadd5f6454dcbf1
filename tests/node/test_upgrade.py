"""From the image and chart of the last release to those just built, in the middle of a sync."""

import pytest

from lab import config_map, manifest
from lab.api import resource_path
from node.images import BUSYBOX
from node.release import PREVIOUS_CHART, PREVIOUS_IMAGE
from node.site import CONFINED, workload

GATE = "example.com/open"


@pytest.mark.needs("previous")
def test_a_sync_that_the_last_release_began_is_finished(new_site, release):
    site = new_site("flotilla")
    repository, tag = PREVIOUS_IMAGE.split(":")
    site.helm("flotilla", PREVIOUS_CHART, {"image": {"repository": repository, "tag": tag}})
    container = {"name": "main", "image": BUSYBOX, "command": ["true"], "securityContext": CONFINED}
    job = {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    revision = site.repo.commit(
        {
            "shop/hook.yaml": manifest("batch/v1", "Job", "migrate", {"argocd.argoproj.io/hook": "PreSync"}, spec=job),
            "shop/first.yaml": workload("first", readinessGates=[{"conditionType": GATE}]),
            "shop/second.yaml": config_map("second", {"argocd.argoproj.io/sync-wave": "1"}),
        }
    )
    site.wait_rolled_out()
    assert {pod["spec"]["containers"][0]["image"] for pod in site.pods()} == {PREVIOUS_IMAGE}
    site.app("shop")
    site.wait("the first wave", lambda: "Deployment/first" in site.status("shop", "operationState.message", ""))
    began = site.status("shop", "operationState.startedAt")
    old = {pod["metadata"]["name"] for pod in site.pods()}

    site.helm("flotilla", release.chart, {}, "--reset-values")
    site.wait_rolled_out()
    assert {pod["spec"]["containers"][0]["image"] for pod in site.pods()} == {release.image}
    assert site.status("shop", "operationState.phase") == "Running"
    assert not site.get("configmaps", "second")

    (pod,) = (pod for pod in site.items("pods") if pod["metadata"]["labels"].get("app") == "first")
    opened = {"status": {"conditions": [{"type": GATE, "status": "True"}]}}
    path = resource_path("pods", "shop", pod["metadata"]["name"]) + "/status"
    site.api.call("PATCH", path, opened, "application/strategic-merge-patch+json")
    site.wait_synced("shop")
    assert site.status("shop", "operationState.startedAt") == began
    assert [entry["revision"] for entry in site.status("shop", "history")] == [revision]
    writes = [(e.verb, e.name, e.shard in old) for e in site.audit.events() if e.is_write and e.namespace == "shop"]
    # The patch takes the finalizer off the hook that has ended.
    by_the_old = [("create", "migrate", True), ("patch", "migrate", True), ("create", "first", True)]
    assert writes == [*by_the_old, ("create", "second", False)]
    assert site.restarts() == 0
