"""Flotilla beside Argo CD and the floor, one after the other, each on a control plane of its own.

make bench                                     # everything; rewrites the table and chart in docs/benchmarks.md
make bench BENCH="--apps 80 --runs flotilla"   # a part, printed only
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
from pathlib import Path

import fleet
import floor
import report
from lab import ARGOCD, FLOTILLA, ROOT, Lab, Plane

RUNS = ("floor", "flotilla", "argocd-tuned", "argocd")


def measure(name: str, args: argparse.Namespace) -> fleet.Figures:
    print(f"{name}, {args.apps} Applications", file=sys.stderr, flush=True)
    held = os.environ.get("FLOTILLA_TEST_PLANE")
    with Plane(Path(held), attach=True) if held else Plane(audited=False) as plane, Lab(plane, alone=not held) as lab:
        if name == "floor":
            return floor.measure(lab, args.apps)
        if name == "flotilla":
            return fleet.measure(lab, fleet.Setup(FLOTILLA, args.apps, shards=args.shards, idle_s=args.idle))
        return fleet.measure(lab, fleet.Setup(ARGOCD, args.apps, tuned=name == "argocd-tuned"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--apps", type=int, default=700)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--shards", type=int, default=1, help="Flotilla's")
    parser.add_argument(
        "--idle", type=float, default=180, help="seconds to watch Flotilla at rest; 180 spans every poll"
    )
    parser.add_argument("--publish", action="store_true", help="rewrite the table and the chart in the docs")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("LAB_LOGLEVEL", "warn")

    results = {name: measure(name, args) for name in args.runs}
    print(json.dumps(results), flush=True)
    if {"flotilla", "argocd-tuned"} <= results.keys():
        print(report.table(results, args.apps))
        if args.publish:
            report.publish(results, args.apps, ROOT / "docs/benchmarks.md")


if __name__ == "__main__":
    main()
