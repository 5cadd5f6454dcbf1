"""The cost of one chart from a Helm repository with a large index: Flotilla's repo-server beside `helm pull`."""

from __future__ import annotations

import json
import os
import subprocess

from lab import FLOTILLA, Workbench, tool
from lab.grpc import call
from lab.sources import WebServer, tarball

CHARTS, VERSIONS = 100, 500
ENTRY = """  - apiVersion: v2
    name: {name}
    version: 1.{minor}.0
    created: "2024-01-01T00:00:00Z"
    description: {words}
    digest: {digest}
    keywords: [database, cache, cluster]
    maintainers:
    - {{name: Team, url: "https://charts.example"}}
    urls: [chart.tgz]
"""


def main() -> None:
    lines = ["apiVersion: v1\nentries:\n"]
    for name in (f"c{number}" for number in range(CHARTS)):
        lines.append(f"  {name}:\n")
        lines += (ENTRY.format(name=name, minor=n, words="word " * 40, digest="ab" * 32) for n in range(VERSIONS))
    index = "".join(lines).encode()
    archive = tarball({"c0/Chart.yaml": json.dumps({"apiVersion": "v2", "name": "c0", "version": "1.0.0"})})
    web = WebServer(lambda request: (200, {}, index if request.path == "/index.yaml" else archive))
    print(f"{CHARTS * VERSIONS} versions in {len(index) / 1e6:.0f} MB")
    with Workbench() as bench:
        server = bench.repo_server(FLOTILLA)
        before = server.cpu_s()
        request = {"repo": {"repo": web.url, "type": "helm"}, "name": "c0", "revision": "1.0.0"}
        call(bench, "GetRevisionChartDetails", request)
        print(f"Flotilla: {server.cpu_s() - before:.1f} s of CPU, {server.memory_mib():.0f} MiB")
        argv = [tool("helm"), "pull", "--repo", web.url, "c0", "--version", "1.0.0"]
        _, status, usage = os.wait4(subprocess.Popen(argv, env=bench.env, cwd=bench.dir).pid, 0)
        if status:
            raise RuntimeError("helm pull failed")
        print(f"helm pull: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB")
    web.close()


if __name__ == "__main__":
    main()
