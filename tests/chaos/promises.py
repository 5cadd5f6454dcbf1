"""Each function yields the breaches of one promise, from what others than Flotilla recorded."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from lab import AuditEvent, Process

from .system import System
from .workload import PLUGIN, Workload, kind_of

# Longer than any fault's effects on a render.
AFTERMATH_S = 20
# Three handovers of one Application cannot happen in this time.
FIGHT_S = 2
MAX_PACKS = 128


@dataclass(frozen=True)
class Outage:
    name: str
    start: float
    end: float


@dataclass(frozen=True)
class PluginEvent:
    time: float
    what: str
    input: str
    slot: str


def read_journal(directory: Path) -> list[PluginEvent]:
    lines = (line.split() for line in (directory / "journal").read_text().splitlines())
    return [PluginEvent(float(time), *rest) for time, *rest in lines]


def bounded(journal: list[PluginEvent]) -> Iterator[str]:
    for event in journal:
        if event.what == "start" and event.slot == "none":
            yield f"{event.input} ran beyond the parallelism limit or the memory budget at {event.time:.1f}"


def read_trials(directory: Path) -> list[tuple[float, str]]:
    """When each shard said that it would have an Application rendered again, to look for generated values."""
    logs = "".join(log.read_text(errors="replace") for log in directory.glob("shard-*.log"))
    found = re.findall(r'time=(\S+) .*application=\S+/(\S+) msg="rendering source \d+ again', logs)
    return sorted((datetime.fromisoformat(time).timestamp(), app) for time, app in found)


def patient(journal: list[PluginEvent], outages: list[Outage], trials: list[tuple[float, str]]) -> Iterator[str]:
    """An input runs again only if what held its run or its result was lost, or once for each announced trial."""
    unused = list(trials)
    losses = {f"{how} {who}" for how in ("kill", "stop") for who in ("repo-server", f"cmp-{PLUGIN}")} | {"fill cache"}
    started: dict[str, float] = {}
    for event in journal:
        if event.what != "start":
            continue
        before = started.get(event.input)
        excused = before and any(
            o.name in losses and o.start < event.time and before < o.end + AFTERMATH_S for o in outages
        )
        if event.slot == "twin" or (before and not excused):
            app = event.input.partition("@")[0]
            trial = next((t for t in unused if t[1] == app and 0 <= event.time - t[0] < AFTERMATH_S), None)
            if trial:
                unused.remove(trial)
            else:
                yield f"{event.input} ran again at {event.time:.1f}"
        started[event.input] = event.time


def one_writer(writes: list[AuditEvent]) -> Iterator[str]:
    turns: dict[str, list[AuditEvent]] = defaultdict(list)
    for write in writes:
        if write.resource == "applications" and (not turns[write.name] or turns[write.name][-1].shard != write.shard):
            turns[write.name].append(write)
    for app, firsts in turns.items():
        for first, third in zip(firsts[1:], firsts[3:], strict=False):
            if third.time - first.time < FIGHT_S:
                yield f"shards took turns at writing {app} at {first.time:.1f}"


def no_blind_prune(writes: list[AuditEvent], workload: Workload) -> Iterator[str]:
    for write in writes:
        dropped = workload.dropped_at.get(write.name, float("inf")) <= write.time
        if write.verb == "delete" and write.resource == "configmaps" and not dropped:
            yield f"{write.shard} deleted {write.name} at {write.time:.1f}, while Git had it"


def quiet(writes: list[AuditEvent]) -> Iterator[str]:
    for write in writes:
        if write.resource == "configmaps" and kind_of(write.name) == "still" and write.verb != "create":
            yield f"{write.shard} wrote the synced {write.name} at {write.time:.1f}"


def hooks_run_once(workload: Workload) -> Iterator[str]:
    for run, count in Counter(workload.hook_runs).items():
        if count > 1:
            yield f"the hook of {run} ran {count} times"


def usage(system: System, processes: list[Process]) -> dict[str, float]:
    """Of a system at rest."""
    scratch = (system.lab.dir / "tmp", system.lab.dir / f"cmp-{PLUGIN}", system.cache_as_mounted() / "work")
    figures = {"temporary files": float(sum(len(list(folder.rglob("*"))) for folder in scratch))}
    for process in processes:
        proc = Path(f"/proc/{process.pid}")
        packs = sum(".pack" in str(link.resolve()) for link in (proc / "fd").iterdir())
        # Each fetch adds a pack, and libgit2 keeps them open up to its limit.
        figures[f"{process.name} descriptors"] = len(list((proc / "fd").iterdir())) - min(packs, MAX_PACKS)
        figures[f"{process.name} children"] = sum(len(f.read_text().split()) for f in proc.glob("task/*/children"))
        # A sanitizer holds freed memory back, and reports leaks by itself.
        if "san.so" not in (proc / "maps").read_text():
            figures[f"{process.name} MiB"] = round(process.memory_mib("RssAnon"), 1)
    return figures


def flat(before: dict[str, float], after: dict[str, float]) -> Iterator[str]:
    """The allowances cover a poll under way, and the Applications that a shard may have gained."""
    allowances = {"files": 8, "descriptors": 8, "children": 2, "MiB": 4}
    for name, value in after.items():
        if value > before[name] + allowances[name.split()[-1]]:
            yield f"{name} grew from {before[name]} to {value}"
