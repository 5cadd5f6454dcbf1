"""The controller's peak memory while it installs large Applications, upgrades them, and takes them up after a restart.

Without --charts: ConfigMaps of random text, which does not compress, applied client-side. The repo-server and Redis
are processes of their own. Exits with 1 if the peak is over the limit.
"""

from __future__ import annotations

import argparse
import base64
import random
import time
from pathlib import Path

from lab import FLOTILLA, Lab, Plane, Process, config_map, dig

MIB = 1 << 20
OBJECT_BYTES = 128 << 10
Files = dict[str, bytes]


def config_maps(applications: int, mib: int) -> tuple[Files, Files]:
    """The upgrade changes one object of each Application."""

    def files(objects: int, release: int) -> Files:
        dice = random.Random(release)
        return {
            f"app-{app}/{n}.json": config_map(
                f"app-{app}-{n}", text=base64.b64encode(dice.randbytes(OBJECT_BYTES * 3 // 4)).decode()
            ).encode()
            for app in range(applications)
            for n in range(objects)
        }

    first = files(-(-mib * MIB // OBJECT_BYTES // applications), 1)
    return first, first | files(1, 2)


def files_in(folder: Path) -> Files:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def is_done(lab: Lab, name: str, revision: str) -> bool:
    """Health is left out, since no operator runs."""
    app = lab.apps.get(name, {})
    return (
        dig(app, "status.sync.status") == "Synced"
        and dig(app, "status.sync.revision") == revision
        and "operation" not in app
        and "argocd.argoproj.io/refresh" not in dig(app, "metadata.annotations", {})
    )


def run_phase(title: str, lab: Lab, controller: Process, names: list[str], revision: str) -> float:
    began = time.monotonic()
    for name in names:
        lab.refresh(name)
    # Until the watch shows the last request, the Applications may look done.
    versions = {name: int(lab.get("applications", name)["metadata"]["resourceVersion"]) for name in names}
    lab.wait("the requests", lambda: all(int(lab.apps[n]["metadata"]["resourceVersion"]) >= versions[n] for n in names))
    lab.wait(title, lambda: all(is_done(lab, name, revision) for name in names), 1800)
    seconds = time.monotonic() - began
    time.sleep(15)  # for the entries in Redis, and for freed memory to be given back
    cells = [
        seconds,
        controller.memory_mib(),
        controller.memory_mib("VmRSS"),
        controller.metric("flotilla_kept_manifest_bytes") / MIB,
        controller.metric("flotilla_pass_memory_waits_total"),
    ]
    print(f"| {title} | {' | '.join(f'{cell:.0f}' for cell in cells)} |", flush=True)
    return controller.memory_mib()


def measure(lab: Lab, releases: tuple[Files, Files], options: list[str], flags: list[str]) -> float:
    old, new = releases
    names = sorted({path.partition("/")[0] for path in old})
    repo = lab.repo()
    # Trying to shrink random text would take the Git server minutes.
    repo.git("config", "core.compression", "0")
    repo.git("config", "pack.window", "0")
    revision = repo.commit(old)
    for name in names:
        lab.app(name, repo, name, lab.namespace(name), options=options)
    lab.repo_server(FLOTILLA)
    controller = lab.controller(FLOTILLA, *flags, redis=True)
    print("| Phase | Time, s | Peak, MiB | Afterwards, MiB | Manifests kept, MiB | Waits for memory |")
    print("| --- | --- | --- | --- | --- | --- |")
    run_phase("Install", lab, controller, names, revision)
    revision = repo.commit(dict.fromkeys(old.keys() - new.keys()) | new)
    peak = run_phase("Upgrade", lab, controller, names, revision)
    controller.stop()
    controller = lab.controller(FLOTILLA, *flags, name="restarted", redis=True)
    return max(peak, run_phase("Restart", lab, controller, names, revision))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--applications", type=int, default=120)
    parser.add_argument("--mib", type=int, default=210, help="of all ConfigMaps together")
    parser.add_argument("--limit", type=int, default=512, help="the controller's --memory-limit, in MiB")
    parser.add_argument(
        "--charts",
        type=Path,
        help="a folder with old/NAME and new/NAME, a chart or a directory for each Application; applied server-side",
    )
    args = parser.parse_args()
    if args.charts:
        releases = files_in(args.charts / "old"), files_in(args.charts / "new")
    else:
        releases = config_maps(args.applications, args.mib)
    options = ["ServerSideApply=true"] if args.charts else []
    with Plane(audited=False) as plane, Lab(plane, alone=True) as lab:
        peak = measure(lab, releases, options, ["--memory-limit", f"{args.limit}Mi"])
    if peak > args.limit:
        raise SystemExit(f"the peak of {peak:.0f} MiB is over the limit of {args.limit} MiB")


if __name__ == "__main__":
    main()
