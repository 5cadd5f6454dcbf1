"""Large objects and a busy one. The figures are those of the controller alone."""

from __future__ import annotations

import json
import time
from collections.abc import Callable

from lab import FLOTILLA, Lab
from measuring import Figures, Measurement
from operators import OPERATORS, crd_files

AFTERMATH_S = 10


def dry_runs(lab: Lab) -> int:
    lines = lab.api.get("/metrics").splitlines()
    counters = [line for line in lines if line.startswith("apiserver_request_total{") and 'dry_run="All"' in line]
    return sum(int(float(line.split()[-1])) for line in counters)


def phase(run: Measurement, name: str, begin: Callable[[], object], is_done: Callable[[], bool]) -> None:
    """CPU and dry runs are counted for a while after the end too."""
    server = run.lab.plane.apiserver
    asked, cpu, server_cpu, start = dry_runs(run.lab), run.cpu_s(), server.cpu_s(), time.monotonic()
    begin()
    seconds = run.since(start, name, is_done, 0.2)
    time.sleep(AFTERMATH_S)
    figures = {
        "s": seconds,
        "cpu_s": run.cpu_s() - cpu,
        "apiserver_cpu_s": server.cpu_s() - server_cpu,
        "dry_runs": dry_runs(run.lab) - asked,
        "peak_mib": run.controllers[0].memory_mib(),
    }
    run.record(**{f"{name}_{key}": value for key, value in figures.items()})


def watch_busy_object(run: Measurement) -> None:
    """One of an Application's 500 objects is annotated five times a second, as by another controller."""
    lab, data = run.lab, {f"key{k}": "x" * 60 for k in range(30)}
    repo = lab.repo("busy")
    head = {"apiVersion": "v1", "kind": "ConfigMap", "data": data}
    repo.commit({f"app/{n}.json": json.dumps(head | {"metadata": {"name": f"c{n}"}}) for n in range(500)})
    lab.app("busy", repo, "app")
    lab.wait_settled("busy", timeout=600)
    time.sleep(AFTERMATH_S)
    start, cpu = time.monotonic(), run.cpu_s()
    for n in range(100):
        lab.patch("configmaps", "c7", {"metadata": {"annotations": {"seen": str(n)}}})
        time.sleep(0.2)
    run.record(busy_core_percent=100 * (run.cpu_s() - cpu) / (time.monotonic() - start))


def measure(lab: Lab) -> Figures:
    run, repo = Measurement(lab), lab.repo()
    revision = repo.commit(crd_files(1))
    for operator in OPERATORS:
        lab.app(operator, repo, operator, options=["ServerSideApply=true"])
    lab.repo_server(FLOTILLA, redis=True)

    def refresh() -> None:
        for operator in OPERATORS:
            lab.refresh(operator)

    def is_done() -> bool:
        return all(lab.settled(operator, revision) for operator in OPERATORS)

    phase(run, "install", lambda: run.controllers.append(lab.controller(FLOTILLA, redis=True)), is_done)
    revision = repo.commit(crd_files(2))
    phase(run, "upgrade", refresh, is_done)
    watch_busy_object(run)
    return run.figures
