#!/usr/bin/python3
"""The plugin sidecar beside Argo CD's: idle memory, and the time that it adds to a run on a small source.

Needs `make sidecar`, and no cluster. Each round runs the plugin's command directly and through both sidecars.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lab import ARGOCD, ROOT, Workbench, config_map
from lab.cmp import PluginClient, archive

FILES: dict[str, str | bytes] = {f"file-{n}.yaml": config_map(f"file-{n}", text="x" * 500) for n in range(20)}
COMMAND = ["cat", "file-0.yaml"]


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def render(client: PluginClient, source: bytes) -> None:
    if len(client.generate("app", source).manifests()) != 1:
        raise RuntimeError("the sidecar returned the wrong manifests")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default=str(ROOT / "build/flotilla-cmp-server"))
    parser.add_argument("--rounds", type=int, default=300)
    args = parser.parse_args()

    with Workbench() as bench:
        (bench.dir / "file-0.yaml").write_text(str(FILES["file-0.yaml"]))
        spec = {"generate": {"command": COMMAND}}
        engines = {"argocd": ARGOCD, "flotilla": args.binary}
        sidecars = {
            name: bench.cmp_server(engine, name, spec, "--loglevel", "warn") for name, engine in engines.items()
        }
        time.sleep(2)
        idle = {name: process.memory_mib("VmRSS") for name, process in sidecars.items()}

        source = archive(FILES)
        ways: dict[str, Callable[[], object]] = {
            name: partial(render, PluginClient(bench.dir / f"plugins/{name}.sock"), source) for name in engines
        }
        ways["direct"] = partial(subprocess.check_output, COMMAND, cwd=bench.dir)
        rounds = [{name: milliseconds(work) for name, work in ways.items()} for _ in range(args.rounds)]

        for name, process in sidecars.items():
            added = [times[name] - times["direct"] for times in rounds]
            figures = {
                "idle_rss_mib": idle[name],
                "rss_afterwards_mib": process.memory_mib("VmRSS"),
                "added_ms_median": statistics.median(added),
                "added_ms_p95": statistics.quantiles(added, n=20)[-1],
            }
            print(json.dumps({"sidecar": name} | {key: round(value, 1) for key, value in figures.items()}))


if __name__ == "__main__":
    main()
