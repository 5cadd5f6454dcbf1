"""Starts each role of either engine, with the servers that they need, in a scratch directory."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from .process import SANITIZER_REPORT, Process
from .repo import Repo
from .tools import flotilla_binary, require, search_path, tool
from .util import Json, discard, free_port, listening

ARGOCD, FLOTILLA = "argocd", "flotilla"
ARGOCD_NAMES = {
    "controller": "argocd-application-controller",
    "repo-server": "argocd-repo-server",
    "cmp-server": "argocd-cmp-server",
    "server": "argocd-server",
}
Env = dict[str, str]
Self = TypeVar("Self", bound="Workbench")


def _listen_flags(port: int) -> list[str]:
    return ["--address", "127.0.0.1", "--port", str(port), "--metrics-address", "127.0.0.1"]


class Workbench:
    """Everything of a Lab that needs no cluster. An engine is ARGOCD, FLOTILLA or the path of a flotilla binary.

    Leaving the `with` block stops Flotilla with SIGTERM and raises if it crashed or a sanitizer spoke.
    """

    def __init__(self) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="lab-"))
        self.processes: list[Process] = []
        self.repo_port = free_port()
        self.launcher: list[Any] = []  # what Flotilla's roles are started through, such as nsenter
        self.argocd = os.environ.get("LAB_ARGOCD", "argocd")  # the program that plays Argo CD's roles
        self.loglevel = os.environ.get("LAB_LOGLEVEL", "info")
        for name in ("git", "plugins", "tmp", "home", "ssh", "tls", "gpg"):
            (self.dir / name).mkdir()
        self.env: Env = {
            "PATH": search_path(),
            "HOME": f"{self.dir}/home",
            "TMPDIR": f"{self.dir}/tmp",
            "KUBECONFIG": f"{self.dir}/kubeconfig",
            "ARGOCD_PLUGINSOCKFILEPATH": f"{self.dir}/plugins",
            "ARGOCD_FAKE_IN_CLUSTER": "true",
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_SSH_DATA_PATH": f"{self.dir}/ssh",
            "ARGOCD_TLS_DATA_PATH": f"{self.dir}/tls",
            "ARGOCD_ASK_PASS_SOCK": f"{self.dir}/ask.sock",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        } | {name: os.environ[name] for name in ("ASAN_OPTIONS", "LSAN_OPTIONS") if name in os.environ}
        if os.sep in self.argocd:
            # Its repo-server runs two shell scripts of Argo CD's, which are expected beside it.
            self.env["PATH"] += os.pathsep + str(Path(self.argocd).parent)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        faults = self.stop_processes()
        self.close()
        if faults and not failure:
            raise RuntimeError("; ".join(faults))

    def stop_processes(self) -> list[str]:
        """End every process, and say what was wrong with Flotilla's."""
        ours = [process for process in self.processes if process.under_test]
        try:
            for process in ours:
                process.ask_to_stop()
            for process in ours:
                process.stop()
        finally:
            for process in reversed(self.processes):
                process.kill()
        return [fault for process in ours if (fault := process.fault())]

    def close(self) -> None:
        discard(self.dir)

    def logs(self, lines: int = 60) -> dict[str, str]:
        """The end of each log, or its part from a sanitizer report on."""

        def excerpt(text: str) -> str:
            report = SANITIZER_REPORT.search(text)
            return "\n".join(text[report.start() :].splitlines()[: 2 * lines] if report else text.splitlines()[-lines:])

        return {log.stem: excerpt(log.read_text(errors="replace")) for log in sorted(self.dir.glob("*.log"))}

    def start(self, name: str, argv: list[Any], env: Env | None = None) -> Process:
        self.processes.append(Process(argv, self.env | (env or {}), self.dir / f"{name}.log"))
        return self.processes[-1]

    def run(
        self,
        program: Any,
        *args: Any,
        stdin: str | None = None,
        check: bool = True,
        timeout: float = 120,
        env: Env | None = None,
        cwd: Path | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run a program to its end: kubectl, argocd, helm, or a path."""
        done = subprocess.run(
            [tool(self.argocd if program == ARGOCD else str(program)), *map(str, args)],
            env=self.env | (env or {}),
            input=stdin or "",
            text=True,
            capture_output=True,
            timeout=timeout,
            cwd=cwd,
            check=False,
        )
        if (check and done.returncode) or done.returncode < 0 or SANITIZER_REPORT.search(done.stderr):
            raise RuntimeError(f"{program} exited {done.returncode}: {done.stderr.strip()[:6000]}")
        return done

    def flotilla(self, *args: Any, **options: Any) -> subprocess.CompletedProcess[str]:
        """Run a flotilla command; the options are those of run."""
        return self.run(flotilla_binary(), *args, **options)

    def _serve(self, name: str, port: int, argv: list[Any]) -> Process:
        process = self.start(name, argv)
        process.port = port
        process.wait_until(lambda: listening(port))
        return process

    @cached_property
    def git_daemon(self) -> Process:
        port = free_port()
        # `git daemon` would run it as a child, which outlives a killed test run.
        program = Path(self.run("git", "--exec-path").stdout.strip()) / "git-daemon"
        flags = ["--listen=127.0.0.1", f"--port={port}", "--export-all", "--reuseaddr", "--max-connections=0"]
        return self._serve("git", port, [program, *flags, f"--base-path={self.dir}/git"])

    @cached_property
    def redis(self) -> Process:
        """Started on first use."""
        port = free_port()
        return self._serve("redis", port, [tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""])

    def repo(self, name: str = "repo") -> Repo:
        return Repo(self.dir / "git" / name, f"git://127.0.0.1:{self.git_daemon.port}/{name}")

    def role(self, engine: str, role: str, *flags: Any, name: str | None = None, env: Env | None = None) -> Process:
        """A role with these flags and no others."""
        if engine == ARGOCD:
            identity = {"ARGOCD_BINARY_NAME": ARGOCD_NAMES[role]}
            return self.start(name or role, [tool(self.argocd), *flags], identity | (env or {}))
        binary = flotilla_binary() if engine == FLOTILLA else Path(engine).resolve()
        process = self.start(name or role, [*self.launcher, binary, role, *flags], env)
        process.under_test = True
        return process

    def _metered_role(self, engine: str, role: str, *flags: Any, name: str, env: Env | None) -> Process:
        port = free_port()
        process = self.role(
            engine, role, "--metrics-port", port, "--loglevel", self.loglevel, *flags, name=name, env=env
        )
        process.metrics_port = port
        return process

    def _redis_flags(self, wanted: bool) -> list[str]:
        return ["--redis", f"127.0.0.1:{self.redis.port}"] if wanted else []

    def up(self, *flags: Any, name: str = "up", engine: str = FLOTILLA, env: Env | None = None) -> Process:
        """Flotilla's three roles in one process, as the shard `name`."""
        require("helm", "kustomize")
        return self._metered_role(
            engine, "up", "--shard-name", name, "--cache-dir", self.dir / f"cache-{name}", *flags, name=name, env=env
        )

    def controller(
        self, engine: str, *flags: Any, name: str = "controller", redis: bool = False, env: Env | None = None
    ) -> Process:
        """Argo CD's always gets Redis, Flotilla's if asked."""
        identity = [] if engine == ARGOCD else ["--shard-name", name]
        usual = ["--repo-server", f"127.0.0.1:{self.repo_port}", *self._redis_flags(redis or engine == ARGOCD)]
        return self._metered_role(engine, "controller", *usual, *identity, *flags, name=name, env=env)

    def repo_server(self, engine: str, *flags: Any, redis: bool = False, env: Env | None = None) -> Process:
        """Listens on repo_port when this returns."""
        require("helm", "kustomize")
        usual = [*_listen_flags(self.repo_port), *self._redis_flags(redis or engine == ARGOCD)]
        process = self._metered_role(engine, "repo-server", *usual, *flags, name="repo-server", env=env)
        process.port = self.repo_port
        process.wait_until(lambda: listening(self.repo_port))
        return process

    def argocd_server(self, *flags: Any, env: Env | None = None) -> Process:
        """Argo CD's API and UI on the process's `port`, in plain HTTP and with no login."""
        port = free_port()
        usual = [*_listen_flags(port), "--insecure", "--disable-auth", "--repo-server", f"127.0.0.1:{self.repo_port}"]
        process = self._metered_role(
            ARGOCD, "server", *usual, *self._redis_flags(True), *flags, name="argocd-server", env=env
        )
        process.port = port
        process.wait_until(lambda: listening(port))
        return process

    def plugin_dir(self, name: str, spec: Json) -> Path:
        """A directory that holds the plugin as plugin.yaml, in JSON."""
        config = self.dir / f"cmp-{name}"
        config.mkdir(exist_ok=True)
        (config / "plugin.yaml").write_text(
            json.dumps(
                {
                    "apiVersion": "argoproj.io/v1alpha1",
                    "kind": "ConfigManagementPlugin",
                    "metadata": {"name": name},
                    "spec": spec,
                }
            )
        )
        return config

    def cmp_server(self, engine: str, name: str, spec: Json, *flags: Any, env: Env | None = None) -> Process:
        config = self.plugin_dir(name, spec)
        socket = self.dir / "plugins" / (f"{name}-{spec['version']}.sock" if "version" in spec else f"{name}.sock")
        socket.unlink(missing_ok=True)
        process = self.role(
            engine,
            "cmp-server",
            "--config-dir-path",
            config,
            *flags,
            name=f"cmp-{name}",
            env={"ARGOCD_CMP_WORKDIR": str(config)} | (env or {}),
        )
        process.wait_until(socket.exists)
        return process
