"""The course of a run: rounds of faults, each of which ends with the cluster catching up."""

from __future__ import annotations

import random
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

from lab import Json, Lab, Process

from . import promises
from .system import System
from .workload import Workload

ROUND_S = 150
CATCH_UP_S = 180
REST_S = 12


@dataclass(frozen=True)
class Pace:
    """Seconds, as ranges. The default fault is often longer than a Lease."""

    fault: tuple[float, float] = (0.5, 7)
    pause: tuple[float, float] = (0, 4)
    commit: tuple[float, float] = (0.2, 2)


class Run:
    def __init__(self, lab: Lab, seed: int, cleanup: ExitStack) -> None:
        # Two streams, so that the number of commits that fit into a fault does not change the next fault.
        self.chance, self.pace = random.Random(f"faults {seed}"), Pace()
        self.lab, self.workload = lab, Workload(lab, random.Random(f"commits {seed}"))
        self.system = System(lab, self.workload, cleanup)
        self.outages: list[promises.Outage] = []
        self.deck: list[str] = []

    def keep_committing(self, span: tuple[float, float]) -> None:
        end = time.monotonic() + self.chance.uniform(*span)
        while (left := end - time.monotonic()) > 0:
            self.workload.change()
            time.sleep(min(left, self.workload.chance.uniform(*self.pace.commit)))

    def strike(self, spared: list[Process]) -> None:
        """One fault, or two at once. They are dealt from a deck, so that each comes up in its turn."""
        self.system.revive()
        faults = self.system.faults(spared)
        self.deck = [name for name in self.deck if name in faults] or self.chance.sample(sorted(faults), len(faults))
        names = [self.deck.pop()]
        if self.deck and self.chance.random() < 0.4 and self.deck[-1].split()[-1] != names[0].split()[-1]:
            names.append(self.deck.pop())
        start = time.time()
        print(f"{start:.1f} {' and '.join(names)}", flush=True)
        with ExitStack() as under_way:
            for name in names:
                under_way.enter_context(faults[name]())
            self.keep_committing(self.pace.fault)
        self.outages += [promises.Outage(name, start, time.time()) for name in names]
        self.keep_committing(self.pace.pause)

    def catch_up(self) -> list[str]:
        """No refresh is asked for: polls must find the last commit."""
        self.workload.mend()
        self.workload.pokes.submit(time.time).result()
        start = time.monotonic()
        while (gaps := self.workload.gaps()) and time.monotonic() - start < CATCH_UP_S:
            self.system.revive()
            time.sleep(0.2)
        print(
            f"{time.time():.1f} {'behind' if gaps else 'caught up'} after {time.monotonic() - start:.0f} s", flush=True
        )
        return gaps

    def storm(self, seconds: float, spared: list[Process]) -> list[str]:
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            while time.monotonic() < min(now + ROUND_S, end):
                self.strike(spared)
            self.system.restart_controller_manager()
            if gaps := self.catch_up():
                return gaps
        return []

    def resting_usage(self, processes: list[Process]) -> dict[str, float]:
        time.sleep(REST_S)
        return promises.usage(self.system, processes)


def run(lab: Lab, seed: int, seconds: float) -> Json:
    """A report, whose "breaches" are empty if all went well. In its last third, one process of each role lives on."""
    with ExitStack() as cleanup:
        chaos = Run(lab, seed, cleanup)
        system, workload = chaos.system, chaos.workload
        watched = [system.shards[0], system.repo_server, system.sidecar]
        gaps = chaos.catch_up() or chaos.storm(seconds * 2 / 3, [])
        before = chaos.resting_usage(watched)
        gaps = gaps or chaos.storm(seconds / 3, watched)
        after = chaos.resting_usage(watched)
        writes, journal = lab.writes(), promises.read_journal(system.journal_dir)
        breaches = {
            "bounded": promises.bounded(journal),
            "patient": promises.patient(journal, chaos.outages, promises.read_trials(lab.dir)),
            "one writer": promises.one_writer(writes),
            "no blind prune": promises.no_blind_prune(writes, workload),
            "no lost commit": iter(gaps + workload.setbacks),
            "quiet takeover": promises.quiet(writes),
            "crash-only": promises.hooks_run_once(workload),
            "flat": promises.flat(before, after),
        }
        report = {
            "seed": seed,
            "commits": workload.serial,
            "changes": dict(workload.dealt),
            "worst loop delay in seconds": {
                process.name: process.metric("flotilla_loop_max_delay_seconds")
                for process in (*system.shards, system.repo_server)
            },
            "faults": dict(Counter(outage.name.split()[0] for outage in chaos.outages)),
            "writes": len(writes),
            "trial renders": len(promises.read_trials(lab.dir)),
            "prunes": sum(write.verb == "delete" and write.resource == "configmaps" for write in writes),
            "plugin runs": sum(event.what == "start" for event in journal),
            "hook runs": len(workload.hook_runs),
            "usage": {name: [before[name], value] for name, value in after.items()},
            "breaches": [f"{promise}: {breach}" for promise, found in breaches.items() for breach in found],
        }
        for shard in system.shards:
            shard.stop()
    return report
