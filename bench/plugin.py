"""A slow plugin in a container that fits one run: seven Applications of a monorepo, and a commit to one directory.

make bench-plugin                                      # rewrites the table in docs/plugin-inputs.md
make bench-plugin BENCH="--seconds 2 --runs traced"    # a part, printed only
"""

from __future__ import annotations

import argparse
import os
import signal
import sys
import time
from dataclasses import dataclass

import published
from lab import ARGOCD, FLOTILLA, ROOT, Json, Lab, Plane, config_map, dig, wait_for
from lab.cmp import touch_memory
from lab.memory import PeakMemory

APPS = [f"app-{n}" for n in range(7)]
CHANGED = APPS[3]
RUN_MIB, BUDGET, TIMEOUT_S = 200, "236Mi", 900
PATHS = {"annotations": {"argocd.argoproj.io/manifest-generate-paths": ".;/shared"}}


@dataclass(frozen=True)
class Setup:
    title: str
    engine: str
    locked: bool = False
    declared: bool = False
    traced: bool = False


SETUPS = {
    "argocd": Setup("Argo CD", ARGOCD),
    "argocd-locked": Setup("Argo CD, with a lock in the plugin", ARGOCD, locked=True),
    "argocd-paths": Setup("Argo CD, with a lock and paths listed by hand", ARGOCD, locked=True, declared=True),
    "flotilla": Setup("Flotilla", FLOTILLA),
    "traced": Setup("Flotilla, `inputs: traced`", FLOTILLA, traced=True),
}


def plugin_of(lab: Lab, setup: Setup, seconds: float) -> Json:
    script = f"echo >> {lab.dir}/runs; {touch_memory(RUN_MIB, seconds)}; cat ../../shared/base.txt >&2; cat out.yaml"
    lock = ["flock", str(lab.dir / "lock")] if setup.locked else []
    return {"generate": {"command": [*lock, "sh", "-ec", script]}} | ({"inputs": "traced"} if setup.traced else {})


def measure(lab: Lab, setup: Setup, seconds: float) -> list[str]:
    repo = lab.repo()
    # Argo CD 3.4 heeds manifest-generate-paths only for a repository whose type it has been told.
    lab.secret("monorepo", {"url": repo.url, "type": "git"}, "repository")
    repo.commit({"shared/base.txt": "1"} | {f"apps/{app}/out.yaml": config_map(app, release="1") for app in APPS})
    is_stock = setup.engine == ARGOCD
    flags = [] if is_stock else ["--memory-budget", BUDGET]
    env = {"ARGOCD_EXEC_TIMEOUT": f"{TIMEOUT_S}s"} if is_stock else None
    sidecar = lab.cmp_server(setup.engine, "slow", plugin_of(lab, setup, seconds), *flags, env=env)
    lab.repo_server(setup.engine, "--parallelismlimit", int(is_stock))
    lab.controller(setup.engine, *(["--repo-server-timeout-seconds", TIMEOUT_S] if is_stock else []))
    for app in APPS:
        lab.app(app, repo, f"apps/{app}", source={"plugin": {"name": "slow"}}, metadata=PATHS if setup.declared else {})
    wait_for("the first sync", lambda: all(map(lab.settled, APPS)), TIMEOUT_S)
    time.sleep(5)

    (lab.dir / "runs").write_text("")
    with PeakMemory(sidecar.popen.pid, 0.02) as peak:
        revision = repo.commit({f"apps/{CHANGED}/out.yaml": config_map(CHANGED, release="2")})
        start = time.monotonic()
        for app in APPS:
            lab.refresh(app)
        wait_for("the change", lambda: dig(lab.get("configmaps", CHANGED), "data.release") == "2", TIMEOUT_S, 0.05)
        live_s = time.monotonic() - start
        wait_for("all", lambda: all(lab.settled(app, revision) for app in APPS), TIMEOUT_S, 0.05)
        all_s = time.monotonic() - start
    runs = len((lab.dir / "runs").read_text())
    return [setup.title, f"{live_s:.1f} s", f"{all_s:.1f} s", str(runs), f"{peak.mib:,.0f} MiB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--seconds", type=float, default=10, help="that one run of the plugin takes")
    parser.add_argument("--publish", action="store_true", help="rewrite the table in the docs")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("LAB_LOGLEVEL", "warn")

    rows = []
    # On a shared plane the cluster's APIs may change, and with them every plugin's input.
    with Plane(audited=False) as plane:
        for name in args.runs:
            with Lab(plane) as lab:
                rows.append(measure(lab, SETUPS[name], args.seconds))
            print(*rows[-1], sep="; ", file=sys.stderr, flush=True)
    header = ["Engine", "Until the change is live", "Until all seven are at the commit", "Runs", "Peak of the sidecar"]
    text = published.table(f"A plugin that holds {RUN_MIB} MiB for {args.seconds:g} s", header, rows)
    print(text)
    if args.publish:
        published.replace(ROOT / "docs/plugin-inputs.md", "make bench-plugin", text)


if __name__ == "__main__":
    main()
