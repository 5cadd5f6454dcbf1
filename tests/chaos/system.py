"""Flotilla's three roles with all that they depend on, and the faults that each can be given."""

from __future__ import annotations

import contextlib
import json
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from lab import FLOTILLA, Lab, Process
from lab.relay import Relay

from .workload import MEMORY_BUDGET, PLUGIN, PLUGIN_LIMIT, Workload, plugin_spec

Fault = Callable[[], AbstractContextManager[object]]
SHARD_FLAGS = [
    "--lease-duration",
    "4s",
    "--app-resync",
    6,
    "--app-resync-jitter",
    2,
    "--self-heal-backoff-cap-seconds",
    4,
]
DISK_SIZE = "64m"
NO_CLUSTER = "flotilla: watching "


def check_alive(process: Process) -> None:
    """Restarts, as a kubelet would, a shard that could not start because the API server was down."""
    if not process.running() and process.popen.returncode == 1 and NO_CLUSTER in process.output().splitlines()[-1]:
        process.start()
    if (fault := process.fault()) or not process.running():
        raise RuntimeError(fault or f"{process.name} exited {process.popen.returncode}")


@contextmanager
def killed(process: Process) -> Iterator[None]:
    """Its children are not signalled, as when the kernel runs out of memory."""
    check_alive(process)
    process.signal(signal.SIGKILL)
    process.wait()
    yield
    process.start()


@contextmanager
def stopped(process: Process) -> Iterator[None]:
    check_alive(process)
    process.stop()
    if fault := process.fault():
        raise RuntimeError(fault)
    yield
    process.start()


@contextmanager
def frozen(process: Process) -> Iterator[None]:
    process.freeze()
    try:
        yield
    finally:
        process.thaw()


@contextmanager
def cut(relay: Relay) -> Iterator[None]:
    relay.refusing = True
    relay.cut()
    yield
    relay.refusing = False


@contextmanager
def stalled(relay: Relay) -> Iterator[None]:
    relay.forget()
    yield
    relay.cut()


@contextmanager
def once(act: Callable[[], object]) -> Iterator[None]:
    act()
    yield


class System:
    def __init__(self, lab: Lab, workload: Workload, cleanup: ExitStack) -> None:
        self.lab, self.workload = lab, workload
        self.journal_dir, self.cache = lab.dir / "journal", lab.dir / "cache"
        self.journal_dir.mkdir()
        self.cache.mkdir()
        limits = ["--parallelismlimit", PLUGIN_LIMIT, "--memory-budget", MEMORY_BUDGET]
        self.sidecar = lab.cmp_server(FLOTILLA, PLUGIN, plugin_spec(self.journal_dir), *limits)
        self.disk = self._mount_disk()
        self.repo_server = lab.repo_server(FLOTILLA, "--cache-dir", self.cache)
        lab.launcher = []
        self.relays = {"repo-server": cleanup.enter_context(Relay(lab.repo_port))}
        lab.repo_port = self.relays["repo-server"].port
        self.shards = [self._start_shard(f"shard-{n}", cleanup) for n in range(3)]

    def _mount_disk(self) -> Process | None:
        """A small disk for the cache, in a mount namespace. None where the kernel allows no such thing."""
        unshare = ["unshare", "--map-root-user", "--mount"]
        mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_SIZE}", "tmpfs", str(self.cache)]
        if subprocess.run([*unshare, *mount], capture_output=True, check=False).returncode:
            return None
        holder = self.lab.start("disk", [*unshare, "sh", "-c", '"$@" && echo mounted && exec sleep 1d', "sh", *mount])
        holder.wait_for_log("mounted")
        self.lab.launcher = ["nsenter", "--target", holder.pid, "--user", "--mount", "--preserve-credentials"]
        return holder

    def cache_as_mounted(self) -> Path:
        return Path(f"/proc/{self.disk.pid}/root{self.cache}") if self.disk else self.cache

    def _start_shard(self, name: str, cleanup: ExitStack) -> Process:
        relay = self.relays[name] = cleanup.enter_context(Relay(self.lab.plane.apiserver.port))
        env = self.lab.env_for()
        kubeconfig = Path(env["KUBECONFIG"])
        kubeconfig.write_text(kubeconfig.read_text().replace(f':{relay.target}"', f':{relay.port}"'))
        return self.lab.controller(FLOTILLA, *SHARD_FLAGS, name=name, redis=True, env=env)

    @property
    def roles(self) -> list[Process]:
        return [*self.shards, self.repo_server, self.sidecar]

    @contextmanager
    def _disk_full(self) -> Iterator[None]:
        filler = self.cache_as_mounted() / "filler"
        with filler.open("wb", buffering=0) as out, contextlib.suppress(OSError):
            while True:
                out.write(bytes(1 << 20))
        yield
        filler.unlink()

    def revive(self) -> None:
        for process in self.roles:
            check_alive(process)

    def restart_controller_manager(self) -> None:
        """After an outage its watches back off for minutes, and Jobs and deletions wait for them."""
        self.lab.plane.controller_manager.kill()
        self.lab.plane.controller_manager.start()

    def _compact(self) -> None:
        etcdctl = ["etcdctl", f"--endpoints={self.lab.plane.etcd_url}"]
        status = self.lab.run(*etcdctl, "endpoint", "status", "-w", "json", check=False)
        if status.returncode == 0:
            self.lab.run(*etcdctl, "compact", json.loads(status.stdout)[0]["Status"]["header"]["revision"], check=False)

    def faults(self, spared: list[Process]) -> dict[str, Fault]:
        """Each by its name. The spared are not ended, so that their growth can be watched."""
        lab, plane = self.lab, self.lab.plane
        assert plane.apiserver.process
        faults: dict[str, Fault] = {
            "compact etcd": partial(once, self._compact),
            "force-push": partial(once, self.workload.force_push),
        }
        for process in [*self.roles, plane.apiserver.process, plane.etcd, lab.redis, lab.git_daemon]:
            faults[f"freeze {process.name}"] = partial(frozen, process)
            if process not in spared:
                faults[f"kill {process.name}"] = partial(killed, process)
            if process not in spared and process in self.roles:
                faults[f"stop {process.name}"] = partial(stopped, process)
        for name, relay in self.relays.items():
            faults[f"cut {name}"] = partial(cut, relay)
            faults[f"stall {name}"] = partial(stalled, relay)
        if self.disk:
            faults["fill cache"] = self._disk_full
        return faults
