"""The least that a first sync can cost: render each source once, create each object, and write each status once.

The client is Python, whose own CPU is in the time, so the API server's CPU is the firmer bound.
"""

from __future__ import annotations

import json
import resource
import time

from lab import Json, Lab, dig, in_parallel, wait_for
from measuring import TIMEOUT_S, Figures
from monorepo import Monorepo, name_of, team_of

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(lab: Lab, apps: int) -> Figures:
    fleet = Monorepo(lab, apps)
    ready: set[str] = set()
    # Every service has the same five objects, so the first one's serve for all.
    as_lines = ["create", "--dry-run=client", "-o", "jsonpath={@}{'\\n'}"]
    first = lab.run("kubectl", *as_lines, "-f", fleet.repo.path / "apps" / name_of(0)).stdout

    def render(number: int) -> None:
        path = fleet.repo.path / "apps" / name_of(number)
        if (path / "Chart.yaml").exists():
            lab.run("helm", "template", name_of(number), path)
        elif (path / "kustomization.yaml").exists():
            lab.run("kustomize", "build", path)

    def deploy(number: int) -> None:
        namespace = lab.unique(team_of(number))
        for line in first.replace(name_of(0), name_of(number)).splitlines():
            item = json.loads(line)
            item["metadata"] |= {"namespace": namespace, "annotations": {LAST_APPLIED: line}}
            lab.create(f"{item['kind'].lower()}s", item, namespace)
        lab.patch("applications", name_of(number), {"status": {"sync": {"status": "Synced"}}})

    def note(_: str, deployment: Json) -> None:
        if dig(deployment, "status.availableReplicas"):
            ready.add(deployment["metadata"]["name"])

    lab.follow("/apis/apps/v1/deployments", note)
    start, tools, server = time.monotonic(), children_cpu_s(), lab.plane.apiserver.cpu_s()
    in_parallel(render, fleet.numbers, 2)
    in_parallel(deploy, fleet.numbers, 8)
    wait_for("Deployments", lambda: len(ready) == apps, TIMEOUT_S)
    return {
        "cold_s": time.monotonic() - start,
        "cold_cpu_s": children_cpu_s() - tools,
        "cold_apiserver_cpu_s": lab.plane.apiserver.cpu_s() - server,
    }
