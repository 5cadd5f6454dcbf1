"""The memory of a process with all its descendants, as a container's cgroup would be charged for it."""

from __future__ import annotations

import re
import threading
from pathlib import Path

UNRECLAIMABLE = re.compile(r"^Rss(?:Anon|Shmem):\s+(\d+)", re.MULTILINE)


def tree_mib(pid: int) -> float:
    try:
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
        own = sum(map(int, UNRECLAIMABLE.findall(Path(f"/proc/{pid}/status").read_text()))) / 1024
    except OSError:
        return 0
    return own + sum(tree_mib(int(child)) for text in lists for child in text.split())


class PeakMemory:
    """with PeakMemory(pid) as peak: ...  Afterwards peak.mib is the most that was seen, and peak.before the first."""

    def __init__(self, pid: int, every_s: float = 0.005) -> None:
        self.mib = self.before = tree_mib(pid)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=(pid, every_s), daemon=True)

    def _watch(self, pid: int, every_s: float) -> None:
        while not self._done.wait(every_s):
            self.mib = max(self.mib, tree_mib(pid))

    def __enter__(self) -> PeakMemory:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
