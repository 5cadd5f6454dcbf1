"""One engine on the monorepo, as three roles: first sync, drift, one commit, rest and a restart.

CPU and memory are those of the controllers, the repo-server and Redis. CPU includes git, helm and kustomize.
"""

from __future__ import annotations

import statistics
import time
from dataclasses import dataclass

import push
from lab import ARGOCD, Lab, in_background, wait_for
from measuring import Figures, Measurement
from monorepo import Monorepo

# What Argo CD's high-availability guide advises for a fleet of this size.
TUNED_CONTROLLER = ["--status-processors", 50, "--operation-processors", 25]
TUNED_REPO_SERVER = ["--parallelismlimit", 4]
TUNED_ENV = {"ARGOCD_K8S_CLIENT_QPS": "500", "ARGOCD_K8S_CLIENT_BURST": "1000", "ARGOCD_SYNC_WAVE_DELAY": "0"}
TUNED_METADATA = {"annotations": {"argocd.argoproj.io/manifest-generate-paths": ".;/base"}}


@dataclass(frozen=True)
class Setup:
    engine: str
    apps: int
    tuned: bool = False
    shards: int = 1
    idle_s: float = 0
    pushes: int = 0


class Run(Measurement):
    def __init__(self, lab: Lab, setup: Setup) -> None:
        # Looking at a whole large fleet takes CPU from what is measured.
        super().__init__(lab, max(0.1, setup.apps / 7000))
        self.setup = setup
        self.fleet = Monorepo(lab, setup.apps, TUNED_METADATA if setup.tuned else None)
        limit = TUNED_REPO_SERVER if setup.tuned else []
        self.servers = [lab.repo_server(setup.engine, *limit, redis=True), lab.redis]

    def start_controllers(self) -> None:
        flags, env = (TUNED_CONTROLLER, TUNED_ENV) if self.setup.tuned else ([], {})
        self.controllers = [
            self.lab.controller(self.setup.engine, *flags, name=f"shard-{n}", redis=True, env=env)
            for n in range(self.setup.shards)
        ]

    def until_healed(self, number: int, start: float, step: float) -> float:
        return self.since(start, "self-heal", lambda: self.fleet.release_of(number) == "1", step)

    def cold(self) -> None:
        start, server = time.monotonic(), self.lab.plane.apiserver.cpu_s()
        self.start_controllers()
        seconds = self.since(start, "first sync", self.fleet.settled)
        self.record(
            cold_s=seconds,
            cold_cpu_s=self.cpu_s(),
            cold_controller_cpu_s=max(controller.cpu_s() for controller in self.controllers),
            cold_apiserver_cpu_s=self.lab.plane.apiserver.cpu_s() - server,
        )
        wait_for(
            "the objects of synced Applications", lambda: set(map(self.fleet.release_of, self.fleet.numbers)) == {"1"}
        )

    def drift(self) -> None:
        times = []
        for number in self.fleet.numbers[:: max(1, self.setup.apps // 9)]:
            start = time.monotonic()
            self.fleet.tamper(number)
            times.append(self.until_healed(number, start, 0.002))
            time.sleep(0.5)
        self.record(drift_s=statistics.median(times))

    def commit_once(self, changed: int) -> tuple[float, float, float]:
        """One directory changes, and every Application is asked to refresh, as Argo CD's webhook asks."""
        self.calm_down()
        cpu = self.cpu_s()
        self.fleet.commit([changed], "2")
        start = time.monotonic()
        webhook = in_background(self.fleet.refresh, self.fleet.numbers)
        live = self.since(start, "commit live", lambda: self.fleet.release_of(changed) == "2", 0.005)
        webhook.join()
        everywhere = self.since(start, "all at the commit", self.fleet.settled)
        return live, everywhere, self.cpu_s() - cpu

    def commit(self) -> None:
        samples = [self.commit_once(changed) for changed in self.fleet.plain(max(self.setup.pushes, 1))]
        live, everywhere, cpu = (statistics.median(each) for each in zip(*samples, strict=True))
        self.record(commit_live_s=live, commit_all_s=everywhere, commit_cpu_s=cpu)

    def idle(self) -> None:
        if self.setup.idle_s and self.setup.engine != ARGOCD:
            cpu = self.cpu_s()
            time.sleep(self.setup.idle_s)
            self.record(idle_core_percent=100 * (self.cpu_s() - cpu) / self.setup.idle_s)

    def restart(self) -> None:
        """The controllers are killed, something drifts meanwhile, and they start again."""
        self.record(
            controller_peak_mib=max(process.memory_mib() for process in self.controllers),
            total_peak_mib=sum(process.memory_mib() for process in self.controllers + self.servers),
        )
        for controller in self.controllers:
            controller.kill()
        drifted = self.setup.apps // 2 + 2
        self.fleet.tamper(drifted)
        start = time.monotonic()
        self.start_controllers()
        self.record(restart_heal_s=self.until_healed(drifted, start, 0.01))


def measure(lab: Lab, setup: Setup) -> Figures:
    run = Run(lab, setup)
    for phase in (run.cold, run.drift, run.commit, run.idle):
        phase()
        run.calm_down()
    run.restart()
    if setup.pushes:
        push.measure(run, run.fleet, setup.pushes)
    return run.figures
