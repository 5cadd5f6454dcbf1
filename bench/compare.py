"""Flotilla beside Argo CD, Flux and the floor, one after the other, each on a control plane of its own.

make bench FLUX=FOLDER                         # everything; rewrites the tables and the chart in docs/benchmarks.md
make bench BENCH="--apps 80 --runs flotilla"   # a part, printed only
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import fleet
import floor
import flux
import heavy
import report
from lab import ARGOCD, FLOTILLA, ROOT, Lab, Plane
from measuring import Figures

RUNS: dict[str, Callable[[Lab, argparse.Namespace], Figures]] = {
    "floor": lambda lab, args: floor.measure(lab, args.apps),
    "flotilla": lambda lab, args: fleet.measure(
        lab, fleet.Setup(FLOTILLA, args.apps, shards=args.shards, idle_s=args.idle, pushes=args.pushes)
    ),
    "flux": lambda lab, args: flux.measure_fleet(lab, args.flux, args.apps, args.pushes),
    "flotilla-heavy": lambda lab, _: heavy.measure(lab),
    "flux-heavy": lambda lab, args: flux.measure_heavy(lab, args.flux),
    "argocd-tuned": lambda lab, args: fleet.measure(lab, fleet.Setup(ARGOCD, args.apps, tuned=True)),
    "argocd": lambda lab, args: fleet.measure(lab, fleet.Setup(ARGOCD, args.apps)),
}


def measure(name: str, args: argparse.Namespace) -> Figures:
    print(name, file=sys.stderr, flush=True)
    held = os.environ.get("FLOTILLA_TEST_PLANE")
    with Plane(Path(held), attach=True) if held else Plane(audited=False) as plane, Lab(plane, alone=not held) as lab:
        return RUNS[name](lab, args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--apps", type=int, default=700)
    parser.add_argument("--runs", nargs="+", choices=RUNS, help="default: all but Argo CD at its own defaults")
    parser.add_argument("--flux", type=Path, help="a folder with Flux's four controllers, and their CRDs in crds/")
    parser.add_argument("--shards", type=int, default=1, help="Flotilla's")
    parser.add_argument("--pushes", type=int, default=3, help="how many commits to take the median of")
    parser.add_argument(
        "--idle", type=float, default=180, help="seconds to watch Flotilla at rest; 180 spans every poll"
    )
    parser.add_argument("--publish", action="store_true", help="rewrite the tables and the chart in the docs")
    args = parser.parse_args()
    runs = args.runs or [name for name in RUNS if name != "argocd" and (args.flux or not name.startswith("flux"))]
    if not args.flux and any(name.startswith("flux") for name in runs):
        parser.error("a run of Flux needs --flux")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("LAB_LOGLEVEL", "warn")

    results = {name: measure(name, args) for name in runs}
    print(json.dumps(results), flush=True)
    print(report.tables(results, args.apps))
    if args.publish:
        report.publish(results, args.apps, ROOT / "docs/benchmarks.md")


if __name__ == "__main__":
    main()
