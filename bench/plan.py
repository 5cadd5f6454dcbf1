"""`flotilla plan` on a monorepo with a cold cache, beside the kustomize runs that it cannot do without."""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from lab import Workbench, in_parallel
from lab.plans import Checkout, application
from monorepo import CONFIG, SERVICE, files_of, name_of, team_of

KINDS = {"plain": 0, "Kustomize": 20, "Helm": 60}  # the number of one Application of each


def seconds(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


class Bench:
    def __init__(self, bench: Workbench, count: int) -> None:
        self.bench, self.checkout = bench, Checkout(bench)
        files = {
            "base/kustomization.yaml": "resources: [service.yaml, config.yaml]\n",
            "base/service.yaml": SERVICE.replace("NAME", "svc"),
            "base/config.yaml": CONFIG.replace("NAME", "svc").replace("RELEASE", "0"),
        }
        for n in range(count):
            files |= files_of(n)
            files[f"argocd/{name_of(n)}.yaml"] = application(name_of(n), f"apps/{name_of(n)}", team_of(n))
        self.overlays = [Path(path).parent for path in files if path.startswith("apps/") and "kustomization" in path]
        self.checkout.merge(files)
        self.checkout.repo.git("gc", "-q")  # as after a clone

    def plan(self, change: dict[str, str], affected: int) -> float:
        cache = self.bench.dir / "cold"
        shutil.rmtree(cache, ignore_errors=True)
        self.checkout.write(change)
        start = time.monotonic()
        plan = self.checkout.plan("--cache-dir", cache, timeout=900)
        took = time.monotonic() - start
        self.checkout.repo.git("checkout", "-q", ".")
        if len(plan["applications"]) != affected or plan["notCovered"]:
            raise RuntimeError(f"{len(plan['applications'])} Applications in the plan, and {affected} expected")
        return took

    def kustomize(self) -> float:
        """Each overlay twice, for the base and the head, on all cores."""
        folders = [self.checkout.repo.path / overlay for overlay in self.overlays] * 2
        cores = len(os.sched_getaffinity(0))
        return seconds(lambda: in_parallel(lambda folder: self.bench.run("kustomize", "build", folder), folders, cores))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--apps", type=int, default=700)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with Workbench() as workbench:
        bench = Bench(workbench, options.apps)
        print(f"{options.apps} Applications, cold cache, median of {options.runs} runs")
        for kind, n in KINDS.items():
            took = statistics.median(bench.plan(files_of(n, "2"), 1) for _ in range(options.runs))
            print(f"One {kind} directory: {took:.2f} s", flush=True)
        change = {"base/service.yaml": SERVICE.replace("NAME", "svc").replace("value: info", "value: debug")}
        pairs = [(bench.plan(change, len(bench.overlays)), bench.kustomize()) for _ in range(options.runs)]
        ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
        print(
            f"The Kustomize base: {ours:.2f} s; its {2 * len(bench.overlays)} kustomize runs alone: {theirs:.2f} s "
            f"({ours / theirs:.2f} times)"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
