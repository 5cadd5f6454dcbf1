"""Runs the unit programs given as arguments and then the end-to-end tests, and ends with the totals."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from lab import ROOT, MissingTool, Plane

# End-to-end tests mostly wait, so there may be more workers than cores.
WORKERS = os.environ.get("TEST_WORKERS", "3")
UNIT_TIMEOUT_S = 600


def run_unit(program: str) -> Counter[str]:
    done = subprocess.run(
        ["timeout", str(UNIT_TIMEOUT_S), program],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    started, passed, skipped = (
        len(set(re.findall(rf"^\[ *{mark} *\] (\D.*)", done.stdout, re.MULTILINE))) for mark in ("RUN", "OK", "SKIPPED")
    )
    # A leak is reported after the last test has passed.
    failed = max(started - passed - skipped, int(done.returncode != 0 or started == 0))
    print(f"{program}: {passed} passed" + (f", {failed} FAILED\n{done.stdout}" if failed else ""), flush=True)
    return Counter(passed=passed, failed=failed, skipped=skipped)


def run_pytest(*arguments: str, env: dict[str, str] | None = None) -> Counter[str]:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "report.xml"
        command = [str(ROOT / "scripts/e2e"), "-q", "-rsfE", "--durations=10", f"--junitxml={report}", *arguments]
        status = subprocess.run(command, env=os.environ | (env or {}), check=False).returncode
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    counts: Counter[str] = Counter()
    for case in cases:
        tags = {child.tag for child in case}
        counts["failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"] += 1
    counts["failed"] = max(counts["failed"], int(status != 0))
    return counts


def run_end_to_end() -> Counter[str]:
    """One control plane at a time: first for the tests that can share it, then for those that disturb it."""
    with Plane() as plane:
        env = {"FLOTILLA_TEST_PLANE": str(plane.dir)}
        shared = run_pytest("-m", "steady_apis and not own_plane", "-n", WORKERS, env=env)
        shared += run_pytest("-m", "not steady_apis and not own_plane", "-n", WORKERS, "--dist=loadfile", env=env)
    return shared + run_pytest("-m", "own_plane")


def main() -> int:
    os.environ.pop("FLOTILLA_TEST_PLANE", None)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        totals: Counter[str] = sum(pool.map(run_unit, sys.argv[1:]), Counter())
    try:
        totals += run_end_to_end()
    except MissingTool as missing:
        print(missing, file=sys.stderr)
        totals["failed"] += 1
    print(f"{totals['passed']} passed, {totals['failed']} failed")
    return int(totals["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
