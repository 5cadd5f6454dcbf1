"""A child process with a log, its resource use, and a verdict on how it ended."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import threading
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .util import listening, wait_for

SANITIZER_REPORT = re.compile(r"^.*(?:(?:ERROR|WARNING): \w+Sanitizer|\.[ch]:\d+:\d+: runtime error:).*$", re.MULTILINE)
STOP_TIMEOUT_S = 45


def _tied_to_parent(argv: list[str]) -> list[str]:
    """A killed test run must leave nothing behind. The kernel ties a child to the thread that started it."""
    setpriv = shutil.which("setpriv")
    if setpriv and threading.current_thread() is threading.main_thread():
        return [setpriv, "--pdeathsig", "KILL", "--", *argv]
    return argv


def http_get(port: int, path: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as reply:
        return str(reply.read().decode())


class Process:
    """A child in a process group of its own."""

    def __init__(self, argv: Sequence[Any], env: dict[str, str], log: Path) -> None:
        self.name, self.log = log.stem, log
        self.port = self.metrics_port = 0
        self.under_test = False
        self._argv, self._env = [str(a) for a in argv], env
        self._log_start = log.stat().st_size if log.exists() else 0
        self.start()

    def start(self) -> None:
        """Start it, or start it again once it has ended."""
        self._sent: set[int] = set()
        self._hung = False
        with self.log.open("ab") as out:
            self.popen = subprocess.Popen(
                _tied_to_parent(self._argv),
                env=self._env,
                stdout=out,
                stderr=out,
                stdin=subprocess.DEVNULL,
                cwd=self.log.parent,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    def running(self) -> bool:
        return self.popen.poll() is None

    def output(self) -> str:
        """What it has written to stdout and stderr, and what any later process of its name has."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def cpu_s(self) -> float:
        """CPU time so far, with that of the children it has reaped (git, helm, plugins)."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def memory_mib(self, field: str = "VmHWM") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def has_metrics(self) -> bool:
        return listening(self.metrics_port)

    def metrics(self) -> dict[str, float]:
        """Each series of /metrics, under its name and labels as written there. Waits for a process that starts."""
        wait_for("the port of the metrics", lambda: self.has_metrics() or self.popen.poll() is not None)
        lines = http_get(self.metrics_port, "/metrics").splitlines()
        pairs = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
        return {series: float(value) for series, _, value in pairs}

    def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the series of this name that have these labels."""
        return sum(
            value
            for series, value in self.metrics().items()
            if series.partition("{")[0] == name and all(f'{label}="{text}"' in series for label, text in labels.items())
        )

    def signal(self, number: int) -> None:
        """Signal the process alone, as the kubelet would."""
        self._sent.add(number)
        self.popen.send_signal(number)

    def freeze(self) -> None:
        self.signal(signal.SIGSTOP)

    def thaw(self) -> None:
        # A needless SIGCONT can cancel the stop that LeakSanitizer waits for at exit, which then never ends.
        if signal.SIGSTOP in self._sent:
            self._sent.remove(signal.SIGSTOP)
            self.signal(signal.SIGCONT)

    def kill(self) -> None:
        """kill -9, of its whole process group."""
        if self.running():
            self._sent.add(signal.SIGKILL)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()

    def ask_to_stop(self) -> None:
        if signal.SIGTERM not in self._sent:
            self.signal(signal.SIGTERM)
        self.thaw()

    def stop(self) -> int:
        """SIGTERM, and the exit status."""
        self.ask_to_stop()
        try:
            self.popen.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._hung = True
            self.kill()
        return self.popen.returncode

    def wait(self, timeout: float = 90) -> int:
        return self.popen.wait(timeout)

    def wait_until(self, ready: Callable[[], Any], timeout: float = 90) -> Any:
        """As wait_for, but fails at once if the process ends."""

        def check() -> Any:
            alive = self.running()
            if not (value := ready()) and not alive:
                raise RuntimeError(f"{self.name} exited {self.popen.returncode}: {self.output().strip()[-1500:]}")
            return value

        return wait_for(self.name, check, timeout)

    def wait_for_log(self, text: str, timeout: float = 90) -> None:
        self.wait_until(lambda: text in self.output(), timeout)

    def fault(self) -> str | None:
        """A sanitizer report, a crash or a refusal to stop."""
        status = self.popen.poll()
        if report := SANITIZER_REPORT.search(self.output()):
            return f"{self.name}: {report[0]}"
        if self._hung:
            return f"{self.name} did not stop within {STOP_TIMEOUT_S} s of SIGTERM"
        if status is not None and status < 0 and -status not in self._sent:
            return f"{self.name} died of {signal.Signals(-status).name}"
        return None
