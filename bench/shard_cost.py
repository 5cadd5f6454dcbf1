"""What one shard costs: its memory beside a lone shard's, and its CPU and the API server's among busy bystanders.

    PYTHONPATH=tests python3 bench/shard_cost.py build/flotilla --apps 7000 --bystanders 0
    PYTHONPATH=tests python3 bench/shard_cost.py build/flotilla --beside OLDER_BINARY --apps 200

One control plane and one first sync serve all measurements. Shards are controllers, with one repo-server and Redis.
Each group of figures is printed as it is measured, and the last line holds them all.
"""

from __future__ import annotations

import argparse
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fleet import Run, Setup
from lab import Lab, Plane, Process, in_parallel
from lab.fleet import wait_until_shared
from monorepo import add_bystanders
from shards import stop

TIMEOUT_S = 1800
SHARDS = 4
UPDATES_PER_S, UPDATERS = 100, 4
TIDY_S = 10  # how often a controller gives free memory back


class Costs:
    def __init__(self, lab: Lab, binary: str, apps: int) -> None:
        self.lab, self.started = lab, 0
        self.run = Run(lab, Setup(binary, apps))

    def record(self, prefix: str, **figures: float) -> None:
        self.run.record(**{prefix + name: value for name, value in figures.items()})

    def first_sync(self) -> None:
        """By a lone shard, and then a commit to one directory."""
        self.run.cold()
        self.run.commit()
        self.record("", first_sync_peak_mib=self.run.controllers[0].memory_mib())
        stop(self.run.controllers)

    def rest(self, shards: list[Process]) -> None:
        """Until no work is queued, and the shards have used under a twentieth of a core for two seconds."""

        def rests() -> bool:
            before = sum(shard.cpu_s() for shard in shards)
            time.sleep(2)
            idle = sum(shard.cpu_s() for shard in shards) - before < 0.1
            return idle and not any(shard.metric("workqueue_depth") for shard in shards)

        self.lab.wait("the shards at rest", rests, TIMEOUT_S)

    @contextmanager
    def shards(self, binary: str, count: int) -> Iterator[list[Process]]:
        """That have compared all their Applications."""
        self.started += count
        names = [f"cost-{n}" for n in range(self.started - count, self.started)]
        shards = [self.lab.controller(binary, name=name, redis=True) for name in names]
        wait_until_shared(self.lab, *shards, timeout=TIMEOUT_S)
        self.rest(shards)
        yield shards
        stop(shards)

    def sizes_mib(self, binary: str, count: int) -> tuple[float, float]:
        """The largest resident size at rest, and the largest peak."""
        with self.shards(binary, count) as shards:
            time.sleep(TIDY_S + 1)
            return max(shard.memory_mib("VmRSS") for shard in shards), max(shard.memory_mib() for shard in shards)

    def memory(self, prefix: str, binary: str) -> None:
        (one, one_peak), (four, four_peak) = self.sizes_mib(binary, 1), self.sizes_mib(binary, SHARDS)
        self.record(prefix, one_of_1_mib=one, one_of_4_mib=four, one_of_4_over_1=four / one)
        self.record(prefix, one_of_1_peak_mib=one_peak, one_of_4_peak_mib=four_peak)

    def churn(self, pods: list[str], seconds: int, shards: list[Process]) -> tuple[float, float, float]:
        """The busiest shard's and the API server's share of a core, in percent, and the updates in each second."""
        server, count = self.lab.plane.apiserver, seconds * UPDATES_PER_S
        start, server_before, before = time.monotonic(), server.cpu_s(), [shard.cpu_s() for shard in shards]

        def update(n: int) -> None:
            time.sleep(max(0.0, start + n / UPDATES_PER_S - time.monotonic()))
            self.lab.api.merge(f"{pods[n % len(pods)]}/status", {"status": {"message": str(time.time())}})

        in_parallel(update, range(count), UPDATERS)
        elapsed = time.monotonic() - start
        busiest = max((shard.cpu_s() - was for shard, was in zip(shards, before, strict=True)), default=0)
        return 100 * busiest / elapsed, 100 * (server.cpu_s() - server_before) / elapsed, count / elapsed

    def bystanders(self, binaries: dict[str, str], count: int, seconds: int) -> None:
        add_bystanders(self.lab, count)
        collection = self.lab.path("pods", namespace=self.lab.unique("others"))
        pods = [f"{collection}/{name}" for name in self.lab.api.names(collection)]
        server = self.lab.plane.apiserver
        for prefix, binary in binaries.items():
            with self.shards(binary, 1) as shards:
                _, with_one, _ = self.churn(pods, seconds, shards)
            before = server.cpu_s()
            with self.shards(binary, SHARDS) as shards:
                start_s = (server.cpu_s() - before) / SHARDS
                shard, with_four, rate = self.churn(pods, seconds, shards)
            self.record(
                prefix,
                updates_per_s=rate,
                shard_core_percent=shard,
                apiserver_core_percent=with_one,
                apiserver_core_percent_per_further_shard=(with_four - with_one) / (SHARDS - 1),
                apiserver_cpu_s_per_shard_start=start_s,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("--beside", metavar="BINARY", help="another build, whose figures start with beside_")
    parser.add_argument("--apps", type=int, default=700)
    parser.add_argument("--bystanders", type=int, default=20000, help="Pods that belong to no Application")
    parser.add_argument("--seconds", type=int, default=30, help="of updates to those, for each measurement")
    parser.add_argument("--no-memory", action="store_true", help="leave out the memory at rest")
    args = parser.parse_args()
    os.environ["FLOTILLA"] = args.binary
    binaries = {"": args.binary} | ({"beside_": args.beside} if args.beside else {})
    with Plane(audited=False) as plane, Lab(plane) as lab:
        costs = Costs(lab, args.binary, args.apps)
        costs.first_sync()
        for prefix, binary in {} if args.no_memory else binaries.items():
            costs.memory(prefix, binary)
        if args.bystanders:
            costs.bystanders(binaries, args.bystanders, args.seconds)
    print(json.dumps(costs.run.figures))


if __name__ == "__main__":
    main()
