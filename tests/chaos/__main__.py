"""Commits while things break, then checks Flotilla's promises. Exits with 1 if one was broken."""

import argparse
import json
import signal
import sys

from lab import Lab, Plane

from .run import run


def main() -> int:
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=30)
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Plane() as plane, Lab(plane) as lab:
        report = run(lab, args.seed, args.minutes * 60)
    print(json.dumps(report, indent=1))
    return int(bool(report["breaches"]))


sys.exit(main())
