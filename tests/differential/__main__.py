"""Takes the scenarios through Argo CD and then Flotilla, and prints every difference."""

from __future__ import annotations

import argparse
import fnmatch
import os
import sys
from pathlib import Path

from lab import ARGOCD, FLOTILLA, Json, Lab, Plane

from . import examples, suite


def run(plane: Plane, scripts: dict[str, Json], engine: str, expected: suite.Outcomes | None = None) -> suite.Outcomes:
    outcomes: suite.Outcomes = {}
    for group in suite.installations(scripts).values():
        with Lab(plane) as lab:
            outcomes |= suite.run(lab, group, engine, expected)
    return outcomes


def compare_scenarios(plane: Plane, options: argparse.Namespace) -> dict[str, str]:
    scripts = {
        name: script
        for name, script in suite.load("scenarios").items()
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.names)
    }
    expected = suite.load("expected")
    if not options.recorded:
        expected = run(plane, scripts, ARGOCD)
    if options.record:
        errors = {name: outcome[0].get("error", "") for name, outcome in expected.items()}
        suite.save_expected({name: outcome for name, outcome in expected.items() if not errors[name]})
        return errors
    actual = run(plane, scripts, FLOTILLA, expected)
    return {name: suite.differences(scripts[name], expected[name], actual[name]) for name in scripts}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/differential", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="globs of the scenarios or examples to run")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--record", action="store_true", help="run Argo CD alone, and rewrite the expected values")
    mode.add_argument("--recorded", action="store_true", help="run Flotilla alone, against the expected values")
    mode.add_argument("--examples", type=Path, metavar="DIR", help="compare on a checkout of argocd-example-apps")
    options = parser.parse_args()
    held = os.environ.get("FLOTILLA_TEST_PLANE")
    with Plane(Path(held), attach=True) if held else Plane() as plane:
        if options.examples:
            reports = examples.compare(plane, options.examples, options.names)
        else:
            reports = compare_scenarios(plane, options)
    failed = {name: report for name, report in reports.items() if report}
    for name, report in failed.items():
        print(f"=== {name}\n{report}")
    print(f"{len(reports) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed or not reports else 0


if __name__ == "__main__":
    sys.exit(main())
