"""The release's chart, confined to one namespace, and the three promises at its default settings."""

import json

import pytest

from lab import config_map, dig
from lab.api import Follower, resource_path
from node import sources
from node.images import BUSYBOX

MIB = 1 << 20
# dd fills its buffer, and then blocks on the pipe until the reader has slept. The output is the container's limit.
HOG = """
    set -eo pipefail
    dd if=/dev/zero bs=$(cat mib)M count=1 2>/dev/null | { head -c1; sleep 3; } >/dev/null || [ $? = 141 ]
    sed "s/LIMIT/$(cat /sys/fs/cgroup/memory.max)/" map.yaml
"""
GENERATE = {"generate": {"command": ["sh", "-c", HOG]}}
VALUES = {
    "rbac": {"namespaces": ["shop"]},
    "jobNamespace": "jobs",
    "plugins": {
        "local": {"image": BUSYBOX, "resources": {"limits": {"memory": "300Mi"}}, "spec": GENERATE},
        "job": {"spec": GENERATE | {"resources": {"memory_limit": "100Mi"}, "job": {"image": BUSYBOX}}},
    },
}


@pytest.fixture(scope="module")
def site(new_site, release):
    site = new_site("flotilla")
    site.warnings = site.helm("flotilla", release.chart, VALUES)
    sources.publish(site)
    site.wait_rolled_out()
    return site


@pytest.fixture
def hogs(site):
    """Makes an Application for each name, whose render takes that many MiB."""
    made = []

    def make(plugin, sizes):
        files = {f"{name}/mib": str(mib) for name, mib in sizes.items()}
        site.repo.commit(files | {f"{name}/map.yaml": config_map(name, limit="LIMIT") for name in sizes})
        for name in sizes:
            site.app(name, plugin={"name": plugin})
            made.append(name)

    yield make
    # Every later commit would run them again.
    for name in made:
        site.api.delete(resource_path("applications", site.namespace, name))


def test_the_chart_installs_the_released_image_without_a_warning(site, release):
    assert site.warnings == ""
    assert site.run("helm", "template", release.deploy / "chart", "--include-crds").stderr == ""
    running = [c["imageID"] for pod in site.pods() for c in pod["status"]["containerStatuses"] if c["image"] != BUSYBOX]
    assert running == [f"{release.repository}@{release.digest}"] * 4


@pytest.mark.parametrize("kind", sources.KINDS)
def test_a_source_syncs(site, kind):
    sources.assert_syncs(site, kind)


def test_the_images_health_scripts_run(site):
    sources.assert_health_scripts_run(site)


def test_explain_reaches_the_owner_from_each_shards_pod_and_from_outside(site, release):
    site.repo.commit({"asked/a.yaml": config_map("asked")})
    site.app("asked")
    site.wait_synced("asked")
    question = ["explain", "asked", "-o", "json"]
    answers = [site.run(release.command, *question, "-n", site.namespace).stdout]
    for pod in site.pods("controller"):
        answers.append(site.kubectl("exec", pod["metadata"]["name"], "--", "flotilla", *question))
    assert [json.loads(answer).get("incomplete") for answer in answers] == [None] * 3
    assert all("lastRender" in json.loads(answer) for answer in answers)


def test_plugins_of_mixed_sizes_share_a_small_sidecar(site, hogs):
    # The first teaches the sidecar that this plugin needs next to nothing.
    hogs("local", {"tiny": 1})
    site.wait_synced("tiny")
    sizes = {f"mixed-{n}": mib for n, mib in enumerate([200, 20, 200, 120, 1, 200, 60])}
    hogs("local", sizes)
    site.wait_synced(*sizes)
    assert {site.get("configmaps", name)["data"]["limit"] for name in sizes} == {str(300 * MIB)}
    assert site.restarts("repo-server") == 0
    files = ["/sys/fs/cgroup/memory.peak", "/sys/fs/cgroup/memory.events"]
    seen = site.kubectl("exec", "deployment/flotilla-repo-server", "-c", "plugin-local", "--", "cat", *files)
    peak, *events = seen.splitlines()
    assert int(peak) > 200 * MIB
    assert "oom_kill 0" in events


def test_a_job_is_given_what_it_requests_and_no_more(site, hogs):
    pods = {}
    follower = Follower(
        site.api, resource_path("pods", "jobs"), lambda _, pod: pods.update({pod["metadata"]["uid"]: pod})
    )
    try:
        hogs("job", {"within": 50})
        site.wait_synced("within")
    finally:
        follower.stop()
    assert site.get("configmaps", "within")["data"] == {"limit": str(100 * MIB)}
    assert pods
    for pod in pods.values():
        for container in pod["spec"]["initContainers"] + pod["spec"]["containers"]:
            assert dig(container, "resources.requests.memory") == dig(container, "resources.limits.memory") == "100Mi"
    site.wait("the Job's removal", lambda: not site.items("jobs", "jobs"))


def test_a_job_over_its_limit_is_reported_as_such(site, hogs):
    hogs("job", {"over": 300})
    (condition,) = site.wait("the error", lambda: site.status("over", "conditions"))
    assert condition["type"] == "ComparisonError"
    assert "OOMKilled at its memory limit of 100Mi" in condition["message"]
    assert "memory_limit" in condition["message"]
    assert not site.get("configmaps", "over")


def test_nothing_restarted_or_was_refused(site):
    assert site.restarts() == 0
    assert site.refusals() == []


@pytest.mark.parametrize("end", ["deleted", "killed"])
def test_an_application_is_healed_after_its_shard_is(site, release, end):
    site.repo.commit({f"{end}/a.yaml": config_map(end, colour="red")})
    site.app(end)
    site.wait_synced(end)

    def shards():
        return json.loads(site.run(release.command, "shards", "-n", site.namespace, "-o", "json").stdout)["shards"]

    def owners():
        return [shard["name"] for shard in shards() if f"{site.namespace}/{end}" in shard["applications"]]

    (owner,) = site.wait("an owner", owners)
    before = len(site.audit.events())
    if end == "deleted":
        site.api.delete(resource_path("pods", site.namespace, owner))
        site.wait("the Pod's end", lambda: not site.get("pods", owner, site.namespace))
        farewells = [e.shard for e in site.audit.events()[before:] if e.verb == "delete" and owner in e.name and e.ok]
        assert farewells == [owner], "it deletes its own Lease, so that nobody waits for that to expire"
    else:
        # In the background, since the container's end would fail `kubectl exec`.
        site.kubectl("exec", owner, "--", "sh", "-c", "(sleep 1; kill -9 $(cat /proc/1/task/1/children)) >&- 2>&- &")
        path = "status.containerStatuses.0.lastState.terminated.exitCode"
        assert site.wait("its death", lambda: dig(site.get("pods", owner, site.namespace), path)) == 137

    site.api.merge(resource_path("configmaps", "shop", end), {"data": {"colour": "blue"}})
    site.wait("the heal", lambda: site.get("configmaps", end)["data"] == {"colour": "red"})
    site.wait_rolled_out()
    names = {pod["metadata"]["name"] for pod in site.pods("controller")}
    site.wait("both shards at work", lambda: {shard["name"] for shard in shards() if shard["applications"]} == names)
    writes = [e for e in site.audit.events()[before:] if e.is_write and e.namespace == "shop"]
    assert {(e.resource, e.name) for e in writes} == {("configmaps", end)}
