"""Sharding's figures: balance, movement, time to heal after a shard ends, and memory.

    PYTHONPATH=tests python3 bench/shards.py build/flotilla

Each group of figures is printed as it is measured, and the last line holds them all.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import statistics
import sys
import time
from pathlib import Path

from lab import Lab, Plane, Process, config_map, wait_for
from lab.fleet import owners, wait_until_shared
from monorepo import Monorepo, add_bystanders, name_of, team_of

LEASE_S = 10
TIMEOUT_S = 1200


class Run:
    def __init__(self, lab: Lab, apps: int) -> None:
        self.lab, self.started = lab, 0
        self.figures: dict[str, float] = {}
        self.numbers = {name_of(n): n for n in range(apps)}
        lone = self.start(1)
        wait_until_shared(lab, *lone)
        self.empty_mib = self.resting_mib(lone)
        repo = lab.repo("first")
        repo.commit({"first/config.yaml": config_map("first")})
        lab.app("first", repo, "first")
        lab.wait_settled("first")
        self.working_mib = self.resting_mib(lone)
        lone[0].stop()
        lab.delete("applications", "first")
        self.fleet = Monorepo(lab, apps)

    def record(self, **figures: float) -> None:
        rounded = {name: round(value, 3) for name, value in figures.items()}
        self.figures |= rounded
        print(json.dumps(rounded), file=sys.stderr, flush=True)

    def start(self, count: int, *flags: str) -> list[Process]:
        """New names, so that no shard finds a cache."""
        self.started += count
        return [self.lab.up(*flags, name=f"shard-{n}") for n in range(self.started - count, self.started)]

    def resting_mib(self, shards: list[Process]) -> float:
        """The largest resident size, after three seconds in which the shards used under a tenth of a core."""
        for _ in range(100):
            before = sum(shard.cpu_s() for shard in shards)
            time.sleep(3)
            if sum(shard.cpu_s() for shard in shards) - before < 0.3:
                break
        return max(shard.memory_mib("VmRSS") for shard in shards)

    def settle(self, shards: list[Process]) -> float:
        """Until every Application is synced and the shards rest. Returns their largest resident size."""
        wait_until_shared(self.lab, *shards, timeout=TIMEOUT_S)
        self.lab.wait("the fleet synced", self.fleet.settled, TIMEOUT_S)
        return self.resting_mib(shards)

    def heal(self, names: list[str], start: float) -> float:
        """Seconds from start until drift in all of these has been healed."""
        for name in names:
            self.fleet.tamper(self.numbers[name])
        wait_for("healed", lambda: all(self.fleet.release_of(self.numbers[n]) == "1" for n in names), TIMEOUT_S, 0.005)
        return time.monotonic() - start

    def sample(self, shard: Process) -> list[str]:
        names = owners(self.lab)[shard.name]
        return names[:: max(1, len(names) // 5)][:5]

    def balance(self) -> list[Process]:
        shards = self.start(4)
        self.settle(shards)
        time.sleep(LEASE_S * 1.3)  # An imbalance must last this long before it is corrected.
        before = wait_until_shared(self.lab, *shards)
        self.record(
            fullest_over_mean=max(map(len, before.values())) / (len(self.numbers) / 4),
            first_sync_peak_mib=max(shard.memory_mib() for shard in shards),
        )
        shards += self.start(1)
        self.settle(shards)
        kept = sum(len(set(names) & set(before.get(shard, []))) for shard, names in owners(self.lab).items())
        self.record(moved_by_a_fifth=1 - kept / len(self.numbers))
        return shards

    def endings(self, shards: list[Process]) -> None:
        """The slowest of five Applications counts."""
        leaver = shards.pop()
        theirs, start = self.sample(leaver), time.monotonic()
        leaver.signal(signal.SIGTERM)
        leaver.wait()
        self.record(heal_after_sigterm_s=self.heal(theirs, start))
        self.settle(shards)

        victim = shards.pop()
        theirs, others, start = self.sample(victim), self.sample(shards[0]), time.monotonic()
        victim.kill()
        self.record(
            heal_elsewhere_meanwhile_s=statistics.median(self.heal([name], time.monotonic()) for name in others),
            heal_after_kill_s=self.heal(theirs, start),
        )
        stop(shards)

    def projects(self) -> None:
        shards = self.start(4, "--shard-by", "project")
        homes = {
            (team_of(self.numbers[name]), shard)
            for shard, names in wait_until_shared(self.lab, *shards, timeout=TIMEOUT_S).items()
            for name in names
        }
        self.record(split_projects=len(homes) - len({team for team, _ in homes}))
        stop(shards)

    def resting_size(self, count: int) -> float:
        shards = self.start(count)
        size = self.settle(shards)
        stop(shards)
        return size

    def memory(self, bystanders: int) -> None:
        one, four = self.resting_size(1), self.resting_size(4)
        growth = (four - self.empty_mib) / (one - self.empty_mib)
        self.record(empty_mib=self.empty_mib, one_of_1_mib=one, one_of_4_mib=four, growth_of_4_over_1=growth)
        beyond = (four - self.working_mib) / (one - self.working_mib)
        self.record(one_application_mib=self.working_mib, growth_beyond_one_application=beyond)
        if bystanders:
            add_bystanders(self.lab, bystanders)
            self.record(bytes_per_bystander=(self.resting_size(4) - four) * 2**20 / bystanders)


def stop(shards: list[Process]) -> None:
    for shard in shards:
        shard.ask_to_stop()
    for shard in shards:
        shard.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("--apps", type=int, default=700)
    parser.add_argument("--bystanders", type=int, default=20000, help="Pods that belong to no Application")
    parser.add_argument("--no-memory", action="store_true", help="leave out the memory figures")
    args = parser.parse_args()
    os.environ["FLOTILLA"] = args.binary
    held = os.environ.get("FLOTILLA_TEST_PLANE")
    with Plane(Path(held), attach=True) if held else Plane(audited=False) as plane, Lab(plane) as lab:
        run = Run(lab, args.apps)
        run.endings(run.balance())
        run.projects()
        if not args.no_memory:
            run.memory(args.bystanders)
    print(json.dumps(run.figures))


if __name__ == "__main__":
    main()
