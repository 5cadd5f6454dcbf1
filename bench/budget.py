"""How closely the sidecar keeps to its memory budget when seven runs all outgrow their estimates. Needs no cluster.

make bench-budget                       # rewrites the table in docs/memory.md
make bench-budget BENCH="--rounds 2"    # printed only
"""

from __future__ import annotations

import argparse
import sys

import published
from lab import ARGOCD, FLOTILLA, ROOT, Workbench
from lab.cmp import PRINT_CONFIG_MAP, PluginClient, archive
from lab.memory import PeakMemory

APPS = list("abcdefg")
BUDGET = "236Mi"
# The Applications that have run in 1 MiB before all seven need 200.
WORKLOADS = {"New Applications, after one small one": ["small"], "Known Applications that all grow": APPS}
HUGE_PAGES = (
    "import mmap, sys, time; size = int(sys.argv[1]) << 20; held = mmap.mmap(-1, size, mmap.MAP_PRIVATE); "
    "held.madvise(mmap.MADV_HUGEPAGE); time.sleep(-time.time() % 0.3); held[::4096] = bytes(size // 4096); "
    "time.sleep(0.5)"
)
PLUGINS = {
    "`dd`": "dd if=/dev/zero bs=$(cat mib)M count=1 2>/dev/null | { head -c1 >/dev/null; sleep 0.5; }",
    "Huge pages, all at one instant": f"/usr/bin/python3 -Sc '{HUGE_PAGES}' $(cat mib)",
}


def render_all(client: PluginClient, apps: list[str], mib: int) -> None:
    calls = [client.generate(app, archive({"mib": str(mib)})) for app in apps]
    if not all(call.manifests() for call in calls):
        raise RuntimeError("a run gave no manifests")


def peak_mib(engine: str, script: str, known: list[str]) -> float:
    with Workbench() as bench:
        spec = {"generate": {"command": ["sh", "-c", f"{script}; {PRINT_CONFIG_MAP}"]}}
        sidecar = bench.cmp_server(engine, "p", spec, *([] if engine == ARGOCD else ["--memory-budget", BUDGET]))
        client = PluginClient(bench.dir / "plugins/p.sock")
        render_all(client, known, 1)
        with PeakMemory(sidecar.popen.pid, 0.001) as peak:
            render_all(client, APPS, 200)
        return peak.mib


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=10, help="Flotilla's, of which the highest peak counts")
    parser.add_argument("--publish", action="store_true", help="rewrite the table in the docs")
    args = parser.parse_args()

    rows = []
    for workload, known in WORKLOADS.items():
        for plugin, script in PLUGINS.items():
            ours = max(peak_mib(FLOTILLA, script, known) for _ in range(args.rounds))
            rows.append([workload, plugin, f"{peak_mib(ARGOCD, script, known):,.0f} MiB", f"{ours:,.0f} MiB"])
            print(*rows[-1], sep="; ", file=sys.stderr, flush=True)
    header = ["Workload", "Memory is taken by", "Argo CD", f"Flotilla, highest of {args.rounds}"]
    text = published.table(f"Seven runs of 200 MiB and a budget of {BUDGET}", header, rows)
    print(text)
    if args.publish:
        published.replace(ROOT / "docs/memory.md", "make bench-budget", text)


if __name__ == "__main__":
    main()
