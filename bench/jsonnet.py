"""jsonnet.py DIR: the CPU that each repo-server takes to render kubernetes-mixin's dashboards.

DIR is a checkout of kubernetes-mixin in which `jb install` has filled vendor/.
"""

from __future__ import annotations

import json
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any

from lab import ARGOCD, FLOTILLA, Workbench
from lab.grpc import call

RUNS = 5
PROGRAM = """local all = (import '../mixin.libsonnet').grafanaDashboards;
[
  {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: file}, data: {[file]: std.manifestJsonEx(all[file], ' ')}}
  for file in std.objectFields(all)
]
"""


def measure(engine: str, source: Path) -> tuple[float, list[Any]]:
    """The median CPU seconds of the process and its children, and what it rendered."""
    with Workbench() as bench:
        repo = bench.repo()
        ignored = shutil.ignore_patterns(".git", ".gitignore")
        shutil.copytree(source, repo.path, ignore=ignored, dirs_exist_ok=True)
        repo.commit({"app/main.jsonnet": PROGRAM})
        server = bench.repo_server(engine)
        directory = {"path": "app", "directory": {"jsonnet": {"libs": ["vendor"]}}}
        request = {"repo": {"repo": repo.url}, "source": directory, "revision": "main", "noCache": True}
        costs = []
        for _ in range(RUNS + 1):
            before = server.cpu_s()
            manifests = call(bench, "GenerateManifest", request)["manifests"]
            costs.append(server.cpu_s() - before)
        # The first run also fetched the repository.
        return statistics.median(costs[1:]), [json.loads(text) for text in manifests]


def main(source: str) -> int:
    (theirs, expected), (ours, rendered) = (measure(engine, Path(source)) for engine in (ARGOCD, FLOTILLA))
    print(f"{len(expected)} dashboards. CPU s: Argo CD {theirs:.2f}, Flotilla {ours:.2f} ({ours / theirs:.2f} times)")
    if rendered != expected:
        print("The two renders differ.")
    return rendered != expected


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
