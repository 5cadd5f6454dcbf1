"""What the runs of every engine have in common: figures, and waiting for the engine."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable

from lab import Lab, Process, wait_for

Figures = dict[str, float]
TIMEOUT_S = 3600


class Measurement:
    def __init__(self, lab: Lab, step_s: float = 0.1) -> None:
        self.lab, self.step_s = lab, step_s
        self.figures: Figures = {}
        self.controllers: list[Process] = []
        self.servers: list[Process] = []

    def cpu_s(self) -> float:
        return sum(process.cpu_s() for process in self.controllers + self.servers)

    def record(self, **figures: float) -> None:
        rounded = {name: round(value, 4) for name, value in figures.items()}
        self.figures |= rounded
        print(json.dumps(rounded), file=sys.stderr, flush=True)

    def since(self, start: float, what: str, check: Callable[[], bool], step: float = 0) -> float:
        wait_for(what, check, TIMEOUT_S, step or self.step_s)
        return time.monotonic() - start

    def calm_down(self) -> None:
        """Wait for two seconds in which the engine uses under a tenth of a core, for a minute at most."""
        for _ in range(30):
            before = self.cpu_s()
            time.sleep(2)
            if self.cpu_s() - before < 0.2:
                return
