"""A stand-in scheduler and kubelet that really executes the Pods of one namespace, as processes of this machine.

Init containers run in turn, then the containers, each with only its own env. A volume is a directory, and its mount
path is rewritten to it in commands and env values. Every image is this machine, with Flotilla's binary at the path that
it has in Flotilla's image. A container over its memory limit is killed and reported as OOMKilled.

Give the Pods the label `lab/bystander`, which keeps the plane's own stand-in away.
"""

from __future__ import annotations

import base64
import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from .api import LINK_ERRORS, Follower
from .installation import Lab
from .tools import flotilla_binary, search_path
from .util import Json, dig, in_background, wait_for

IMAGE_BINARY = "/usr/local/bin/argocd"
UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


def _bytes(quantity: str) -> int:
    digits = quantity.rstrip("kKMGi")
    return int(digits) * UNITS[quantity[len(digits) :]]


def process_tree(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                found += map(int, Path(f"/proc/{parent}/task/{thread}/children").read_text().split())
    return found


def _anonymous_memory(pid: int) -> int:
    with contextlib.suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024
    return 0


def container_status(container: Json, state: Json) -> Json:
    ready = "running" in state
    return {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0} | {
        "ready": ready,
        "state": state,
    }


class PodRun:
    """One Pod. `peak` is the most memory that a container of it was seen to use."""

    def __init__(self, kubelet: ExecutingKubelet, pod: Json) -> None:
        self.kubelet, self.pod, self.name = kubelet, pod, pod["metadata"]["name"]
        self.dir = kubelet.lab.dir / "pods" / self.name
        self.peak = 0
        self.log = ""
        self.finished = threading.Event()
        self._stop: tuple[int, Json] | None = None

    def report(self, status: Json) -> None:
        lab = self.kubelet.lab
        with contextlib.suppress(*LINK_ERRORS):
            lab.api.merge(lab.path("pods", self.name, self.kubelet.namespace) + "/status", {"status": status})

    def stop(self, number: int = signal.SIGTERM, **status: str) -> None:
        """End the Pod as its node would, with such status fields as reason="Evicted"."""
        self._stop = self._stop or (number, status)

    def _source(self, resource: str, name: str) -> dict[str, str]:
        lab, namespace = self.kubelet.lab, self.kubelet.namespace
        data = wait_for(f"{resource} {name}", lambda: lab.get(resource, name, namespace))["data"]
        return {key: base64.b64decode(text).decode() if resource == "secrets" else text for key, text in data.items()}

    def _prepare_volumes(self) -> None:
        for volume in self.pod["spec"]["volumes"]:
            (self.dir / volume["name"]).mkdir(parents=True)
            files = {}
            if "configMap" in volume:
                files = self._source("configmaps", volume["configMap"]["name"])
            elif "secret" in volume:
                files = self._source("secrets", volume["secret"]["secretName"])
            for name, text in files.items():
                (self.dir / volume["name"] / name).write_text(text)

    def env(self, container: Json) -> dict[str, str]:
        env = {}
        for entry in container.get("env", []):
            reference = dig(entry, "valueFrom.secretKeyRef")
            value = self._source("secrets", reference["name"])[reference["key"]] if reference else entry.get("value")
            env[entry["name"]] = value or ""
        return env

    def _start(self, container: Json, log: Path) -> subprocess.Popen[bytes]:
        def local(text: str) -> str:
            for mount in container.get("volumeMounts", []):
                text = re.sub(f"^{re.escape(mount['mountPath'])}(?=/|$)", str(self.dir / mount["name"]), text)
            return str(self.kubelet.binary) if text == IMAGE_BINARY else text

        env = {"PATH": search_path(), "HOME": "/"} | {name: local(text) for name, text in self.env(container).items()}
        argv = [local(word) for word in container["command"] + container.get("args", [])]
        with log.open("wb") as out:
            return subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out, cwd=self.dir)

    def _run_container(self, container: Json, field: str) -> bool:
        log = self.dir / f"{container['name']}.log"
        process, reason = self._start(container, log), None
        phase = "Running" if field == "containerStatuses" else "Pending"
        self.report({"phase": phase, field: [container_status(container, {"running": {}})]})
        limit, asked = _bytes(dig(container, "resources.limits.memory", "1000Gi")), False
        while process.poll() is None:
            pids = process_tree(process.pid)
            self.peak = max(self.peak, used := sum(map(_anonymous_memory, pids)))
            reason = reason or ("OOMKilled" if used > limit else None)
            if reason or (self._stop and self._stop[0] == signal.SIGKILL):
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            elif self._stop and not asked:
                process.send_signal(self._stop[0])
                asked = True
            time.sleep(0.02)
        code = process.returncode if process.returncode >= 0 else 128 - process.returncode
        self.log += log.read_text(errors="replace")
        end = {"exitCode": code, "reason": reason or ("Error" if code else "Completed")}
        status: Json = {field: [container_status(container, {"terminated": end | {"message": self.log[-2048:]}})]}
        if code or self._stop:
            status |= {"phase": "Failed"} | (self._stop[1] if self._stop else {})
        elif phase == "Running":
            status["phase"] = "Succeeded"
        self.report(status)
        return status.get("phase") != "Failed"

    def execute(self) -> None:
        self._prepare_volumes()
        spec = self.pod["spec"]
        if all(self._run_container(container, "initContainerStatuses") for container in spec["initContainers"]):
            (container,) = spec["containers"]
            self._run_container(container, "containerStatuses")


class ExecutingKubelet:
    """`runs` has every Pod seen. Set `handle` to give them another fate than PodRun.execute."""

    def __init__(self, lab: Lab, namespace: str) -> None:
        self.lab, self.namespace, self.binary = lab, namespace, flotilla_binary()
        self.runs: list[PodRun] = []
        self.handle: Callable[[PodRun], None] = PodRun.execute
        self._follower = Follower(lab.api, lab.path("pods", "", namespace), self._on_event)

    def _on_event(self, event: str, pod: Json) -> None:
        run = next((run for run in self.runs if run.name == pod["metadata"]["name"]), None)
        if run and (event == "DELETED" or "deletionTimestamp" in pod["metadata"]):
            run.stop()
        elif not run and event != "DELETED":
            self.runs.append(PodRun(self, pod))
            in_background(self._attend, self.runs[-1])

    def _attend(self, run: PodRun) -> None:
        try:
            self.handle(run)
        finally:
            run.finished.set()

    def close(self) -> None:
        self._follower.stop()
        for run in self.runs:
            run.stop()
            run.finished.wait(30)
